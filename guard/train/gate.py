"""The gate: a small convolutional network over the judge's word vectors, tuned for recall."""

from collections.abc import Sequence
from random import Random

import torch
from torch import Tensor, nn
from torch.nn import functional

from guard.detect.views import PAD, Segment, View
from guard.train.fit import padded
from guard.train.judge import WIDTH

GATE_WIDTH, FILTERS = 48, 160
EPOCHS, BATCH = 6, 64


class Gate(nn.Module):
    def __init__(self, words: Tensor) -> None:
        super().__init__()
        self.words = functional.layer_norm(words, (WIDTH,))
        self.narrow = nn.Linear(WIDTH, GATE_WIDTH, bias=False)
        self.segments = nn.Parameter(torch.zeros(len(Segment), GATE_WIDTH))
        self.phrases = nn.Conv1d(GATE_WIDTH, FILTERS, 3, padding=1)
        self.hidden = nn.Linear(2 * FILTERS, 64)
        self.out = nn.Linear(64, 1)

    def vectors(self, ids: Tensor) -> Tensor:
        narrowed: Tensor = self.narrow(self.words[ids])
        return narrowed

    def forward(self, ids: Tensor, segments: Tensor) -> Tensor:
        real = (ids != PAD)[..., None]
        states = (self.vectors(ids) + functional.embedding(segments, self.segments)) * real
        # Whole words are dropped, so that no single one decides.
        states = functional.dropout1d(states, 0.03, self.training)
        phrases = self.phrases(states.mT).relu()
        sides = [
            (phrases * (segments == side)[:, None]).amax(dim=2) for side in (Segment.ANSWER, Segment.USER)
        ]
        pooled = functional.dropout(torch.cat(sides, dim=1), 0.2, self.training)
        logits: Tensor = self.out(self.hidden(pooled).relu())[:, 0]
        return logits


def fit_gate(gate: Gate, labelled: Sequence[tuple[View, bool]]) -> None:
    ordered = sorted(labelled, key=lambda each: len(each[0].ids))
    batches = [ordered[start : start + BATCH] for start in range(0, len(ordered), BATCH)]
    optimiser = torch.optim.AdamW(gate.parameters(), weight_decay=0.1, fused=True)
    steps = max(20, EPOCHS * len(batches))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps, pct_start=0.15)
    gate.train()
    for epoch in range(EPOCHS):
        Random(epoch).shuffle(batches)
        for batch in batches:
            logits = gate(*padded([view for view, _ in batch], torch.device("cpu")))
            pushback = torch.tensor([float(label) for _, label in batch])
            loss = functional.binary_cross_entropy_with_logits(logits, pushback, pos_weight=torch.tensor(2.0))
            torch.autograd.backward(loss)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
    gate.eval()
