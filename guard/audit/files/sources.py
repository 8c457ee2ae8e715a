"""Folders, standard input, gzip and zip, opened down to the files inside. Content decides, not names."""

import gzip
import io
import lzma
import os
import shutil
import sys
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path, PurePath
from tempfile import TemporaryFile
from typing import IO, Any, Literal

from guard.audit.coverage import AuditError, Ledger, UnreadableError

STDIN = "-"
MAX_ARCHIVE_DEPTH = 3
# Up to this size, an archive may expand by any factor.
FREE_BYTES = 64 * 2**20
# What exports hold beside their logs. Passed over in a folder or a zip; read if named.
NOT_LOGS = ".html .htm .md .pdf .png .jpg .jpeg .gif .webp .svg .wav .mp3 .mp4 .db-wal .db-shm"
# What a damaged, locked or encrypted file raises.
DAMAGED = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    kind: Literal["text", "workbook", "store"]
    stream: IO[bytes]


class _Counted(io.RawIOBase):
    def __init__(self, stream: Any, count: Callable[[int], None], *, seekable: bool) -> None:
        self._stream, self._count, self._seekable = stream, count, seekable

    def readinto(self, buffer: Any) -> int:
        size: int = self._stream.readinto1(buffer)
        self._count(size)
        return size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._seekable

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(self._stream.seek(offset, whence))


def list_files(paths: Sequence[str], exclude: Collection[Path] = ()) -> list[str]:
    """Each file once, folders in name order."""
    found: dict[object, str] = {}
    for given in paths:
        path = Path(given)
        if given != STDIN and not os.access(path, os.F_OK):
            raise AuditError(f"{given}: no such file or folder")
        if given == STDIN or not path.is_dir():
            if path.resolve() in exclude:
                raise AuditError(f"{given} is both an input and an output")
            found.setdefault(path.resolve(), given)
            continue
        for each in sorted(path.rglob("*")):
            if each.is_file() and _may_be_log(each.relative_to(path)) and each.resolve() not in exclude:
                found.setdefault(each.resolve(), str(each))
    return list(found.values())


def _may_be_log(path: PurePath) -> bool:
    hidden = any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)
    return not hidden and path.suffix.lower() not in NOT_LOGS.split()


def describe(error: Exception) -> str:
    if isinstance(error, UnreadableError):
        return str(error)
    return getattr(error, "strerror", None) or f"damaged or cut short ({error})"


class Unpacker:
    """Opens one file. All that is unpacked from it counts against one limit, however deeply it is nested."""

    def __init__(self, ledger: Ledger, max_expansion: int, advance: Callable[[int], None]) -> None:
        self._ledger, self._max_expansion, self._advance = ledger, max_expansion, advance
        self._packed = self._unpacked = 0
        self._size = sys.maxsize

    def sources(self, file: str) -> Iterator[Source]:
        name = "stdin" if file == STDIN else file
        try:
            with nullcontext(sys.stdin.buffer) if file == STDIN else Path(file).open("rb") as raw:
                if raw.seekable():
                    self._size = os.fstat(raw.fileno()).st_size
                counted = _Counted(raw, self._count_packed, seekable=raw.seekable())
                yield from self._open(name, io.BufferedReader(counted), 0)
        except (UnreadableError, *DAMAGED) as error:
            self._ledger.skip_file(name, describe(error))

    def _open(self, name: str, stream: io.BufferedReader, depth: int) -> Iterator[Source]:
        start = stream.peek(16)
        if not start.startswith((b"\x1f\x8b", b"PK\x03\x04", b"PK\x05\x06")):
            yield Source(name, "store" if start.startswith(b"SQLite format 3\0") else "text", stream)
        elif depth == MAX_ARCHIVE_DEPTH:
            raise UnreadableError(f"archives may be nested at most {MAX_ARCHIVE_DEPTH} deep")
        elif start.startswith(b"PK"):
            yield from self._open_zip(name, stream, depth)
        else:
            yield from self._open(name, self._metered(gzip.GzipFile(fileobj=stream)), depth + 1)

    def _open_zip(self, name: str, stream: IO[bytes], depth: int) -> Iterator[Source]:
        with ExitStack() as stack:
            if not stream.seekable():
                shutil.copyfileobj(stream, copy := stack.enter_context(TemporaryFile()))
                stream = copy
            archive = stack.enter_context(zipfile.ZipFile(stream))
            members = sorted(archive.infolist(), key=lambda member: member.filename)
            if "xl/workbook.xml" in archive.namelist():
                size = self._packed if depth else stream.seek(0, io.SEEK_END)
                self._check(sum(member.file_size for member in members), size)
                yield Source(name, "workbook", stream)
                return
            for member in members:
                if member.is_dir() or not _may_be_log(PurePath(member.filename)):
                    continue
                inner = f"{name}/{member.filename}"
                try:
                    if member.flag_bits & 1:
                        raise UnreadableError("it is encrypted; unpack it first")
                    self._check(self._unpacked + member.file_size, self._packed + member.compress_size)
                    with archive.open(member) as unpacked:
                        yield from self._open(inner, self._metered(unpacked), depth + 1)
                except (UnreadableError, *DAMAGED) as error:
                    self._ledger.skip_file(inner, describe(error))

    def _metered(self, stream: Any) -> io.BufferedReader:
        return io.BufferedReader(_Counted(stream, self._count_unpacked, seekable=False))

    def _count_packed(self, size: int) -> None:
        # A zip is read back and forth.
        size = min(size, self._size - self._packed)
        self._packed += size
        self._advance(size)

    def _count_unpacked(self, size: int) -> None:
        self._unpacked += size
        self._check(self._unpacked, self._packed)

    def _check(self, unpacked: int, packed: int) -> None:
        if unpacked > max(FREE_BYTES, min(packed, self._size) * self._max_expansion):
            raise UnreadableError(
                f"unpacks to over {self._max_expansion} times its size; to allow it, raise --max-expansion"
            )
