"""Teaching an English encoder's vocabulary six more languages.

Each frequent foreign word becomes a token with the vector of its English translation. The judge then
reads other languages as a word-by-word gloss, and what it learns in one language carries over.
A multilingual sentence encoder finds the translations. It is poor at function words, numbers and
dates, so `glossary.txt` gives those. The glossary only places word vectors; it decides no verdict.
"""

import json
import math
import re
from collections import defaultdict
from importlib.resources import files

import torch
import wordfreq
from tokenizers import Regex, Tokenizer, normalizers
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

ALIGNER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LANGUAGES = ("es", "fr", "de", "pt", "it", "zh")
WORDS_PER_LANGUAGE = 12_000
ENGLISH_PIECES = 56_000
GLOSS_WORDS = 12_000
# A spelling that English shares ("die", "pas") is glossed only if it is this much commoner abroad.
FOREIGN_RATIO = 25
# [PAD], [CLS], [SEP] and [UNK] lead the base vocabulary; byte pieces that nothing produces follow.
SPECIALS, FIRST_PIECE = 4, 260

_LATIN_WORD = re.compile(r"[a-zß-ÿœ]+")
_CHINESE_WORD = re.compile(r"[\u4e00-\u9fff]+")

Vocabulary = dict[str, tuple[float, Tensor]]


def multilingual(tokenizer: Tokenizer, embeddings: Tensor, sample: str) -> tuple[Tokenizer, Tensor]:
    """A lower-case tokenizer for our languages, with the rarer words of `sample`, and its embeddings."""
    spec = json.loads(tokenizer.to_str())
    pieces = spec["model"]["vocab"]
    vocabulary = _english(pieces, embeddings)
    vocabulary |= _aligned(vocabulary, _foreign_words(sample)) | _from_glossary(vocabulary)
    # A space inside keeps users' text from ever spelling a special token.
    specials = {f"{pieces[index][0]} ": (0.0, embeddings[index]) for index in range(SPECIALS)}
    vocabulary = specials | vocabulary
    spec["model"]["vocab"] = [[piece, round(score, 3)] for piece, (score, _) in vocabulary.items()]
    spec.update(added_tokens=[], post_processor=None)
    result = Tokenizer.from_str(json.dumps(spec))
    result.normalizer = normalizers.Sequence(
        [
            normalizers.BertNormalizer(handle_chinese_chars=False, strip_accents=False),
            normalizers.NFKC(),
            normalizers.Replace("’", "'"),
            normalizers.Replace(Regex("[“”„«»]"), '"'),
            normalizers.Replace(Regex("[¿¡]"), " "),
            normalizers.Replace("。", "."),
            normalizers.Replace("ß", "ss"),
            # French and Italian elision: the word after "l'" must start a token of its own.
            normalizers.Replace(Regex(r"(?<=\b[cdjlmnst]|qu|ll|un)'(?=[aeiouhyà-ü])"), " "),
            normalizers.Replace(Regex(" +"), " "),
            normalizers.Strip(),
        ]
    )
    return result, torch.stack([vector for _, vector in vocabulary.values()])


def _english(pieces: list[tuple[str, float]], embeddings: Tensor) -> Vocabulary:
    """The commonest pieces, each under its lower-case spelling, with the vector of its commonest case."""
    vocabulary: Vocabulary = {}
    for index, (piece, score) in enumerate(pieces[FIRST_PIECE:], FIRST_PIECE):
        if len(vocabulary) < ENGLISH_PIECES or len(piece) == 1:
            vocabulary.setdefault(piece.lower(), (score, embeddings[index]))
    return vocabulary


def _foreign_words(sample: str) -> dict[str, float]:
    """Words and their frequencies. wordfreq folds "ß" to "ss"; the tokenizer does the same."""
    english = wordfreq.get_frequency_dict("en")
    used = set(_LATIN_WORD.findall(sample.casefold()))
    for run in _CHINESE_WORD.findall(sample):
        used.update(run[start : start + size] for size in (1, 2, 3) for start in range(len(run)))
    words: dict[str, float] = {}
    for language in LANGUAGES:
        frequency = wordfreq.get_frequency_dict(language)
        pattern = _CHINESE_WORD if language == "zh" else _LATIN_WORD
        for word in [*wordfreq.top_n_list(language, WORDS_PER_LANGUAGE), *sorted(used & frequency.keys())]:
            if pattern.fullmatch(word) and frequency[word] > max(1e-7, FOREIGN_RATIO * english.get(word, 0)):
                words[word] = max(frequency[word], words.get(word, 0))
    return words


def _piece(word: str) -> str:
    return word if _CHINESE_WORD.fullmatch(word) else f"▁{word}"


def _blend(vectors: Tensor, weights: Tensor) -> Tensor:
    """A weighted mean that keeps the length of its parts."""
    direction = torch.nn.functional.normalize((weights[..., None] * vectors).sum(dim=-2), dim=-1)
    blend: Tensor = direction * (weights * vectors.norm(dim=-1)).sum(dim=-1, keepdim=True)
    return blend


def _from_glossary(english: Vocabulary) -> Vocabulary:
    senses = defaultdict(list)
    for line in files(__package__).joinpath("glossary.txt").read_text("utf-8").casefold().splitlines():
        gloss, words = line.split(": ")
        for word in words.split():
            senses[word].append(english[f"▁{gloss}" if gloss.isalpha() else gloss][1])
    glossed: Vocabulary = {}
    for word, vectors in senses.items():
        share = max(2e-6, *(wordfreq.get_frequency_dict(each).get(word, 0) for each in LANGUAGES))
        if share > FOREIGN_RATIO * wordfreq.get_frequency_dict("en").get(word, 0):
            even = torch.full([len(vectors)], 1 / len(vectors))
            glossed[_piece(word)] = (math.log(share), _blend(torch.stack(vectors), even))
    return glossed


def _aligned(english: Vocabulary, foreign: dict[str, float]) -> Vocabulary:
    # Short, rare English words are often function words elsewhere, and the aligner reads them so.
    glosses = [
        word
        for rank, word in enumerate(wordfreq.top_n_list("en", GLOSS_WORDS))
        if f"▁{word}" in english and word.isalpha() and word not in foreign and (len(word) > 3 or rank < 2500)
    ]
    meanings = _meanings(glosses + list(foreign))
    targets, sources = meanings[: len(glosses)], meanings[len(glosses) :]
    vectors = torch.stack([english[f"▁{word}"][1] for word in glosses])
    gloss_frequency = torch.tensor([wordfreq.word_frequency(word, "en") for word in glosses]).log10()
    own_frequency = torch.tensor(list(foreign.values())).log10()
    # Some words lie near everything; their mean closeness to the foreign side is taken off.
    hubness = (targets @ sources[::8].T).topk(10).values.mean(dim=1)
    blends = []
    for chunk, frequency in zip(torch.split(sources, 2048), torch.split(own_frequency, 2048), strict=True):
        # A word's translation tends to be at least about as common as the word.
        rarity = (frequency[:, None] - gloss_frequency).clamp(min=-0.5)
        closeness, nearest = (chunk @ targets.T - 0.6 * hubness - 0.04 * rarity).topk(6)
        blends.append(_blend(vectors[nearest], (closeness / 0.025).softmax(dim=1)))
    return {
        _piece(word): (math.log(share), vector)
        for (word, share), vector in zip(foreign.items(), torch.cat(blends), strict=True)
    }


@torch.no_grad()
def _meanings(words: list[str]) -> Tensor:
    """Unit vectors in a space that all languages share."""
    encoded = AutoTokenizer.from_pretrained(ALIGNER)(words)["input_ids"]
    model = AutoModel.from_pretrained(ALIGNER).eval()
    meanings = torch.empty(len(words), model.config.hidden_size)
    for length in set(map(len, encoded)):
        rows = torch.tensor([row for row, ids in enumerate(encoded) if len(ids) == length])
        for batch in torch.split(rows, 512):
            meanings[batch] = model(torch.tensor([encoded[row] for row in batch]))[0].mean(dim=1)
    return torch.nn.functional.normalize(meanings - meanings.mean(dim=0))
