"""Langfuse traces and observations, together or in separate files."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from guard.audit.coverage import NoTextError
from guard.audit.formats.base import Call, Format, Fragment, Json, Record, dig, identifier, request
from guard.audit.formats.payloads import read_answer, read_history

TRACE_KEYS = ("traceId", "trace_id")
SESSION_KEYS = ("sessionId", "session_id")


class _Step(NamedTuple):
    session: str
    is_generation: bool
    call: Call | None


def _recognises(data: Json) -> bool:
    if "observations" in data:
        return "trace" in data or "id" in data
    if any(key in data for key in TRACE_KEYS):
        return {"input", "output"} <= data.keys() or data.get("type") in ("GENERATION", "SPAN", "EVENT")
    return {"id", "timestamp", "input", "output"} <= data.keys() and bool(
        data.keys() & {"sessionId", "projectId", "project_id", "bookmarked", "release"}
    )


def _read(record: Record) -> Iterator[Fragment]:
    data = record.data
    if "observations" not in data and any(key in data for key in TRACE_KEYS):
        key, steps = dig(data, *TRACE_KEYS), [_step(record, data, data.get("type", "GENERATION"))]
    else:
        trace = data.get("trace") or data
        record = replace(record, data={**data, **trace})
        observations = [each for each in record.data.get("observations") or () if isinstance(each, dict)]
        key = trace.get("id")
        steps = [
            _step(record, trace, "TRACE"),
            *(_step(record, each, each.get("type")) for each in observations),
        ]
    yield Fragment(identifier(key) or record.position, record.stamp(), steps)


def _step(record: Record, raw: Json, kind: object) -> _Step:
    call = None
    if kind in ("TRACE", "GENERATION"):
        stamp = record.stamp(
            dig(raw, "startTime", "start_time", "timestamp"), dig(raw, "model", "provided_model_name")
        )
        # Applications log anything at all here, and most of it is no conversation.
        with suppress(ValueError):
            history = read_history(raw.get("input"), record.options)
            if history and (reply := read_answer(raw.get("output"), record.options)):
                call = request("", history, reply, stamp)
    return _Step(identifier(dig(raw, *SESSION_KEYS)), kind == "GENERATION", call)


def _join(fragments: Sequence[Fragment]) -> Iterator[Call]:
    """A trace's one call that the customer saw, among those of routers and judges."""
    steps: list[_Step] = [step for each in fragments for step in each.value]
    calls = [(step.call, step.is_generation) for step in steps if step.call]
    if not calls:
        raise NoTextError
    shown = {call.transcript.messages[-1].text.strip() for call, is_generation in calls if not is_generation}

    def rank(entry: tuple[Call, bool]) -> tuple[bool, bool, int, float]:
        call, is_generation = entry
        said = [each for each in call.transcript.messages if each.role != "system"]
        return said[-1].text.strip() in shown, is_generation, len(said), call.stamp.time or 0

    call, _ = max(reversed(calls), key=rank)
    session = next((step.session for step in steps if step.session), "")
    yield replace(call, transcript=replace(call.transcript, conversation=session), name=fragments[0].key)


LANGFUSE = Format("langfuse", _recognises, _read, _join)
