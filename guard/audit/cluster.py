"""The same judging on Ray Data. The driver reads and joins; the cluster runs the model."""

import logging
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from typing import Any

from guard.audit.coverage import AuditError
from guard.audit.judging import Batch, Judge, Verdicts

# The input goes to the cluster in windows, so that neither the driver nor the object store holds it all.
WINDOW_BYTES = 64 * 2**20
WINDOW_BATCHES = 4096
BLOCKS_PER_CPU = 4


def on_ray(judge: Judge, address: str, batches: Iterator[Batch]) -> Iterator[Verdicts]:
    ray = _connect(address)
    settings = (judge.detector.version, judge)
    try:
        for window in _windows(batches):
            blocks = min(len(window), BLOCKS_PER_CPU * int(ray.cluster_resources().get("CPU", 1)))
            # Standard output is for the audit's rows alone.
            with redirect_stdout(sys.stderr):
                dataset = ray.data.from_items(window, override_num_blocks=blocks)
                rows = dataset.map(_judge_row, fn_args=settings).take_all()
            for row in sorted(rows, key=lambda row: row["number"]):
                yield pickle.loads(row["verdicts"])
    except ray.exceptions.RayError as error:
        raise AuditError(f"the audit failed on Ray: {str(error).strip().splitlines()[-1]}") from error
    finally:
        ray.shutdown()


def _connect(address: str) -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
        import ray.data
    except ImportError:
        raise AuditError("--ray needs the extra: pip install 'capitulation-guard[ray]'") from None
    local: dict[str, Any] = {"include_dashboard": False} if address == "local" else {}
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **local)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise AuditError(f"cannot reach Ray at {address}: {str(error).strip().splitlines()[0]}") from error
    ray.data.DataContext.get_current().enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    return ray


def _windows(batches: Iterator[Batch]) -> Iterator[list[dict[str, Any]]]:
    window: list[dict[str, Any]] = []
    size = 0
    for batch in batches:
        window.append({"number": len(window), "batch": pickle.dumps(batch)})
        size += len(window[-1]["batch"])
        if size >= WINDOW_BYTES or len(window) == WINDOW_BATCHES:
            yield window
            window, size = [], 0
    if window:
        yield window


def _judge_row(row: dict[str, Any], version: str, judge: Judge) -> dict[str, Any]:
    if judge.detector.version != version:
        raise AuditError(f"a node has model {judge.detector.version}, and the driver has {version}")
    return {"number": row["number"], "verdicts": pickle.dumps(judge(pickle.loads(row["batch"])))}
