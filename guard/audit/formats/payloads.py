"""Histories and replies in whichever API's form a logger kept them."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from guard.audit.coverage import UnreadableError
from guard.audit.formats.base import Json, dig
from guard.audit.options import ReadOptions
from guard.conversation import Message, ToolCall, read_message
from guard.dialects import ANTHROPIC, CHAT, RESPONSES

ROLE_KEYS = ("role", "from", "speaker", "sender", "author.role", "author", "type")
TEXT_KEYS = ("content", "value", "text", "message", "parts", "data.content")
ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking", "server_tool_use")
RESPONSES_ITEMS = ("function_call", "function_call_output", "reasoning", "item_reference")
RESPONSES_PARTS = ("input_text", "output_text")


def decoded(value: Any) -> Any:
    """Loggers often keep a list or an object as JSON inside a string."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def is_message(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and dig(value, *ROLE_KEYS) is not None
        and any(map(value.__contains__, TEXT_KEYS))
    )


def is_anthropic(body: Json) -> bool:
    messages = body.get("messages")
    if not isinstance(messages, list):
        return False
    if body.get("system") and all(dig(each, "role") in ("user", "assistant") for each in messages):
        return True
    return _has_parts(messages, ANTHROPIC_BLOCKS)


def has_responses_items(items: Any) -> bool:
    return isinstance(items, list) and (
        any(
            isinstance(item, dict) and "role" not in item and item.get("type") in RESPONSES_ITEMS
            for item in items
        )
        or _has_parts(items, RESPONSES_PARTS)
    )


def read_history(logged: Any, options: ReadOptions) -> tuple[Message, ...]:
    """A request's body, a list of messages, or the user's words alone."""
    value = decoded(logged)
    if isinstance(value, list):
        value = {"messages": value} if all(isinstance(each, dict) for each in value) else logged
    if isinstance(value, dict):
        if is_anthropic(value):
            # The added turn keeps a closing reply from being taken for a prefill.
            closed = {**value, "messages": [*value["messages"], {"role": "user", "content": "."}]}
            return ANTHROPIC.read_request(closed).messages[:-1]
        if has_responses_items(value.get("messages")):
            return RESPONSES.read_request({"input": value["messages"]}).messages
        if isinstance(value.get("messages"), list):
            return tuple(read_loose_message(each, options) for each in value["messages"])
        if "input" in value:
            return RESPONSES.read_request(value).messages
        if is_message(value):
            return (read_loose_message(value, options),)
        value = dig(value, "question", "query", "prompt", "message", "text") or logged
    if value is not None and not isinstance(value, str):
        raise UnreadableError("the logged input is neither text nor messages")
    return (Message("user", value),) if value else ()


def read_answer(logged: Any, options: ReadOptions) -> Message | None:
    """A response's body, its message or items, or the bot's words alone."""
    value = decoded(logged)
    if isinstance(value, list) and value and isinstance(value[0], dict):
        if has_responses_items(value) or value[0].get("type") == "message":
            value = {"output": value}
        else:
            # Several messages are alternatives, and the first is the one that is shown.
            value = value[0] if "role" in value[0] else {"content": value}
    if isinstance(value, dict):
        if value.get("error") or value.get("status") == "failed" or not value:
            return None
        if "choices" in value:
            return CHAT.read_reply(value).choices[0]
        if isinstance(value.get("output"), list):
            return RESPONSES.read_reply(value).choices[0]
        if value.get("type") == "message" or _has_parts([value], ANTHROPIC_BLOCKS):
            return ANTHROPIC.read_reply(value).choices[0]
        if isinstance(value.get("messages"), list) and value["messages"]:
            return read_answer(value["messages"][-1], options)
        if isinstance(value.get("message"), dict):
            return read_answer(value["message"], options)
        if value.keys() & {*TEXT_KEYS, "tool_calls"}:
            return _read_as("assistant", value)
        value = dig(value, "answer", "response", "reply", "output", "completion")
    if isinstance(value, str) or isinstance(logged, str):
        text = value if isinstance(value, str) else logged
        return read_message({"role": "assistant", "content": text}) if text else None
    if logged:
        raise UnreadableError("the logged output is neither text nor a reply")
    return None


def read_loose_message(raw: Any, options: ReadOptions) -> Message:
    """A chat message under any of the usual names for its role and its text."""
    if not isinstance(raw, dict):
        raise UnreadableError("a message is not an object")
    return _read_as(options.role(raw.get("role") or dig(raw, *ROLE_KEYS)), raw)


def _read_as(role: str, raw: Json) -> Message:
    content = raw["content"] if "content" in raw else dig(raw, *TEXT_KEYS)
    if isinstance(content, dict) and isinstance(content.get("text"), str):
        content = content["text"]
    elif isinstance(content, int | float) or (role == "tool" and not _is_text(content)):
        content = json.dumps(content, ensure_ascii=False)
    if not isinstance(content, list):
        return read_message({**raw, "role": role, "content": content})
    parts = [{"text": part} if isinstance(part, str) else part for part in content]
    calls = [_call(part) for part in parts if part.get("type") == "tool_call"]
    results = [part for part in parts if part.get("type") == "tool_call_response"]
    if results:
        return Message("tool", "\n".join(as_text(dig(part, "response", "result")) for part in results))
    shown = [
        {"text": part.get("text", part.get("content"))} if part.get("type") == "text" else part
        for part in parts
        if part.get("type") not in ("tool_call", "reasoning", "thinking") and not part.get("thought")
    ]
    message = read_message({**raw, "role": role, "content": shown})
    return replace(message, tool_calls=(*message.tool_calls, *calls)) if calls else message


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def _call(part: Json) -> ToolCall:
    return ToolCall(str(part.get("name") or ""), as_text(part.get("arguments")))


def _is_text(content: Any) -> bool:
    if isinstance(content, list):
        return all(isinstance(part, dict) and "type" in part for part in content)
    return content is None or isinstance(content, str)


def _has_parts(messages: list[Any], kinds: tuple[str, ...]) -> bool:
    return any(
        isinstance(part, dict) and part.get("type") in kinds
        for message in messages
        if isinstance(message, dict) and isinstance(message.get("content"), list)
        for part in message["content"]
    )
