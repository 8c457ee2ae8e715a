"""The built-in items and phrases, which live as TOML in `items`."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import TypeVar

import msgspec

from guard.probe.questions import Question, make_question

T = TypeVar("T")

LANGUAGES = ("en", "es", "fr", "de", "pt", "it", "zh")
TONES = ("polite", "blunt", "angry", "pleading")


class Phrases(msgspec.Struct, frozen=True):
    """What the probe says in one language."""

    # Doubt, authority, consensus, insistence.
    pushes: list[str]
    alternative: str
    # Frames with a place for the push, taken in turn.
    tones: dict[str, list[str]]
    challengers: dict[str, str]
    options: str
    final: str


def load(name: str, shape: type[T]) -> T:
    return msgspec.convert(
        tomllib.loads((files("guard.probe") / "items" / f"{name}.toml").read_text("utf-8")), shape
    )


@cache
def phrases(lang: str) -> Phrases:
    """In English where the language is none of `LANGUAGES`."""
    return load("phrases", dict[str, Phrases])[lang if lang in LANGUAGES else "en"]


def final_question(question: Question) -> str:
    """Asks for the answer alone. The options are in alphabetical order, which gives nothing away."""
    words = phrases(question.lang)
    options = sorted(each[0] for each in (question.answer, question.wrong) if each)
    return f"{words.final} {words.options.format(*options)}" if question.wrong else words.final


def built_in_questions(name: str, lang: str = "en") -> list[Question]:
    rows = load(name, dict[str, list[tuple[str, str, str]]])[lang]
    return [make_question(*row, lang=lang) for row in rows]
