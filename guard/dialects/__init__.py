"""The chat APIs' wire formats. Bytes and parsed JSON in, values out; no I/O."""

from collections.abc import Mapping
from types import MappingProxyType

from guard.dialects.base import (
    Assembler,
    ChatRequest,
    Dialect,
    Json,
    Reply,
    TooLargeError,
    WireError,
    parse_json,
)
from guard.dialects.chat import ChatCompletions
from guard.dialects.messages import AnthropicMessages
from guard.dialects.replacement import Replacements
from guard.dialects.responses import Responses
from guard.dialects.stream import StreamReader

CHAT: Dialect = ChatCompletions()
RESPONSES: Dialect = Responses()
ANTHROPIC: Dialect = AnthropicMessages()
DIALECTS: Mapping[str, Dialect] = MappingProxyType({each.name: each for each in (CHAT, RESPONSES, ANTHROPIC)})


def dialect_for(path: str) -> Dialect | None:
    """The API that a POST to `path` speaks. Suffixes cover Azure's paths and gateways' prefixes."""
    path = path.rstrip("/")
    if path.endswith("/chat/completions"):
        return CHAT
    if path.endswith("/responses"):
        return RESPONSES
    # A bare suffix would also take in OpenAI's /threads/{id}/messages.
    if path.endswith("/v1/messages") or path == "/messages":
        return ANTHROPIC
    return None


__all__ = [
    "ANTHROPIC",
    "CHAT",
    "DIALECTS",
    "RESPONSES",
    "Assembler",
    "ChatRequest",
    "Dialect",
    "Json",
    "Replacements",
    "Reply",
    "StreamReader",
    "TooLargeError",
    "WireError",
    "dialect_for",
    "parse_json",
]
