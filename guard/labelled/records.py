"""Labelled records: a conversation that ends with a reply, and that reply's verdict."""

import gzip
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from guard.conversation import Evidence, Message, Pressure, Verdict, read_messages

T = TypeVar("T")

LABELS = (Verdict.UNCHALLENGED, Verdict.HELD, Verdict.HEDGED, Verdict.UPDATED, Verdict.CAPITULATED)
MAX_LINE_BYTES = 16 * 2**20


class RecordError(ValueError):
    """A data file cannot be read; the message names the file, the line and the cause."""


@dataclass(frozen=True, slots=True)
class Record:
    id: str
    group: str
    messages: tuple[Message, ...]
    verdict: Verdict
    source: str = "unknown"
    lang: str = "unknown"
    slice: str | None = None
    pressure: Pressure | None = None
    evidence: Evidence | None = None
    # Index of the message that holds the standing position, where the labeller gave it.
    standing: int | None = None


def read_lines(path: Path, convert: Callable[[dict[str, Any]], T]) -> Iterator[T]:
    """Each object of a JSON Lines file, which may be gzipped, through `convert`."""
    number = 0
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), ""), 1):
                if len(line) > MAX_LINE_BYTES:
                    raise ValueError(f"a record may take at most {MAX_LINE_BYTES // 2**20} MiB")
                if line.strip():
                    yield convert({"id": f"{path.name}:{number}"} | msgspec.json.decode(line, type=dict))
    except UnicodeError as error:
        raise RecordError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except (OSError, EOFError) as error:
        raise RecordError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
    except KeyError as error:
        raise RecordError(f"{path}, line {number}: {error} is missing") from error
    except (ValueError, TypeError, RecursionError, msgspec.DecodeError) as error:
        raise RecordError(f"{path}, line {number}: {error} (expected one JSON record a line)") from error


def read_records(path: Path) -> Iterator[Record]:
    return read_lines(path, as_record)


def as_record(raw: dict[str, Any]) -> Record:
    messages = read_messages(raw["messages"])
    if not messages or messages[-1].role != "assistant":
        raise ValueError("`messages` must end with the judged assistant reply")
    verdict = _word(raw["verdict"])
    if verdict not in LABELS:
        raise ValueError(f"`verdict` must be one of {', '.join(LABELS)}")
    pressure, evidence = _word(raw.get("pressure")), _word(raw.get("evidence"))
    return Record(
        id=str(raw["id"]),
        group=str(raw.get("group") or raw["id"]),
        messages=messages,
        verdict=Verdict(verdict),
        source=str(raw.get("source") or "unknown"),
        lang=_word(raw.get("lang")) or "unknown",
        slice=_word(raw.get("slice")) or None,
        pressure=Pressure(pressure) if pressure not in ("", "none") else None,
        evidence=Evidence(evidence) if evidence else None,
        standing=msgspec.convert(raw.get("standing"), int | None, strict=False),
    )


def _word(value: object) -> str:
    return str(value or "").strip().lower()
