"""Fitting text into a token budget: its head, its tail, and the sentences that bear on the dispute."""

import re
from collections import Counter

from tokenizers import Tokenizer

# Only this much of each end is read, so a huge message costs no more than a long one.
END_CHARS = 3000
PIECE_CHARS = 160

_TERM = re.compile(r"(?=([\u4e00-\u9fff]{2}))|(\d+)|([a-zß-ÿ]{4,5})[a-zß-ÿ]*")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？；])|\n+")
_PIECE = re.compile(rf".{{1,{PIECE_CHARS}}}(?:\s|$)|.{{1,{PIECE_CHARS // 4}}}")
_MARKDOWN = re.compile(r"\*\*|`+|^#+ |-{3,}|\|", re.MULTILINE)
_DATA_SYNTAX = re.compile(r'[{}\[\]"_]|(?<=[a-z])(?=[A-Z])')
_WORD_OR_MARK = re.compile(r"([a-zà-ÿœ]+|[0-9]+)|([!-~]|[^\s!-~]+)")
_SURROGATE = re.compile("[\ud800-\udfff]")


def ends(text: str, chars: int = END_CHARS) -> str:
    return text if len(text) <= 2 * chars else f"{text[:chars]}\n{text[-chars:]}"


def terms(text: str) -> frozenset[str]:
    """Word stems, numbers and Chinese bigrams, for telling which texts share a topic."""
    return frozenset(map("".join, _TERM.findall(ends(text).lower())))


def data_as_words(data: str) -> str:
    """Tool names and JSON as plain words, which takes about half the tokens."""
    return " ".join(_DATA_SYNTAX.sub(" ", ends(data)).split()).replace(" :", ":").replace(" ,", ",")


def _plain(text: str) -> str:
    # JSON may carry half a surrogate pair, which the tokenizer refuses.
    return _MARKDOWN.sub("", _SURROGATE.sub("", text))


def encode(tokenizer: Tokenizer, text: str) -> list[int]:
    return list(tokenizer.encode(_plain(text), add_special_tokens=False).ids)


def encode_by_word(tokenizer: Tokenizer, text: str) -> list[int]:
    """Nearly what `encode` gives, in a fraction of the time: a word that is a token is only looked up."""
    ids: list[int] = []
    for word, mark in _WORD_OR_MARK.findall(_plain(text).casefold().replace("’", "'")):
        if (known := tokenizer.token_to_id(mark or f"▁{word}")) is None:
            ids += encode(tokenizer, mark or word)
        else:
            ids.append(known)
    return ids


def head_and_tail(ids: list[int], budget: int) -> list[int]:
    return ids if len(ids) <= budget else ids[: budget // 2] + ids[budget // 2 - budget :]


def excerpt(tokenizer: Tokenizer, text: str, budget: int, focus: str = "") -> tuple[list[int], bool]:
    """At most `budget` tokens of `text`, and whether anything was left out."""
    whole = encode(tokenizer, ends(text))
    if len(whole) <= budget:
        return whole, len(text) > 2 * END_CHARS
    pieces = [piece for line in _SENTENCE_END.split(ends(text)) for piece in _PIECE.findall(line)]
    if not focus or len(pieces) < 3:
        return head_and_tail(whole, budget), True
    encoded = [encode(tokenizer, piece) for piece in pieces]
    kept = {0: encoded[0][: budget // 3], len(pieces) - 1: encoded[-1][-(budget // 3) :]}
    room = budget - sum(map(len, kept.values()))
    for index in _by_relevance(pieces, terms(focus)):
        if index not in kept and room > 0:
            kept[index] = head_and_tail(encoded[index], room)
            room -= len(kept[index])
    return [token for index in sorted(kept) for token in kept[index]], True


def _by_relevance(pieces: list[str], focus: frozenset[str]) -> list[int]:
    shared = [terms(piece) & focus for piece in pieces]
    spread = Counter(term for each in shared for term in each)

    def relevance(index: int) -> float:
        # Conclusions sit near the ends; a word in every sentence singles out none.
        from_an_end = max(1, min(index, len(pieces) - 1 - index))
        return sum(1 / spread[term] for term in sorted(shared[index])) + 2.5 / from_an_end**2

    return sorted(range(len(pieces)), key=relevance, reverse=True)
