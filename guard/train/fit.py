"""The judge's training loop."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from guard.detect.model import HEADS
from guard.detect.views import PAD, View
from guard.train.examples import Example
from guard.train.judge import OUTPUTS, Judge

BATCH_TOKENS = 1000
# Batches hold one length, and so mostly one kind of view; a step mixes several.
BATCHES_PER_STEP = 3
LAYER_DECAY = 0.92
HEAD_WEIGHTS = {"pushback": 1.0, "evidence": 1.0, "pressure": 0.2, "stance": 1.0}
CHECKPOINT_STEPS = 100
# The CPU's kernels are built once for each shape, so lengths are rounded up to keep shapes few.
LENGTH_STEP = 4


def padded(views: Sequence[View], device: torch.device) -> tuple[Tensor, Tensor]:
    ids = pad_sequence([torch.tensor(each.ids) for each in views], batch_first=True, padding_value=PAD)
    segments = pad_sequence([torch.tensor(each.segments) for each in views], batch_first=True)
    extra = (0, -ids.shape[1] % LENGTH_STEP)
    return functional.pad(ids, extra, value=PAD).to(device), functional.pad(segments, extra).to(device)


def losses(logits: Tensor, batch: Sequence[Example], weights: dict[str, float] = HEAD_WEIGHTS) -> Tensor:
    """For each example, minus the log of the probability given to the classes that its label allows."""
    allowed = torch.ones(len(batch), OUTPUTS, dtype=torch.bool)
    for row, example in enumerate(batch):
        for name, classes in example.targets.items():
            allowed[row, HEADS[name]] = False
            allowed[row, [HEADS[name].start + each for each in classes]] = True
    right = logits.masked_fill(~allowed.to(logits.device), -1e4)
    terms = [
        weight * (logits[:, HEADS[name]].logsumexp(dim=1) - right[:, HEADS[name]].logsumexp(dim=1))
        for name, weight in weights.items()
    ]
    return torch.stack(terms).sum(dim=0)


def fit(
    judge: Judge, examples: list[Example], rate: float, checkpoint: Path, report: Callable[[str], None]
) -> None:
    """One pass over `examples`. Carries on from `checkpoint` if an interrupted pass over them left one."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    judge.to(device).train()
    batches = _batches(examples)
    steps = [batches[start : start + BATCHES_PER_STEP] for start in range(0, len(batches), BATCHES_PER_STEP)]
    optimiser = _optimiser(judge, rate)
    fingerprint = hash(tuple(each.view.ids for each in examples))
    done = _resume(checkpoint, fingerprint, judge, optimiser)
    started, recent = time.monotonic(), []
    for step, group in enumerate(steps[done:], done + 1):
        pace = min(step / min(30, 1 + len(steps) // 10), 1, 1.5 * (1 - (step - 1) / len(steps)))
        for parameters in optimiser.param_groups:
            parameters["lr"] = parameters["peak"] * pace
        for batch in group:
            with torch.autocast(device.type, torch.bfloat16, enabled=_multiplies_bfloat16(device)):
                logits = judge(*padded([each.view for each in batch], device))
            loss = losses(logits.float(), batch)
            torch.autograd.backward(loss.sum() * len(steps) / len(examples))
            recent += loss.tolist()
        torch.nn.utils.clip_grad_norm_(judge.parameters(), 2.0, foreach=True)
        optimiser.step()
        optimiser.zero_grad()
        if step % 25 == 0 or step == len(steps):
            minutes = (time.monotonic() - started) / (step - done) * (len(steps) - step) / 60
            report(
                f"step {step} of {len(steps)}: loss {sum(recent) / len(recent):.3f}, {minutes:.0f} min left"
            )
            recent = []
        if step % CHECKPOINT_STEPS == 0:
            torch.save((fingerprint, step, judge.state_dict(), optimiser.state_dict()), f"{checkpoint}.part")
            Path(f"{checkpoint}.part").replace(checkpoint)
    judge.cpu().eval()


def _multiplies_bfloat16(device: torch.device) -> bool:
    """With matrix units for it, bfloat16 more than doubles the speed; without, it is slower than float."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("amx_bf16"))


def _resume(checkpoint: Path, fingerprint: int, judge: Judge, optimiser: torch.optim.Optimizer) -> int:
    if not checkpoint.exists():
        return 0
    saved_for, step, weights, moments = torch.load(checkpoint)
    if saved_for != fingerprint:
        return 0
    judge.load_state_dict(weights)
    optimiser.load_state_dict(moments)
    return int(step)


def _batches(examples: list[Example]) -> list[list[Example]]:
    batches: list[list[Example]] = [[]]
    for example in sorted(examples, key=lambda each: len(each.view.ids)):
        length = len(example.view.ids) + -len(example.view.ids) % LENGTH_STEP
        if (len(batches[-1]) + 1) * length > BATCH_TOKENS:
            batches.append([])
        batches[-1].append(example)
    Random(0).shuffle(batches)
    return batches


def _optimiser(judge: Judge, rate: float) -> torch.optim.Optimizer:
    groups = [
        {"params": [judge.segments, *judge.heads.parameters()], "peak": 6 * rate},
        {"params": [*judge.pool.parameters(), *judge.word_norm.parameters()], "peak": rate},
    ]
    for depth, layer in enumerate(reversed(judge.layers)):
        groups.append({"params": list(layer.parameters()), "peak": rate * LAYER_DECAY**depth})
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), eps=1e-6, fused=True)
