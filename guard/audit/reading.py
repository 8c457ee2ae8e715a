"""From paths to transcripts in which each reply stands once."""

import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

from guard.audit.coverage import Ledger, UnreadableError
from guard.audit.files.json_stream import CHUNK, WRONG_ENCODING, Item, JsonStream
from guard.audit.files.sources import DAMAGED, Source, Unpacker, describe, list_files
from guard.audit.files.tables import read_csv, read_workbook
from guard.audit.formats import FORMATS, format_of, holds_records, records_in
from guard.audit.formats.base import TOO_LONG, Call, Fragment, Piece, Record
from guard.audit.formats.store import read_store
from guard.audit.joining.spool import Spool
from guard.audit.options import ReadOptions
from guard.audit.transcript import MAX_MESSAGES, Transcript
from guard.conversation import MessageError
from guard.dialects import WireError
from guard.history import StoreError

STORE_URL = re.compile(r"(sqlite|rediss?|unix)://")
# A line that opens a JSON record. A table may open with a title in brackets.
_JSON_START = re.compile(r'(?:\s*+(?:#|//|```).*+)*+[\s\x1e]*(\{\s*["}]|\[\s*([\[\]{"]|\Z))')
_JSON_LINE = re.compile(r'^\{ *"\w.*\} *$', re.MULTILINE)

# A stage's name, how much of it is done, and its size if that is known.
Progress = Callable[[str, int, int | None], None]


class Reading:
    """Iterates once. A whole conversation with its own id is given at once; the rest at the end."""

    def __init__(
        self,
        paths: Sequence[str],
        options: ReadOptions,
        ledger: Ledger,
        progress: Progress = lambda stage, done, total: None,
        exclude: Collection[Path] = (),
    ) -> None:
        self._stores = [each for each in paths if STORE_URL.match(each)]
        self._files = list_files([each for each in paths if each not in self._stores], exclude)
        self._options, self._ledger, self._progress = options, ledger, progress
        self._done = 0

    def __iter__(self) -> Iterator[Transcript]:
        paths = list(map(Path, self._files))
        size = sum(each.stat().st_size for each in paths) if all(map(Path.is_file, paths)) else None
        with closing(Spool(lambda done: self._advance("Joining", spool.waiting, done))) as spool:
            for url in self._stores:
                # A URL may hold a password.
                yield from self._read_store(
                    url, re.sub(r"//.*@|\?.*", lambda cut: "//" * ("@" in cut[0]), url)
                )
            for file in self._files:
                unpacker = Unpacker(
                    self._ledger, self._options.max_expansion, partial(self._advance, "Reading", size)
                )
                for source in unpacker.sources(file):
                    yield from self._read_source(source, spool)
            self._done = 0
            yield from self._join(spool)

    def _advance(self, stage: str, total: int | None, done: int) -> None:
        self._done += done
        self._progress(stage, self._done, total)

    def _read_store(self, url: str, name: str) -> Iterator[Transcript]:
        coverage = self._ledger.coverage
        coverage.files += 1
        try:
            for transcripts in read_store(url, name, self._options):
                coverage.read += 1
                coverage.formats["guard-store"] += 1
                yield from transcripts
        except StoreError as error:
            self._ledger.skip_file(name, error)

    def _read_source(self, source: Source, spool: Spool) -> Iterator[Transcript]:
        if source.kind == "store":
            yield from self._read_store(f"sqlite:///{source.name}", source.name)
            return
        self._ledger.coverage.files += 1
        try:
            for name, items, is_table in self._tables_or_json(source):
                options = self._options
                if is_table and not options.input_format:
                    options = replace(options, input_format="rows")
                numbers = count(1)
                for item in items:
                    yield from self._read_item(name, item, numbers, options, spool)
        except UnicodeError:
            self._ledger.skip_file(source.name, WRONG_ENCODING)
        except (UnreadableError, *DAMAGED) as error:
            self._ledger.skip_file(source.name, describe(error))

    def _tables_or_json(self, source: Source) -> Iterator[tuple[str, Iterable[Item], bool]]:
        options = self._options
        if source.kind == "workbook":
            for sheet, items in read_workbook(source.stream, options):
                yield f"{source.name}/{sheet}" if sheet else source.name, items, True
            return
        text = io.TextIOWrapper(source.stream, options.encoding, errors="surrogateescape")
        start = text.read(CHUNK)
        if "\0" in start[:64]:
            raise UnreadableError(WRONG_ENCODING)
        if _JSON_START.match(start.removeprefix("\ufeff")) or _JSON_LINE.search(start):
            yield source.name, JsonStream(text.read, partial(holds_records, options=options), start), False
        elif start.strip():
            yield source.name, read_csv(start, text, options), True

    def _read_item(
        self, file: str, item: Item, numbers: Iterator[int], options: ReadOptions, spool: Spool
    ) -> Iterator[Transcript]:
        coverage, records = self._ledger.coverage, []
        with self._leaving_out(file, item.line):
            coverage.read += 1
            if isinstance(item.value, UnreadableError):
                raise item.value
            records = list(records_in(item.value, item.envelope or {}, options))
            coverage.read += len(records) - 1
        for data, envelope in records:
            ready = []
            with self._leaving_out(file, item.line):
                record = Record(file, item.line, data, options, envelope, next(numbers))
                found = format_of(data, options) if isinstance(data, dict) else None
                if found is None:
                    raise UnreadableError("not a record of a known format; for flat records, see --column")
                for piece in found.read(record):
                    ready += self._keep(piece, found.name, record.position, spool)
                coverage.formats[found.name] += 1
            yield from ready

    def _keep(self, piece: Piece, format_name: str, position: str, spool: Spool) -> list[Transcript]:
        if isinstance(piece, Fragment):
            spool.add_fragment(format_name, piece)
        elif isinstance(piece, Call):
            spool.add_call(piece if piece.name else replace(piece, name=position))
        elif (new := spool.unseen(piece)).replies:
            return [new]
        return []

    def _join(self, spool: Spool) -> Iterator[Transcript]:
        for format_name, fragments, records in spool.fragments():
            first, join, ready = fragments[0], FORMATS[format_name].join, []
            assert join is not None
            with self._leaving_out(first.stamp.file, first.stamp.line, records):
                if records > MAX_MESSAGES:
                    raise UnreadableError(TOO_LONG)
                for piece in join(fragments):
                    ready += self._keep(piece, format_name, first.key, spool)
            yield from ready
        for calls, records, transcripts in spool.conversations():
            for each in transcripts:
                if max(records, len(each.messages)) > MAX_MESSAGES:
                    stamp = calls[0].stamp
                    self._ledger.leave_out(stamp.file, stamp.line, UnreadableError(TOO_LONG), records)
                    break
                yield each

    @contextmanager
    def _leaving_out(self, file: str, line: int, records: int = 1) -> Iterator[None]:
        try:
            yield
        except UnreadableError as error:
            self._ledger.leave_out(file, line, error, records)
        except (MessageError, WireError) as error:
            self._ledger.leave_out(file, line, UnreadableError(str(error)), records)
        # Readers take a record's shape for granted, and this is what another shape raises.
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError):
            cause = "a field is missing, or is not of the type that its format has"
            self._ledger.leave_out(file, line, UnreadableError(cause), records)
