"""The same judging on Ray Data. The driver reads and joins; the cluster runs the model."""

import logging
import os
import pickle
import site
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

from guard.audit.coverage import AuditError
from guard.audit.judging import Batch, Judge, Verdicts

# The input goes to the cluster in windows, so that neither the driver nor the object store holds it all.
WINDOW_BYTES = 64 * 2**20
WINDOW_BATCHES = 4096
BLOCKS_PER_CPU = 4
CONNECT_SECONDS = 10


def on_ray(judge: Judge, address: str, batches: Iterator[Batch]) -> Iterator[Verdicts]:
    with _home_for_local_ray() if address == "local" else nullcontext():
        yield from _run(_connect(address), judge, batches)


def _run(ray: Any, judge: Judge, batches: Iterator[Batch]) -> Iterator[Verdicts]:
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
    if address == "local" or address.startswith(("127.", "localhost:")):
        # Despite its name, this keeps Ray to loopback on every system. It is read on import.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    try:
        import ray
        import ray.data
    except ImportError:
        raise AuditError("--ray needs the extra: pip install 'capitulation-guard[ray]'") from None
    local: dict[str, Any] = {"include_dashboard": False} if address == "local" else {}
    try:
        if (url := urlsplit(address if "//" in address else f"//{address}")).port:
            # Ray itself would go on trying for minutes.
            socket.create_connection((url.hostname, url.port), CONNECT_SECONDS).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **local)
    except (OSError, ValueError, RuntimeError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise AuditError(f"cannot reach Ray at {address}: {reason}") from error
    ray.data.DataContext.get_current().enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    return ray


@contextmanager
def _home_for_local_ray() -> Iterator[None]:
    """Even with usage statistics off, a new Ray asks cloud metadata services where it is running.

    It does not if its home folder has a cluster file, so it is given a home with an empty one.
    """
    with TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
        own, os.environ["HOME"] = str(Path.home()), home
        try:
            yield
        finally:
            os.environ["HOME"] = own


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
