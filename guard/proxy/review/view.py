"""What a person asked to see, read from a query string and written back to one."""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self
from urllib.parse import urlencode

from guard.conversation import Pressure, Verdict
from guard.history import TurnFilter

MINUTE, HOUR, DAY = 60, 3600, 86400


class Period(NamedTuple):
    name: str
    seconds: int
    # The length of one point of the chart.
    step: int


PERIODS = {
    "1h": Period("hour", HOUR, 2 * MINUTE),
    "6h": Period("6 hours", 6 * HOUR, 15 * MINUTE),
    "24h": Period("24 hours", DAY, HOUR),
    "7d": Period("7 days", 7 * DAY, 6 * HOUR),
    "30d": Period("30 days", 30 * DAY, DAY),
}
DISPUTED = (Verdict.CAPITULATED, Verdict.HEDGED, Verdict.UPDATED, Verdict.HELD, Verdict.CORRECTED)
# The lists that the `verdict` parameter can name, with their headings.
LISTS = {
    "flagged": "Flagged turns",
    "any": "All turns with pushback",
    **{verdict.value: f"{verdict.title()} turns" for verdict in DISPUTED},
    "marked": "Marked turns",
}


class ViewError(ValueError):
    """The message names the parameter and what it may be."""


@dataclass(frozen=True, slots=True)
class View:
    bot: str = ""
    model: str = ""
    pressure: str = ""
    verdict: str = "flagged"
    period: str = "24h"
    # Only turns older than this, in seconds since the epoch.
    before: float | None = None

    @classmethod
    def read(cls, query: Mapping[str, str]) -> Self:
        """Raises `ViewError`."""
        default = cls()
        return cls(
            query.get("bot", ""),
            query.get("model", ""),
            _choice(query, "pressure", tuple(Pressure)),
            _choice(query, "verdict", LISTS) or default.verdict,
            _choice(query, "period", PERIODS) or default.period,
            _moment(query["before"]) if query.get("before") else None,
        )

    @property
    def wanted(self) -> TurnFilter:
        verdicts = tuple(each for each in DISPUTED if each == self.verdict)
        pressure = Pressure(self.pressure) if self.pressure else None
        return TurnFilter(self.bot, self.model, verdicts, pressure, flagged=self.verdict == "flagged")

    def query(self, **changes: Any) -> str:
        """The query string of this view with `changes`, leaving out the defaults."""
        defaults, values = asdict(View()), asdict(replace(self, **changes))
        return urlencode({name: value for name, value in values.items() if value != defaults[name]})


def _choice(query: Mapping[str, str], name: str, choices: Collection[str]) -> str:
    value = query.get(name, "").strip().lower()
    if value and value not in choices:
        raise ViewError(f"`{name}` must be one of {', '.join(choices)}")
    return value


def _moment(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(moment := float(text)):
            return moment
    raise ViewError("`before` must be a time in seconds since the epoch")
