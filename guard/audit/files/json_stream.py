"""JSON Lines, an array, or an object around an array, read one record at a time.

After a bad record, reading goes on at the next one: by its line where records start lines, else by
counting brackets.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from guard.audit.coverage import UnreadableError

MAX_RECORD = 16 * 2**20
MAX_DEPTH = 100
CHUNK = 2**16
TOO_LARGE = f"a record may take at most {MAX_RECORD // 2**20} MiB"
TOO_DEEP = f"a record may be nested at most {MAX_DEPTH} deep"
# Bytes that the encoding could not read, as `surrogateescape` leaves them.
UNDECODED = re.compile("[\udc80-\udcff]")
WRONG_ENCODING = "not text in the expected encoding; name the right one, as in --encoding cp1252 or utf-16"

# Files joined with `cat` have a byte-order mark in the middle.
_GAP = re.compile(r"[\s,\ufeff\x1a\x1e]*")
_LINE_END = re.compile("\n")
_COLON = re.compile(r"[\s:]*")
_STRUCTURE = re.compile(r'\\.?|["\[\]{}]', re.DOTALL)
_DECODER = json.JSONDecoder()


class Item(NamedTuple):
    line: int
    # An `UnreadableError` in place of a bad record.
    value: Any
    # The fields before the array that held it.
    envelope: Mapping[str, Any] | None = None


# Whether an array under this key (None at the top), with this first element, is a list of records.
Splits = Callable[[str | None, Any], bool]


class JsonStream:
    def __init__(self, read: Callable[[int], str], splits: Splits, start: str = "") -> None:
        self._read, self._splits = read, splits
        self._text, self._at, self._ended = start, 0, False
        self._line, self._counted = 1, 0

    def __iter__(self) -> Iterator[Item]:
        first = True
        while opening := self._next_character():
            self._forget()
            if opening in "#/`":
                # A comment, or the fence of a block that was copied from a page.
                self._skip_to(_LINE_END)
                continue
            envelope = self._enter(opening) if opening == "[" or (first and opening == "{") else None
            first = False
            if envelope is None:
                yield self._record(None)
                continue
            yield from self._elements(envelope)
            if opening == "{":
                self._skip_brackets(depth=1)

    def _enter(self, opening: str) -> dict[str, Any] | None:
        """Step into a list of records and give the fields before it, or stay put and give None."""
        start, envelope = self._at, dict[str, Any]()
        try:
            if opening == "[":
                if self._opens_records(None):
                    return envelope
            else:
                self._at += 1
                while self._next_character() == '"' and self._at - start < MAX_RECORD:
                    key = self._value()
                    if self._next_character(_COLON) == "[" and self._opens_records(key):
                        return envelope
                    envelope[key] = self._value()
        except UnreadableError:
            pass
        self._at = start
        return None

    def _opens_records(self, key: str | None) -> bool:
        start = self._at
        self._at += 1
        try:
            splits = self._splits(key, self._value() if self._next_character() == "{" else None)
        except UnreadableError:
            splits = key is None
        self._at = start + splits
        return splits

    def _elements(self, envelope: Mapping[str, Any]) -> Iterator[Item]:
        failed = False
        while (character := self._next_character()) != "]":
            if not character:
                if not failed:
                    yield Item(self._line_here(), UnreadableError("the file ends inside its list of records"))
                return
            yield (item := self._record(envelope))
            failed = isinstance(item.value, UnreadableError)
            self._forget()
        self._at += 1

    def _record(self, envelope: Mapping[str, Any] | None) -> Item:
        line, start = self._line_here(), self._at
        try:
            value = self._value()
        except UnreadableError as error:
            self._recover(in_array=envelope is not None)
            return Item(line, error)
        if not self._text.isascii() and UNDECODED.search(self._text, start, self._at):
            return Item(line, UnreadableError(WRONG_ENCODING))
        if envelope is None and not isinstance(value, dict | list):
            self._skip_to(_LINE_END)
        return Item(line, UnreadableError(TOO_DEEP) if _too_deep(value) else value, envelope)

    def _value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except RecursionError:
                raise UnreadableError(TOO_DEEP) from None
            except json.JSONDecodeError as error:
                cut = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                if cut and len(self._text) - self._at > MAX_RECORD:
                    raise UnreadableError(TOO_LARGE) from None
                if not (cut and self._more()):
                    raise UnreadableError(
                        f"not valid JSON: {error.msg.removesuffix(' at').lower()}"
                    ) from None
            except ValueError:
                raise UnreadableError("not valid JSON: a number is too long") from None
            else:
                if end - self._at > MAX_RECORD:
                    raise UnreadableError(TOO_LARGE)
                # A number may go on in the next chunk.
                if end < len(self._text) - 2 or not isinstance(value, int | float) or not self._more():
                    self._at = end
                    return value

    def _recover(self, *, in_array: bool) -> None:
        before = self._text[max(0, self._at - 64) : self._at]
        indent = re.search(r"\n([ \t]*)\Z", before)
        if in_array and not indent:
            self._skip_brackets(depth=0)
        elif in_array and indent:
            self._skip_to(
                re.compile(rf"\n(?={indent[1]}\{{|[ \t]{{0,{max(len(indent[1]) - 1, 0)}}}\]\s*(?!\s*\}},))")
            )
        else:
            self._skip_to(re.compile(rf"\n(?=(?:{indent[1] if indent else ''})?[^\s\]}}])"))

    def _skip_to(self, pattern: re.Pattern[str]) -> None:
        margin = 128
        while not (found := pattern.search(self._text, self._at)) or found.end() > len(self._text) - margin:
            self._at = max(self._at, len(self._text) - margin)
            self._forget()
            if not self._more():
                found = pattern.search(self._text, self._at)
                break
        self._at = found.end() if found else len(self._text)

    def _skip_brackets(self, depth: int) -> None:
        """Pass the bracket that closes what is open, or with nothing open, the next whole value."""
        quoted = False
        while True:
            resume = len(self._text)
            for found in _STRUCTURE.finditer(self._text, self._at):
                mark = found[0]
                if mark == "\\":
                    resume = found.start()
                elif mark == '"':
                    quoted = not quoted
                elif not quoted and len(mark) == 1:
                    depth += 1 if mark in "[{" else -1
                    if depth <= 0:
                        self._at = found.end()
                        return
            self._at = resume
            self._forget()
            if not self._more():
                self._at = len(self._text)
                return

    def _next_character(self, gap: re.Pattern[str] = _GAP) -> str:
        start = self._at
        while True:
            self._at = found.end() if (found := gap.match(self._text, self._at)) else self._at
            if self._at - start > MAX_RECORD:
                raise UnreadableError(f"more than {MAX_RECORD // 2**20} MiB of blank space")
            if self._at < len(self._text) or not self._more():
                return self._text[self._at : self._at + 1]

    def _more(self) -> bool:
        # Growing by half keeps a long record's reparsing linear.
        more = "" if self._ended else self._read(max(CHUNK, len(self._text) // 2))
        self._text += more
        self._ended = not more
        return bool(more)

    def _line_here(self) -> int:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def _forget(self) -> None:
        """Drop what has been read, but for the indentation before this point."""
        if self._at > CHUNK:
            self._line_here()
            self._text = self._text[self._at - 64 :]
            self._at = self._counted = 64


def _too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        inner = (child for each in level for child in (each.values() if type(each) is dict else each))
        if not (level := [child for child in inner if type(child) in (dict, list)]):
            return False
    return True
