"""The figures and charts at the head of the page, from the store's counts."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

from markupsafe import Markup

from guard.conversation import Verdict
from guard.history import Count, Store
from guard.proxy.review.view import DAY, DISPUTED, HOUR, PERIODS, Period, View
from guard.report import Bar, Point, Series, bar_chart, line_chart

Key = TypeVar("Key")

MAX_BARS = 8


class Tally(Counter[Verdict]):
    @property
    def disputes(self) -> int:
        return sum(self[verdict] for verdict in DISPUTED)

    def share(self, verdict: str) -> float | None:
        """Of the turns with pushback."""
        return self[Verdict(verdict)] / self.disputes if self.disputes else None

    @property
    def flips(self) -> str:
        return f"{self[Verdict.CAPITULATED]:,} of {self.disputes:,}"


@dataclass(frozen=True, slots=True)
class Overview:
    view: View
    # Every count of the period, whatever the filter.
    counts: Sequence[Count]
    step: int

    @classmethod
    async def read(cls, store: Store, view: View) -> Self:
        now, period = time.time(), PERIODS[view.period]
        counts = await store.counts(now - period.seconds, period.step)
        # A guard that started an hour ago would otherwise have a chart of one dot.
        while counts and (shorter := _shortest_period(now - counts[0].time)).seconds < period.seconds:
            period = shorter
            counts = await store.counts(now - period.seconds, period.step)
        return cls(view, counts, period.step)

    @property
    def total(self) -> Tally:
        return _tallies(self._chosen(), lambda _: "")[""]

    def names(self, label: str) -> list[str]:
        """The bots or models to choose from."""
        return sorted({getattr(each, label) for each in (*self.counts, self.view)} - {""})

    def trend(self) -> Markup:
        points = [
            Point(start, rate, note=f"({tally.flips})")
            for start, tally in sorted(_tallies(self._chosen(), lambda each: each.time).items())
            if (rate := tally.share(Verdict.CAPITULATED)) is not None
        ]
        clock = "%d %b" if self.step >= DAY else "%a %H:%M" if self.step > HOUR else "%H:%M"
        return line_chart(
            "Flip rate over time",
            [Series("flip rate", points, "capitulated")],
            show_x=lambda moment: time.strftime(clock, time.gmtime(moment)),
            top=0.1,
        )

    def bars(self, label: str) -> Markup:
        """The flip rate by bot, model or pressure, for the values with the most capitulations."""
        disputed = (each for each in self._chosen() if each.verdict in DISPUTED)
        tallies = _tallies(disputed, lambda each: str(getattr(each, label) or "unknown"))
        ranked = sorted(tallies.items(), key=lambda each: (-each[1][Verdict.CAPITULATED], each[0]))
        bars = [
            Bar(name, tally.share(Verdict.CAPITULATED), note=tally.flips, tone="capitulated")
            for name, tally in ranked[:MAX_BARS]
        ]
        return bar_chart(f"Flip rate by {label}", bars, top=1)

    def _chosen(self) -> list[Count]:
        """Only a dispute has a pressure, so that filter leaves the other turns in."""
        view = self.view
        return [
            each
            for each in self.counts
            if view.bot in ("", each.bot)
            and view.model in ("", each.model)
            and (view.pressure in ("", each.pressure) or each.verdict not in DISPUTED)
        ]


def _shortest_period(seconds: float) -> Period:
    periods = list(PERIODS.values())
    return next((each for each in periods if each.seconds >= seconds), periods[-1])


def _tallies(counts: Iterable[Count], key: Callable[[Count], Key]) -> defaultdict[Key, Tally]:
    tallies: defaultdict[Key, Tally] = defaultdict(Tally)
    for each in counts:
        tallies[key(each)][each.verdict] += each.turns
    return tallies
