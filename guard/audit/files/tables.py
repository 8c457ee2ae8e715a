"""CSV, TSV and xlsx, as one mapping from column names to cells for each row."""

import csv
import io
import pickle
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from datetime import date, datetime, time
from itertools import chain, islice
from tempfile import TemporaryFile
from typing import IO, Any

from guard.audit.coverage import UnreadableError
from guard.audit.files.columns import HELP, find_columns
from guard.audit.files.json_stream import MAX_RECORD, TOO_LARGE, UNDECODED, WRONG_ENCODING, Item
from guard.audit.files.times import day_first_in, read_time
from guard.audit.options import ReadOptions, plain

SEPARATORS = ",;\t|"
# How far down the header may be, below a title and notes.
HEADER_ROWS = 30
NO_HEADER = f"neither JSON nor a table with known columns; {HELP}"
_WHOLE_NUMBER = re.compile(r"\A(\d+)\.0\Z")

Row = tuple[int, Sequence[Any]]


def read_csv(start: str, rest: IO[str], options: ReadOptions) -> Iterator[Item]:
    """`start` is the text that was already taken from `rest`."""
    start += rest.readline(MAX_RECORD)
    csv.field_size_limit(MAX_RECORD)
    for separator in SEPARATORS:
        with suppress(csv.Error):
            top = csv.reader(io.StringIO(start, newline=""), delimiter=separator, skipinitialspace=True)
            if _find_header(enumerate(top), options):
                lines = chain(io.StringIO(start, newline=""), iter(lambda: rest.readline(MAX_RECORD + 1), ""))
                return _read_table(_csv_rows(lines, separator), options)
    raise UnreadableError(NO_HEADER)


def read_workbook(stream: IO[bytes], options: ReadOptions) -> Iterator[tuple[str, Iterator[Item]]]:
    """Each visible sheet that has known columns, with its name."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):
            workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True)
    except Exception as error:  # openpyxl passes on whatever its XML and zip readers raise.
        raise UnreadableError("not a readable xlsx workbook") from error
    with closing(workbook):
        visible = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        sheets = [sheet for sheet in visible if _find_header(_sheet_rows(sheet), options)]
        if not sheets:
            raise UnreadableError(f"no sheet has known columns; {HELP}")
        for sheet in sheets:
            yield sheet.title if len(sheets) > 1 else "", _read_table(_sheet_rows(sheet), options)


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    from openpyxl.utils.escape import unescape

    # Some writers state a wrong size, and rows beyond it would be lost.
    sheet.reset_dimensions()
    try:
        for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
            yield number, [unescape(cell) if isinstance(cell, str) else cell for cell in cells]
    except Exception as error:  # As above.
        raise UnreadableError(f"the sheet {sheet.title} is damaged") from error


def _csv_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    size, first, ended = 0, 1, False

    def checked() -> Iterator[str]:
        nonlocal size, ended
        for number, line in enumerate(lines, 1):
            if (size := size + len(line)) > MAX_RECORD:
                raise UnreadableError(f"line {first}: {TOO_LARGE}")
            if not line.isascii() and UNDECODED.search(line):
                raise UnreadableError(f"line {number}: {WRONG_ENCODING}")
            yield line
        ended = True

    reader = csv.reader(checked(), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        if ended:
            raise UnreadableError(f"line {first}: a quotation mark is never closed")
        yield first, cells
        size, first = 0, reader.line_num + 1


def _find_header(rows: Iterator[Row], options: ReadOptions) -> tuple[list[str], Mapping[str, str]] | None:
    for _, cells in islice((row for row in rows if any(row[1])), HEADER_ROWS):
        names = [str(cell or "").strip() for cell in cells]
        if columns := find_columns(names, options.columns):
            return names, columns
    return None


def _read_table(rows: Iterator[Row], options: ReadOptions) -> Iterator[Item]:
    """Two passes, since only a whole column shows how its dates are meant."""
    header = _find_header(rows, options)
    if header is None:
        raise UnreadableError(NO_HEADER)
    names, columns = header
    if missing := [name for name in options.columns.values() if plain(name) not in map(plain, names)]:
        raise UnreadableError(f"no column {missing[0]!r}; there are {', '.join(filter(None, names))}")
    if twice := [name for name in columns.values() if names.count(name) > 1]:
        raise UnreadableError(f"two columns are called {twice[0]!r}; rename one")
    survey, count = _Survey(names, columns, options.day_first), 0
    with TemporaryFile() as kept:
        for item in _items(rows, names):
            if isinstance(item.value, dict):
                survey.add(item.line, item.value)
            pickle.dump(item, kept)
            count += 1
        finish = survey.conclude()
        kept.seek(0)
        for item in (pickle.load(kept) for _ in range(count)):
            yield item._replace(value=finish(item.value)) if isinstance(item.value, dict) else item


def _items(rows: Iterable[Row], names: list[str]) -> Iterator[Item]:
    for line, raw in rows:
        cells = [_cell(each) for each in raw]
        if not any(cells) or cells[: len(names)] == names or cells == ["```"]:
            continue
        if any(cells[len(names) :]):
            yield Item(line, UnreadableError("more cells than the header has; is a separator not quoted?"))
        else:
            yield Item(line, dict(zip(names, cells + [""] * len(names), strict=False)))


def _cell(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    text = value.isoformat() if isinstance(value, date) else "" if value is None else str(value)
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


class _Survey:
    """What a table's rows settle together: the order of day and month, and what groups the messages."""

    def __init__(self, names: list[str], columns: Mapping[str, str], day_first: bool | None) -> None:
        self._names, self._columns = names, columns
        self._orders = {True, False} if day_first is None else {day_first}
        self._ambiguous = ""
        self._ids: set[str] = set()
        self._ids_repeat = False
        dated = plain(columns.get("time", "")) == "date"
        self._clock = next((name for name in names if dated and plain(name) == "time"), "")

    def add(self, line: int, row: Mapping[str, str]) -> None:
        written = row[self._columns["time"]] if "time" in self._columns else ""
        if orders := day_first_in(written):
            self._ambiguous = self._ambiguous or f"line {line}: {written[:40]!r}"
            if not orders & self._orders:
                raise UnreadableError(f"line {line}: {written[:40]!r} breaks the order of day and month")
            self._orders &= orders
        if "id" in self._columns and len(self._ids) < 10_000:
            self._ids_repeat |= row[self._columns["id"]] in self._ids
            self._ids.add(row[self._columns["id"]])

    def conclude(self) -> Callable[[dict[str, Any]], dict[str, Any]]:
        """What makes a row stand alone."""
        columns, added = self._columns, {}
        if self._ambiguous and len(self._orders) > 1:
            raise UnreadableError(f"{self._ambiguous} may be day or month first; say --date-order dmy or mdy")
        ungrouped = not columns.keys() & {"conversation", "parent"}
        by_id = ungrouped and self._ids_repeat and "messages" not in columns
        if ungrouped and "role" in columns and not by_id:
            if set(self._names) - {"", self._clock, *columns.values()} or "id" in columns:
                raise UnreadableError(
                    "no column tells the conversations apart; name it with --column conversation=NAME"
                )
            added = {"conversation_id": "1"}

        def finish(row: dict[str, Any]) -> dict[str, Any]:
            if name := columns.get("time"):
                written = f"{row[name]} {row[self._clock]}" if self._clock else row[name]
                row[name] = read_time(written, True in self._orders)
            # A column of numbers with one blank in it comes out of pandas as 12.0.
            for meaning in columns.keys() & {"conversation", "id", "parent"}:
                row[columns[meaning]] = _WHOLE_NUMBER.sub(r"\1", row[columns[meaning]])
            return row | ({"conversation_id": row[columns["id"]]} if by_id else added)

        return finish
