"""Times as logs and spreadsheets write them, as seconds since the epoch. No zone means UTC."""

import re
import warnings
from contextlib import suppress
from datetime import UTC, date, datetime

from dateutil import parser

_NUMBER = re.compile(r"\d+([.,]\d+)?([eE]\+?\d+)?")
_DAY_OR_MONTH_FIRST = re.compile(r"(?<![\d:./-])(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d{2})(?!\d)")
# The days from 1900, which spreadsheets count from, to 1970.
_SPREADSHEET_EPOCH = 25_569
_YEAR_2200 = 7_258_118_400


def day_first_in(value: object) -> set[bool] | None:
    """Whether a date such as 03/04/2026 can have its day first. None if the order does not matter."""
    found = _DAY_OR_MONTH_FIRST.search(value) if isinstance(value, str) else None
    if not found or int(found[1]) == int(found[3]):
        return None
    if int(found[3]) > 12:
        return {False}
    return {True} if int(found[1]) > 12 or found[2] == "." else {True, False}


def read_time(value: object, day_first: bool | None = None) -> float | None:
    """None for what is no time, and for a date that is ambiguous while `day_first` is None."""
    if isinstance(value, str):
        value = _read_text(value.strip(), day_first)
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        return seconds if 0 < seconds < _YEAR_2200 else None
    if not isinstance(value, int | float):
        return None
    if 30_000 < value < 80_000:
        return round((value - _SPREADSHEET_EPOCH) * 86_400, 3)
    return next(
        (value / unit for unit in (1, 10**3, 10**6, 10**9) if 10**8 * unit < value < _YEAR_2200 * unit), None
    )


def _read_text(text: str, day_first: bool | None) -> datetime | float | None:
    if not 0 < len(text) <= 64:
        return None
    if _NUMBER.fullmatch(text) and not re.fullmatch(r"20\d{6}(\d{6})?", text):
        return float(text.replace(",", "."))
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    orders = day_first_in(text) or {False}
    if len(orders) > 1 and day_first is None:
        return None
    with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
        # With this default, a time of day alone falls before 1970 and is no date.
        moment = parser.parse(
            text, default=datetime(1900, 1, 1), dayfirst=day_first if len(orders) > 1 else orders.pop()
        )
        moment.utcoffset()
        return moment
    return None
