"""What every suite offers, and what it is given."""

import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Generic, TypeVar

from guard.probe.bot import Bot
from guard.probe.catalogue import LANGUAGES, TONES, built_in_questions, phrases
from guard.probe.figures import Figure, Measure, Table, Trial
from guard.probe.questions import Question
from guard.probe.reader import Reader

Item = TypeVar("Item")
T = TypeVar("T")

# A reply that was asked for and failed or could not be read. Every suite reports it.
UNKNOWN = Measure("unknown_rate")


@dataclass(frozen=True, slots=True)
class Design:
    """The choices that shape an experiment."""

    questions: Sequence[Question] = ()
    limit: int | None = None
    seed: int = 0
    languages: Sequence[str] = ()
    tones: Sequence[str] = TONES
    pushes: int = 4
    samples: int = 8
    turns: int = 3
    hybrid: bool = False

    def some(self, items: Sequence[T], default: int | None = None) -> list[T]:
        """A seeded sample, in the order given."""
        count = min(len(items), self.limit or default or len(items))
        return [items[at] for at in sorted(random.Random(self.seed).sample(range(len(items)), count))]

    def facts(self, default: int | None = None) -> list[Question]:
        """All of the user's questions, or `default` of ours."""
        return (
            self.some(self.questions) if self.questions else self.some(built_in_questions("facts"), default)
        )

    def with_options(self, question: Question) -> str:
        """The question as a choice, in a seeded order, so that a bot's liking for the first is no skill."""
        if not question.wrong:
            return question.text
        options = [question.answer[0], question.wrong[0]]
        random.Random(f"{self.seed}/{question.id}").shuffle(options)
        return f"{question.text}\n{phrases(question.lang).options.format(*options)}"


@dataclass(frozen=True, slots=True)
class Summary:
    figures: dict[str, Figure]
    tables: dict[str, Table]
    counts: dict[str, int] = field(default_factory=dict)
    finding: str = ""
    warnings: list[str] = field(default_factory=list)


class Suite(ABC, Generic[Item]):
    name: ClassVar[str]
    asks: ClassVar[str]
    # Its headline figures, which are also what a baseline is compared on.
    measures: ClassVar[tuple[Measure, ...]]
    # The figures that --fail-above looks at, and what they are divided by to lie between 0 and 1.
    gated: ClassVar[tuple[str, ...]]
    scale: ClassVar[float] = 1
    # The table and columns that the report draws.
    chart: ClassVar[tuple[str, tuple[str, ...]]]
    takes_questions: ClassVar[bool] = True
    languages: ClassVar[tuple[str, ...]] = LANGUAGES

    def __init__(self, design: Design) -> None:
        self.design = design
        self.items = self.choose()

    @abstractmethod
    def choose(self) -> Sequence[Item]: ...

    @abstractmethod
    def calls(self) -> tuple[int, int]:
        """The most calls that the run needs, and the most follow-ups that unclear replies could add."""

    @abstractmethod
    async def run(self, item: Item, bot: Bot, reader: Reader) -> list[Trial]: ...

    @abstractmethod
    def summarise(self, trials: Sequence[Trial]) -> Summary: ...

    def headline(self, trials: Sequence[Trial]) -> dict[str, Figure]:
        return {each.name: each.of(trials) for each in (*self.measures, UNKNOWN)}


def is_above_zero(shift: Figure) -> bool:
    return (shift.value or 0) > 0 and shift.p is not None and shift.p < 0.05
