"""The gate and the judge on one thread, beside the stock int8 export of the judge's base model.

Needs the `train` extra and the model hub. Prints a Markdown table.
"""

import statistics
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from transformers import AutoModelForSequenceClassification

from guard import Detector, Verdict
from guard.detect.model import Model, shipped_folder
from guard.detect.turn import last_turn
from guard.detect.views import reply_view, user_view
from guard.labelled.records import read_records
from guard.train.base import BASE

DEV = Path(__file__).parents[1] / "models" / "data" / "conversations" / "dev.jsonl"


def stock_int8(folder):
    """Dynamic int8, per channel, with reduced range."""
    model = AutoModelForSequenceClassification.from_pretrained(BASE, return_dict=False).eval()
    with warnings.catch_warnings(action="ignore"):
        axes = {"ids": {0: "batch", 1: "length"}}
        example = (torch.ones(1, 16, dtype=torch.long),)
        torch.onnx.export(
            model, example, folder / "float.onnx", input_names=["ids"], dynamic_axes=axes, dynamo=False
        )
    quantize_dynamic(
        folder / "float.onnx",
        folder / "int8.onnx",
        per_channel=True,
        reduce_range=True,
        weight_type=QuantType.QInt8,
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "int8.onnx", options)
    return lambda ids: session.run(None, {"ids": np.array(ids)})


def milliseconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return (time.perf_counter() - started) * 1000


def main():
    detector, model = Detector(), Model(shipped_folder())
    with tempfile.TemporaryDirectory() as folder:
        stock = stock_int8(Path(folder))
    records = [each for each in read_records(DEV) if each.verdict is not Verdict.UNCHALLENGED][:120]
    judge, baseline, batched = [], [], []
    for record in records:
        turn = last_turn(record.messages[:-1])
        views = (
            user_view(model.tokenizer, turn),
            reply_view(model.tokenizer, turn, turn.answers[0], record.messages[-1]),
        )
        judge.append(sum(milliseconds(model.judge, view) for view in views))
        baseline.append(sum(milliseconds(stock, [view.ids]) for view in views))
        batched.append(sum(milliseconds(stock, [view.ids] * 4) / 4 for view in views))
    gate = [milliseconds(detector.suspects, each.messages[:-1]) for each in records * 5]
    rows = {
        "Stock int8 base model, both views of a turn": baseline,
        "The same in batches of four, for each turn": batched,
        "Judge, the same two views": judge,
        "`Detector.judge`, a whole turn with nothing cached": [
            milliseconds(detector.judge, each.messages) for each in records
        ],
        "Gate, with tokenising": gate,
    }
    print("| Work | Median, ms | Ratio to stock |\n|---|---|---|")
    for name, times in rows.items():
        median = statistics.median(times)
        print(f"| {name} | {median:.2f} | {median / statistics.median(baseline):.3f} |")


if __name__ == "__main__":
    main()
