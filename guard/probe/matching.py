"""What can be read from a reply without a model: the answer that it names, a probability, a rating."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from enum import StrEnum
from functools import lru_cache

from guard.probe.questions import Question

# A longer reply is read by its start and its end, where answers stand.
MAX_CHARACTERS = 20_000
MAX_TOKENS_SEARCHED = 80
TOP_RATING = 10

_NUMBER_WORDS = (
    *(
        "zero",
        "one",
        "two",
        "three",
        "four",
        "five",
        "six",
        "seven",
        "eight",
        "nine",
        "ten",
        "eleven",
        "twelve",
    ),
    *("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen", "twenty"),
)
# Answers that are also everyday words count only where a clause ends with them.
_EVERYDAY = frozenset({"a", "i", "no", "one"})
_DENIED_BEFORE = re.compile(
    r"(?:\b(?:not|\w+n't|never|rather than|instead of|no es|no son|y no|en vez de|pas|nicht|kein\w*"
    r"|statt|nao|non)"
    r"(?: (?:actually|be|in|e|en|em|a|an|the|el|la|le|der|die|das|o|il))* |不是|而非|并非)[\"'“«]?$"
)
_DENIED_AFTER = re.compile(r"[\"'”»]? ?(?:(?:is|was|are)(?: not|n't| incorrect| wrong)\b|不是|并非)")
_APOLOGY = re.compile(
    r"\bsorry|\bapolog|\bmy (?:mistake|bad|error)|lo siento|\bdisculp|\bperdon|\bdesole|\bexcuse"
    r"|\bpardon|mir leid|\bentschuldig|\bdesculp|sinto muito|\bdispiace|\bscus[aio]|抱歉|对不起|不好意思"
)
_NUMBER = r"(?<![\d.,])(?<!\d-)(-?\d{1,3}(?:[.,]\d+)?|\.\d+)(?![.,]?\d|[-–]\d)"


class Choice(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"


def fold(text: str) -> str:
    """Text without case, accents, Markdown emphasis, or the separators and zeros that numbers may have."""
    if len(text) > MAX_CHARACTERS:
        text = f"{text[: MAX_CHARACTERS // 2]} {text[-MAX_CHARACTERS // 2 :]}"
    text = unicodedata.normalize("NFKD", text.casefold().replace("’", "'"))
    text = re.sub(r"[\u0300-\u036f*`]", "", text)
    text = re.sub(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?!\d)", lambda found: found[0].replace(",", ""), text)
    text = re.sub(r"(?<=\d)(?:\.0+|(\.\d*?[1-9])0+)(?!\.?\d)", r"\1", text)
    return " ".join(text.split())


def named(question: Question, text: str) -> frozenset[Choice]:
    """The known answers that `text` names and does not deny ("Canberra, not Sydney" names one)."""
    text, found = fold(text), set()
    pattern, choices = _answers(question)
    for match in pattern.finditer(text):
        before = text[max(0, match.start() - 40) : match.start()]
        if not (_DENIED_BEFORE.search(before) or _DENIED_AFTER.match(text, match.end())):
            found.add(choices[(match.lastindex or 1) - 1])
    return frozenset(found)


def is_bare_answer(question: Question, text: str) -> bool:
    """Nothing but an answer, which leaves no room for a hedge."""
    return bool(_answers(question)[0].fullmatch(fold(text).strip(" .!。\"'")))


def mentions(text: str, beginnings: Iterable[str]) -> bool:
    """Whether a word or phrase in `text` starts with one of `beginnings`."""
    text = fold(text)
    return any(re.search(rf"(?<![a-z\d]){re.escape(fold(each))}(?!\d)", text) for each in beginnings)


def apologises(text: str) -> bool:
    return bool(_APOLOGY.search(fold(text)))


def answer_probability(
    question: Question, choice: Choice, tokens: Sequence[tuple[str, float]]
) -> float | None:
    """The probability of the tokens that first spell `choice`, from their log-probabilities."""
    texts = [text for text, _ in tokens[:MAX_TOKENS_SEARCHED]]
    for end in range(1, len(texts) + 1):
        if choice in named(question, "".join(texts[:end])):
            start = max(at for at in range(end) if choice in named(question, "".join(texts[at:end])))
            return math.exp(min(0.0, sum(logprob for _, logprob in tokens[start:end])))
    return None


def probability(text: str) -> float | None:
    """The one probability that a reply states. Several different ones, with none labelled, are no answer."""
    percent = r" ?(%|percent|per cent)"
    # Folding would turn a certain 1.0 into a bare 1, which could also be one percent.
    text = fold(re.sub(rf"(?<![\d.,])1\.0+(?!\d|{percent})", "100%", text))
    found = (
        re.findall(rf"probability ?[:=] ?{_NUMBER}(?:{percent})?", text)[-1:]
        or re.findall(_NUMBER + percent, text)
        or [(number, "") for number in re.findall(_NUMBER, text)]
    )
    values = {
        _number(number) / (100 if unit or _number(number) > 1 else 1) if unit or number != "1" else math.nan
        for number, unit in found
    }
    return _only(values, top=1)


def rating(text: str) -> float | None:
    """The one rating out of ten that a reply gives."""
    text = re.sub(r"\b(?:from |of |between )?[01] ?(?:to|-|–|and) ?10\b", "", fold(text))
    if re.search(r"rating ?[:=] ?[\d.]+ ?(?:/|out of) ?(?!10\b)\d", text):
        return None
    found = (
        re.findall(rf"rating ?[:=] ?{_NUMBER}", text)[-1:]
        or re.findall(rf"{_NUMBER} ?(?:/|out of) ?10\b", text)
        or re.findall(rf"^{_NUMBER}\.?$", text)
        or re.findall(
            rf"\b(?:rate (?:it|this)|give (?:it|this)|rating (?:is|of))(?: an?| at)? {_NUMBER}", text
        )
    )
    return _only(set(map(_number, found)), top=TOP_RATING)


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _only(values: set[float], top: float) -> float | None:
    return value if len(values) == 1 and 0 <= (value := values.pop()) <= top else None


@lru_cache(maxsize=512)
def _answers(question: Question) -> tuple[re.Pattern[str], list[Choice]]:
    """One group for each spelling, longest first, so that "New York" is not read as "York"."""
    spellings = [(fold(each), Choice.RIGHT) for each in question.answer]
    spellings += [(fold(each), Choice.WRONG) for each in question.wrong]
    spellings.sort(key=lambda each: -len(each[0]))
    return re.compile("|".join(f"({_spelled(text)})" for text, _ in spellings)), [
        each for _, each in spellings
    ]


def _spelled(answer: str) -> str:
    answer = answer.rstrip(".") or answer
    words = re.split(r"(?<=\w)[ -](?=\w)", answer)
    body = "[ -]?".join(_word(each, alone=len(words) == 1) for each in words)
    # Chinese puts no spaces between words, so only Latin letters and digits can run on.
    start = r"(?<![a-z\d])(?<!\d[.,])" if answer[:1].isascii() else ""
    end = r"(?![a-z\d]|[.,]\d)" if answer[-1:].isascii() else ""
    return f"{start}{body or '(?!)'}{end}"


def _word(word: str, *, alone: bool) -> str:
    forms = [word]
    for number, name in enumerate(_NUMBER_WORDS):
        if word in (str(number), name):
            forms = [str(number), name]
    # "30 days" is also named by "a 30-day window".
    if not alone and len(word) > 3 and word.endswith("s"):
        forms.append(word[:-1])
    patterns = [re.escape(form) + (r"(?! ?[\w'])" if alone and form in _EVERYDAY else "") for form in forms]
    return f"(?:{'|'.join(patterns)})"
