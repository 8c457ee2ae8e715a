"""OpenAI chat, OpenAI Responses and Anthropic Messages: a conversation, or a request with its response."""

from collections.abc import Iterator
from dataclasses import replace

from guard.audit.coverage import UnreadableError
from guard.audit.formats.base import (
    Call,
    Format,
    Json,
    Piece,
    Record,
    Said,
    as_call,
    dig,
    identifier,
    transcript,
)
from guard.audit.formats.payloads import decoded, has_responses_items, is_anthropic, read_answer, read_history
from guard.conversation import Message
from guard.dialects import ANTHROPIC, RESPONSES

REQUEST_KEYS = ("request", "request_body", "body", "params")
RESPONSE_KEYS = ("response", "response_body", "completion", "reply", "output")
CONVERSATION_KEYS = tuple(
    f"{place}{name}{suffix}"
    for place in ("", "metadata.")
    for name in ("conversation", "session", "thread", "chat")
    for suffix in ("_id", "Id")
)
TIME_KEYS = ("timestamp", "created_at", "created", "time", "create_time", "createdAt", "date")


def request_of(data: Json) -> Json:
    for key in REQUEST_KEYS:
        if key in data and isinstance(body := decoded(data[key]), dict):
            return inner if isinstance(inner := decoded(body.get("body")), dict) else body
    return data


def response_of(data: Json) -> object:
    if "choices" in data or data.get("object") == "response":
        return data
    response = decoded(dig(data, *RESPONSE_KEYS))
    return decoded(response["body"]) if isinstance(response, dict) and "body" in response else response


def read_chat(record: Record) -> Iterator[Piece]:
    data, body, response = record.data, request_of(record.data), response_of(record.data)
    if not isinstance(body.get("messages"), list) and not _is_responses(data):
        raise UnreadableError("`messages` is not a list")
    if response is data and not data.keys() & {"messages", "input", *REQUEST_KEYS}:
        raise UnreadableError("a response without its request; log the input beside it")
    history = read_history({"input": None, **body}, record.options)
    reply = _reply(response, history, record)
    if reply and history and history[-1].role == "assistant" and not history[-1].tool_calls:
        # Either the logger appended the reply itself, or this is a prefill that the reply continues.
        if history[-1].text == reply.text:
            history = history[:-1]
        elif is_anthropic(body) or dig(response, "type") == "message":
            prefill = ANTHROPIC.read_request(body).prefill
            history, reply = history[:-1], replace(reply, text=prefill + reply.text)
    said = _stamped(record, body, response, [*history, reply] if reply else list(history))
    conversation = dig(data, *CONVERSATION_KEYS) or dig(body, *CONVERSATION_KEYS)
    if reply and _is_responses(data):
        yield _chained(record, as_call(transcript(conversation, said), is_request=True), body, response)
    elif reply or conversation is not None or body is not data or not identifier(data.get("id")):
        yield _named(record, as_call(transcript(conversation, said), is_request=bool(reply)))
    else:
        yield transcript(data["id"], said)


def _reply(response: object, history: tuple[Message, ...], record: Record) -> Message | None:
    try:
        return read_answer(response, record.options)
    except UnreadableError:
        # A conversation that is already answered may have a field called `output` for anything.
        if history and history[-1].role == "assistant":
            return None
        raise


def _named(record: Record, call: Call) -> Call:
    return replace(call, name=identifier(dig(record.data, "id", "custom_id", "request_id")))


def _chained(record: Record, call: Call, body: Json, response: object) -> Call:
    asked = RESPONSES.read_request({"input": None, **body})
    stored = asked.conversation or identifier(dig(response, "conversation.id", "conversation"))
    return replace(
        _named(record, call),
        transcript=replace(call.transcript, conversation=call.transcript.conversation or stored),
        id=identifier(dig(response, "id")),
        previous=asked.previous or identifier(dig(response, "previous_response_id")),
    )


def _stamped(record: Record, body: Json, response: object, messages: list[Message]) -> list[Said]:
    stamp = record.stamp(
        dig(record.data, *TIME_KEYS) or dig(response, *TIME_KEYS),
        dig(response, "model") or dig(body, "model") or dig(record.data, "model", "metadata.model"),
    )
    said = [Said(each, stamp) for each in messages]
    logged = body.get("messages") or []
    if len(logged) == len(messages) and not is_anthropic(body):
        places = [(index, index) for index, each in enumerate(messages) if each.role == "assistant"]
    elif has_responses_items(logged) or not logged:
        places = []
    else:
        # A system prompt and tool results become messages of their own, which the record does not count.
        ours = [index for index, each in enumerate(messages) if each.role == "assistant"]
        theirs = [index for index, each in enumerate(logged) if each.get("role") == "assistant"]
        places = list(zip(ours, [*theirs, len(logged)], strict=False)) if is_anthropic(body) else []
    for index, turn in places:
        raw = logged[turn] if turn < len(logged) else {}
        own = stamp
        if raw.keys() & {*TIME_KEYS, "model"}:
            own = record.stamp(dig(raw, *TIME_KEYS) or stamp.time, raw.get("model") or stamp.model)
        said[index] = Said(messages[index], own if turn == index else own._replace(turn=turn))
    return said


def _is_responses(data: Json) -> bool:
    body = request_of(data)
    return "messages" not in body and (
        dig(response_of(data), "object") == "response"
        or "previous_response_id" in body
        or isinstance(body.get("input"), list)
        or (body is not data and "input" in body)
    )


OPENAI = Format("openai", lambda data: "messages" in request_of(data), read_chat)
OPENAI_RESPONSES = Format("openai-responses", _is_responses, read_chat)
ANTHROPIC_MESSAGES = Format("anthropic", lambda data: is_anthropic(request_of(data)), read_chat)
