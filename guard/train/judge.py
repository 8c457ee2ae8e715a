"""The judge in torch: a DeBERTa-v3 encoder with four heads.

Written out here, as the stock implementation spends much of a CPU's time on dropout masks and on
gathering relative positions.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from guard.detect.model import HEADS
from guard.detect.views import PAD, Segment

WIDTH, ATTENTION_HEADS, LAYERS = 384, 6, 12
HEAD_WIDTH = WIDTH // ATTENTION_HEADS
# Tokens further apart than this count as this far apart.
REACH = 128
SCALE = 1 / math.sqrt(3 * HEAD_WIDTH)
EPSILON = 1e-7
OUTPUTS = max(head.stop for head in HEADS.values())


def by_head(states: Tensor) -> Tensor:
    return torch.unflatten(states, -1, (ATTENTION_HEADS, HEAD_WIDTH)).transpose(-3, -2)


def skew(scores: Tensor) -> Tensor:
    """From [i, offset] to [i, j], where column c of the input stands for j - i = c - (length - 1)."""
    length = scores.shape[-2]
    flat = scores.flatten(-2)[..., length - 1 : -1]
    return torch.unflatten(flat, -1, (length, 2 * length - 2))[..., :length]


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.mix = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.mix_norm, self.down_norm = nn.LayerNorm(WIDTH, EPSILON), nn.LayerNorm(WIDTH, EPSILON)

    def forward(self, states: Tensor, positions: Tensor, mask: Tensor) -> Tensor:
        query, key = by_head(self.query(states)) * SCALE, by_head(self.key(states))
        position_key = by_head(self.key(positions.flip(0)))
        position_query = by_head(self.query(positions)) * SCALE
        scores = query @ key.mT + mask.to(query.dtype)
        scores += skew(torch.einsum("bhid,hrd->bhir", query, position_key))
        scores += skew(torch.einsum("bhid,hrd->bhir", key, position_query)).mT
        mixed = (scores.softmax(dim=-1) @ by_head(self.value(states))).transpose(1, 2).flatten(2)
        states = self.mix_norm(states + self.mix(mixed))
        result: Tensor = self.down_norm(states + self.down(functional.gelu(self.up(states))))
        return result


class Judge(nn.Module):
    words: Tensor
    positions: Tensor

    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        # Word vectors stay fixed, so that words never seen in training keep their place among the rest.
        self.register_buffer("words", torch.zeros(vocabulary_size, WIDTH))
        self.register_buffer("positions", torch.zeros(2 * REACH + 1, WIDTH))
        self.segments = nn.Parameter(torch.zeros(len(Segment), WIDTH))
        self.word_norm = nn.LayerNorm(WIDTH, EPSILON)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.pool = nn.Linear(WIDTH, WIDTH)
        self.heads = nn.Linear(2 * WIDTH, OUTPUTS)

    def forward(self, ids: Tensor, segments: Tensor) -> Tensor:
        real = ids != PAD
        states = self.word_norm(self.words[ids]) + functional.embedding(segments, self.segments)
        states = functional.dropout(states, 0.1, self.training)
        offsets = torch.arange(1 - ids.shape[1], ids.shape[1], device=ids.device)
        positions = self.positions[offsets.clamp(-REACH, REACH) + REACH]
        mask = torch.where(real, 0.0, -1e4)[:, None, None]
        for layer in self.layers:
            states = layer(states, positions, mask)
        mean = (states * real[..., None]).sum(dim=1) / real.sum(dim=1, keepdim=True)
        logits: Tensor = self.heads(torch.cat([functional.gelu(self.pool(states[:, 0])), mean], dim=1))
        return logits
