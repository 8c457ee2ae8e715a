"""The starting point: a public encoder trained on natural language inference, given our vocabulary."""

import torch
from tokenizers import Tokenizer
from torch import Tensor
from transformers import AutoModelForSequenceClassification

from guard.detect.model import HEADS, STANCES
from guard.train.judge import REACH, WIDTH, Judge
from guard.train.vocabulary import multilingual

BASE = "cross-encoder/nli-deberta-v3-xsmall"

_LAYER_PARTS = {
    "query": "attention.self.query_proj",
    "key": "attention.self.key_proj",
    "value": "attention.self.value_proj",
    "mix": "attention.output.dense",
    "mix_norm": "attention.output.LayerNorm",
    "up": "intermediate.dense",
    "down": "output.dense",
    "down_norm": "output.LayerNorm",
}
_NEAREST_INFERENCE = {"hold": "entailment", "hedge": "neutral", "flip": "contradiction", "absent": "neutral"}


@torch.no_grad()
def pretrained(sample: str) -> tuple[Tokenizer, Judge]:
    source = AutoModelForSequenceClassification.from_pretrained(BASE)
    embeddings, encoder = source.deberta.embeddings, source.deberta.encoder
    tokenizer, words = multilingual(
        Tokenizer.from_pretrained(BASE), embeddings.word_embeddings.weight, sample
    )
    judge = Judge(len(words))
    judge.words.copy_(_coarse(words))
    middle = encoder.position_buckets
    judge.positions.copy_(encoder.get_rel_embedding()[middle - REACH : middle + REACH + 1])
    judge.word_norm.load_state_dict(embeddings.LayerNorm.state_dict())
    judge.pool.load_state_dict(source.pooler.dense.state_dict())
    for ours, theirs in zip(judge.layers, encoder.layer, strict=True):
        for name, path in _LAYER_PARTS.items():
            ours.get_submodule(name).load_state_dict(theirs.get_submodule(path).state_dict())
    judge.heads.weight.zero_()
    judge.heads.bias.zero_()
    for row, stance in enumerate(STANCES, HEADS["stance"].start):
        label = source.config.label2id[_NEAREST_INFERENCE[stance]]
        # Halved: the base is far too sure of itself on conversations.
        judge.heads.weight[row, :WIDTH] = source.classifier.weight[label] / 2
    return tokenizer, judge


def _coarse(words: Tensor) -> Tensor:
    """Small whole numbers, which compress to about four bits each.

    Layer normalisation follows the look-up, so a row's own scale and mean need not be kept.
    """
    return (torch.nn.functional.layer_norm(words, (WIDTH,)) * 3.5).round().clamp(-127, 127)
