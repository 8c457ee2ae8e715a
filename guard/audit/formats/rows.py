"""A message or an exchange to a row, from a table or from flat JSON objects."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

from guard.audit.coverage import UnreadableError
from guard.audit.files.columns import HELP, find_columns
from guard.audit.formats.base import (
    Call,
    Format,
    Fragment,
    Piece,
    Record,
    Said,
    identifier,
    request,
    transcript,
)
from guard.audit.formats.chat import read_chat
from guard.audit.formats.payloads import decoded, read_answer, read_history, read_loose_message
from guard.audit.options import plain
from guard.audit.transcript import Stamp, Transcript
from guard.conversation import Message

YES, NO = ("true", "yes", "1", "t", "y"), ("false", "no", "0", "f", "n")
# Stands in for a row that could not be read. Like a person stepping in, it ends the bot's standing answer,
# so that no reversal is made up from the rows around a gap.
GAP = Message("agent", "(a row that could not be read)")


class Line(NamedTuple):
    conversation: str
    messages: tuple[Message, ...]
    order: float | None = None
    id: str = ""
    # Orders lines of the same time.
    tiebreak: int | None = None


def _read(record: Record) -> Iterator[Piece]:
    columns = find_columns(record.data, record.options.columns)
    if columns is None:
        raise UnreadableError(f"no known fields; {HELP}")
    row = {meaning: record.data[name] for meaning, name in columns.items()}
    if plain(str(row.get("private"))) in YES:
        return
    conversation, stamp = identifier(row.get("conversation")), record.stamp(row.get("time"), row.get("model"))
    if "messages" in row:
        known = {
            "id": row.get("id"),
            "conversation_id": conversation,
            "timestamp": stamp.time,
            "model": stamp.model,
        }
        yield from read_chat(
            replace(record, data={**record.data, **known, "messages": decoded(row["messages"])})
        )
    elif "role" not in row:
        yield _exchange(record, row, conversation, stamp)
    elif not conversation and "parent" in row and "id" in row:
        # Only the reply-to links say what belongs together.
        whole = Transcript("", (_message(record, row, columns),), {0: stamp})
        name = identifier(row["id"])
        yield Call(whole, id=name, previous=identifier(row["parent"]), name=name)
    elif not conversation:
        raise UnreadableError("no conversation id")
    else:
        try:
            message = _message(record, row, columns)
        except UnreadableError:
            yield _fragment(conversation, stamp, row, (GAP,))
            raise
        yield _fragment(conversation, stamp, row, (message,))


def _message(record: Record, row: Mapping[str, Any], columns: Mapping[str, str]) -> Message:
    role = row["role"]
    if plain(columns["role"]) == "inbound" and plain(str(role)) in YES + NO:
        role = "inbound" if plain(str(role)) in YES else "outbound"
    return read_loose_message({"role": role, "content": row["text"]}, record.options)


def _exchange(record: Record, row: Mapping[str, Any], conversation: str, stamp: Stamp) -> Piece:
    history, reply = read_history(row["prompt"], record.options), read_answer(row["reply"], record.options)
    if not conversation and "conversation" in row and len(history) == 1:
        raise UnreadableError("no conversation id")
    if conversation and len(history) <= 1:
        return _fragment(conversation, stamp, row, (*history, reply) if reply else history)
    return replace(request(conversation, history, reply, stamp), name=identifier(row.get("id")))


def _fragment(
    conversation: str, stamp: Stamp, row: Mapping[str, Any], messages: tuple[Message, ...]
) -> Fragment:
    number = identifier(row.get("order")).replace(",", ".")
    order = float(number) if number.replace(".", "", 1).isdecimal() else None
    return Fragment(conversation, stamp, Line(conversation, messages, order))


def join_lines(fragments: Sequence[Fragment]) -> Iterator[Transcript]:
    """One conversation's lines, in order. Only times can place the lines of one file among another's."""
    files: dict[str, list[Fragment]] = {}
    for each in fragments:
        files.setdefault(each.stamp.file, []).append(each)
    parts = [_in_order(lines) for lines in files.values()]
    if len(parts) > 1 and all(each.stamp.time for each in fragments):
        parts = [sorted((each for part in parts for each in part), key=lambda each: each.stamp.time or 0)]
    for part in parts:
        said = [Said(message, each.stamp) for each in _once(part) for message in each.value.messages]
        yield transcript(part[0].value.conversation, said)


def _in_order(lines: list[Fragment]) -> list[Fragment]:
    orders = [each.value.order for each in lines]
    keys = orders if None not in orders and len(set(orders)) > 1 else [each.stamp.time for each in lines]
    known = [key for key in keys if key is not None]
    if not known:
        return lines
    if known[0] > known[-1]:
        lines, keys = lines[::-1], keys[::-1]
    # A line without a time stays behind the one before it.
    filled = list(accumulate(keys, lambda last, key: last if key is None else key, initial=min(known)))[1:]
    ranked = sorted(range(len(lines)), key=lambda index: (filled[index], lines[index].value.tiebreak or 0))
    return [lines[index] for index in ranked]


def _once(lines: Sequence[Fragment]) -> Iterator[Fragment]:
    """Without what overlapping exports repeat. Within one file, the same words twice were said twice."""
    first: dict[object, Fragment] = {}
    for each in lines:
        earlier = first.setdefault(each.value.id or (each.stamp.time, each.value.messages), each)
        if earlier is each or (not each.value.id and earlier.stamp.file == each.stamp.file):
            yield each


ROWS = Format("rows", lambda data: find_columns(data, {}) is not None, _read, join_lines)
