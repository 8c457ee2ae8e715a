"""OpenTelemetry's GenAI spans and events, with the OpenLLMetry and OpenInference spellings."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from guard.audit.coverage import NoReplyError, NoTextError
from guard.audit.formats.base import Call, Format, Fragment, Json, Record, dig, request
from guard.audit.formats.payloads import decoded, read_answer, read_history

PREFIXES = ("gen_ai.", "llm.")
INPUTS = ("gen_ai.input.messages", "gen_ai.prompt", "llm.input_messages")
OUTPUTS = ("gen_ai.output.messages", "gen_ai.completion", "llm.output_messages")
SESSIONS = ("gen_ai.conversation.id", "session.id")
MODELS = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")


def spans_in(data: Json) -> Iterator[Json] | None:
    """The spans and log records of an OTLP export, each with its resource's attributes; else None."""
    if not data.keys() & {"resourceSpans", "resourceLogs"}:
        return None
    return (
        {**item, "attributes": _attributes(resource.get("resource") or {}) | _attributes(item)}
        for signal, items in (("Spans", "spans"), ("Logs", "logRecords"))
        for resource in data.get(f"resource{signal}") or ()
        for scope in resource.get(f"scope{signal}") or ()
        for item in scope.get(items) or ()
    )


def _recognises(data: Json) -> bool:
    if "attributes" in data and data.keys() & {
        "spanId",
        "startTimeUnixNano",
        "timeUnixNano",
        "span_id",
        "context",
    }:
        return True
    return any(key.startswith(PREFIXES) for key in _attributes(data))


def _attributes(span: Json) -> dict[str, Any]:
    given = span.get("attributes", span)
    if isinstance(given, list):
        return {
            each["key"]: _value(each.get("value"))
            for each in given
            if isinstance(each, dict) and "key" in each
        }
    return dict(given) if isinstance(given, dict) else {}


def _value(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    if not isinstance(value, dict) or len(value) != 1 or not next(iter(value)).endswith("Value"):
        return value
    ((kind, inner),) = value.items()
    if kind == "arrayValue":
        return [_value(each) for each in inner.get("values", ())]
    return _attributes({"attributes": inner.get("values", [])}) if kind == "kvlistValue" else inner


def _read(record: Record) -> Iterator[Fragment]:
    span, attributes = record.data, _attributes(record.data)
    events = [(dig(span, "eventName") or attributes.get("event.name"), _value(span.get("body")))]
    for event in span.get("events") or ():
        events.append((event.get("name"), _attributes(event)))
        attributes |= _attributes(event)
    events = [(name, decoded(body) or {}) for name, body in events if str(name).startswith("gen_ai.")]
    if not events and not any(key.startswith(PREFIXES) for key in attributes):
        raise NoReplyError
    if attributes.get("gen_ai.operation.name") in ("embeddings", "execute_tool", "create_agent", "retrieval"):
        raise NoReplyError
    record = replace(record, data={**span, **attributes})
    time = dig(span, "startTimeUnixNano", "timeUnixNano", "start_time", "startTime", "timestamp")
    # A span and the events that carry its content arrive apart.
    ids = [dig(span, f"{name}Id", f"{name}_id", f"context.{name}_id") for name in ("trace", "span")]
    key = f"{ids[0]}/{ids[1]}" if ids[1] else record.position
    yield Fragment(key, record.stamp(time, _first(attributes, MODELS)), (attributes, events, record.options))


def _join(fragments: Sequence[Fragment]) -> Iterator[Call]:
    attributes = {key: value for each in fragments for key, value in each.value[0].items()}
    events = [event for each in fragments for event in each.value[1]]
    options = fragments[0].value[2]
    asked = _messages(attributes, INPUTS) or [
        {"role": found[1], **body} for name, body in events if (found := _EVENT.fullmatch(name))
    ]
    answered = _messages(attributes, OUTPUTS) or next(
        (body for name, body in events if name == "gen_ai.choice"), None
    )
    if not asked:
        raise NoTextError
    stamp = max((each.stamp for each in fragments), key=lambda each: bool(each.model))
    yield request(
        _first(attributes, SESSIONS), read_history(asked, options), read_answer(answered, options), stamp
    )


def _messages(attributes: Json, names: Sequence[str]) -> Any:
    if whole := _first(attributes, names):
        return whole
    nested: list[Json] = next(filter(None, (_unflattened(attributes, f"{name}.") for name in names)), [])
    return [_flat_message(each.get("message", each)) for each in nested]


def _flat_message(message: Json) -> Json:
    calls = [each.get("tool_call", each) for each in message.get("tool_calls", ())]
    parts = [each.get("message_content", each) for each in message.get("contents", ())]
    return {
        "role": message.get("role", "assistant"),
        "content": message.get("content", parts),
        "tool_calls": calls,
    }


def _unflattened(attributes: Json, prefix: str) -> Any:
    """Keys such as `0.message.role` as nested values, with numbered keys as lists in numeric order."""
    tree: dict[str, Any] = {}
    for key, value in attributes.items():
        if key.startswith(prefix):
            *path, last = key.removeprefix(prefix).split(".")
            node = tree
            for name in path:
                node = node.setdefault(name, {})
            node[last] = value
    nested = _with_lists(tree)
    return nested if isinstance(nested, list) else []


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if all(map(str.isdecimal, node)):
        return [_with_lists(node[key]) for key in sorted(node, key=int)]
    return {key: _with_lists(value) for key, value in node.items()}


def _first(attributes: Json, names: Sequence[str]) -> Any:
    return next(filter(None, map(attributes.get, names)), None)


OTEL = Format("otel", _recognises, _read, _join)
