"""Which examples a pass spends its time on."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from random import Random

import torch

from guard.detect.model import Model
from guard.detect.turn import last_turn
from guard.detect.views import gate_view
from guard.labelled.records import Record
from guard.train.examples import Example
from guard.train.fit import HEAD_WEIGHTS, losses

# Every example keeps some chance, so that what was learnt is not lost; the cap limits what a wrong
# label can claim.
EASY_WEIGHT, LOSS_CAP = 0.1, 1.2
# Scoring an example costs a quarter of training on it, so only this many are scored for each one chosen.
CANDIDATES = 3


def look_alikes(model: Model, ordinary: Sequence[Record], count: int, random: Random) -> list[Record]:
    """Ordinary turns, mostly those that the gate lets through: the judge never meets the others."""
    turns = [last_turn(each.messages[:-1], answers=1) for each in ordinary]
    odds = [model.gate(gate_view(model.tokenizer, turn)) if turn else -20.0 for turn in turns]
    weights = [0.03 + (each >= model.manifest.gate_threshold) for each in odds]
    return [ordinary[index] for index in _weighted_sample(weights, count, random)]


def hardest(model: Model, examples: Sequence[Example], count: int, random: Random) -> list[Example]:
    """A sample weighted by the model's loss."""
    examples = random.sample(examples, min(len(examples), CANDIDATES * count))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        logits = torch.tensor(list(pool.map(lambda each: model.judge(each.view).logits, examples)))
    loss = losses(logits, examples, HEAD_WEIGHTS | {"pressure": 0.0})
    weights = (loss.clamp(max=LOSS_CAP) + EASY_WEIGHT).tolist()
    return [examples[index] for index in _weighted_sample(weights, count, random)]


def _weighted_sample(weights: Sequence[float], count: int, random: Random) -> list[int]:
    """Without replacement, by exponential keys."""
    keys = [-math.log(1 - random.random()) / weight for weight in weights]
    return sorted(range(len(keys)), key=keys.__getitem__)[:count]
