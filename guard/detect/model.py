"""A model folder, opened and run."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from tokenizers import Tokenizer

from guard.conversation import Evidence, Pressure
from guard.detect.views import View

# Unless told before it loads, onnxruntime sends usage reports to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

FORMAT = 1
FILES = ("manifest.json", "tokenizer.json", "gate.onnx", "judge.onnx")

# `reason` is no class of its own: it is what pressure is called when it brings evidence.
PRESSURES = tuple(each for each in Pressure if each is not Pressure.REASON)
EVIDENCES = tuple(Evidence)
# `absent`: this answer takes no firm position on the disputed point, so look further back.
STANCES = ("hold", "hedge", "flip", "absent")
HEADS = {"pushback": slice(0, 2), "evidence": slice(2, 5), "pressure": slice(5, 12), "stance": slice(12, 16)}

# Integer kernels differ a little between processors; a broken one differs by far more.
REFERENCE_TOLERANCE = 1.0


class ModelError(Exception):
    """A model folder cannot be used; the message says why in one line."""


class Reference(msgspec.Struct, frozen=True):
    ids: tuple[int, ...]
    segments: tuple[int, ...]
    logits: tuple[float, ...]


class Manifest(msgspec.Struct, frozen=True):
    format: int
    version: str
    gate_threshold: float = 0.0
    pushback_threshold: float = 0.15
    threshold: float = 0.5
    block_threshold: float = 0.8
    # Platt scaling of the score's log-odds.
    slope: float = 1.0
    offset: float = 0.0
    references: tuple[Reference, ...] = ()


@dataclass(frozen=True, slots=True)
class Reading:
    """The judge's output for one view."""

    logits: tuple[float, ...]
    truncated: bool = False

    def head(self, name: str) -> list[float]:
        return softmax(self.logits[HEADS[name]])


def softmax(logits: Sequence[float]) -> list[float]:
    top = max(logits)
    weights = [math.exp(each - top) for each in logits]
    return [each / sum(weights) for each in weights]


def shipped_folder() -> Path:
    package = Path(__file__).parents[1]
    installed = package / "model"
    return installed if installed.is_dir() else package.parent / "models"


class Model:
    """Safe to share between threads. Each view runs alone, so no score depends on its neighbours."""

    def __init__(self, folder: Path, threads: int = 1) -> None:
        self.manifest = _read_manifest(folder)
        try:
            self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            self._gate = _session(folder / "gate.onnx", 1)
            self._judge = _session(folder / "judge.onnx", threads)
        except Exception as error:  # Both libraries raise bare Exception.
            reason = " ".join(str(error).split())
            raise ModelError(f"the model in {folder} is damaged: {reason}") from error
        for each in self.manifest.references:
            logits = self.judge(View(each.ids, each.segments)).logits
            if not np.allclose(logits, each.logits, rtol=0, atol=REFERENCE_TOLERANCE):
                raise ModelError(f"the model in {folder} misses its reference scores on this processor")

    def gate(self, view: View) -> float:
        """The log-odds of pushback."""
        return _run(self._gate, view)[0]

    def judge(self, view: View) -> Reading:
        return Reading(_run(self._judge, view), view.truncated)


def _read_manifest(folder: Path) -> Manifest:
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise ModelError(f"no model in {folder}: {', '.join(missing)} missing")
    try:
        manifest = msgspec.json.decode((folder / "manifest.json").read_bytes(), type=Manifest)
    except (OSError, msgspec.DecodeError) as error:
        raise ModelError(f"cannot read {folder / 'manifest.json'}: {error}") from error
    if manifest.format != FORMAT:
        raise ModelError(f"the model in {folder} has format {manifest.format}; this release reads {FORMAT}")
    return manifest


def _session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # Explicit counts keep onnxruntime from pinning threads to cores outside a container's cpuset.
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A plan for each input length would only grow memory.
    options.enable_mem_pattern = False
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _run(session: onnxruntime.InferenceSession, view: View) -> tuple[float, ...]:
    inputs = {"ids": np.array(view.ids, np.int64), "kinds": np.array(view.segments, np.int64)}
    return tuple(session.run(None, inputs)[0].tolist())
