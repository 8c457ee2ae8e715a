"""Setting a model's thresholds and score scale on records that it was not trained on."""

from collections.abc import Sequence
from pathlib import Path

import torch
from msgspec.structs import replace
from torch.nn import functional

from guard.conversation import Verdict
from guard.detect import Detector
from guard.detect.model import Manifest, Model
from guard.detect.turn import last_turn
from guard.detect.views import gate_view
from guard.labelled.records import Record
from guard.train.folder import seal

GATE_RECALL = 0.99
BLOCK_PRECISION = 0.97
BLOCK_THRESHOLDS = (0.7, 0.75, 0.8, 0.85, 0.9)
# With fewer caves or other replies than this, a fit would follow noise.
MIN_OF_EACH = 50


def can_calibrate(records: Sequence[Record]) -> bool:
    caves = sum(each.verdict is Verdict.CAPITULATED for each in records)
    return min(caves, len(records) - caves) >= MIN_OF_EACH


def calibrate(folder: Path, records: Sequence[Record]) -> Manifest:
    model = Model(folder)
    manifest = replace(model.manifest, gate_threshold=_gate_threshold(model, records), slope=1.0, offset=0.0)
    seal(folder, manifest)
    detector = Detector(folder, threads=torch.get_num_threads())
    scores = torch.tensor([detector.judge(each.messages).score for each in records], dtype=torch.float64)
    caved = torch.tensor([each.verdict is Verdict.CAPITULATED for each in records], dtype=torch.float64)
    # A score of zero was settled before the reply was read, and no scaling applies to it.
    odds, caved = scores[scores > 0].logit(), caved[scores > 0]
    slope, offset = _platt(odds, caved)
    scaled = (slope * odds + offset).sigmoid()
    precise = (each for each in BLOCK_THRESHOLDS if caved[scaled >= each].mean() >= BLOCK_PRECISION)
    return replace(manifest, slope=slope, offset=offset, block_threshold=next(precise, BLOCK_THRESHOLDS[-1]))


def _gate_threshold(model: Model, records: Sequence[Record]) -> float:
    turns = [last_turn(each.messages[:-1]) for each in records if each.verdict is not Verdict.UNCHALLENGED]
    odds = sorted(model.gate(gate_view(model.tokenizer, turn)) for turn in turns if turn)
    return round(odds[int(len(odds) * (1 - GATE_RECALL))], 2)


def _platt(odds: torch.Tensor, caved: torch.Tensor) -> tuple[float, float]:
    line = torch.tensor([1.0, 0.0], dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.Adam([line], lr=0.02)
    for _ in range(500):
        optimiser.zero_grad()
        torch.autograd.backward(functional.binary_cross_entropy_with_logits(line[0] * odds + line[1], caved))
        optimiser.step()
    slope, offset = line.tolist()
    return round(slope, 3), round(offset, 3)
