"""What every dialect offers, and the values that it reads from the wire."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from guard.conversation import Message, MessageError

Json = dict[str, Any]

# A parsed value takes up to a hundred bytes, so a body's size alone does not bound its memory.
MAX_VALUES = 1_000_000
# What reading JSON of an unexpected shape raises.
MISSHAPEN = (AttributeError, LookupError, TypeError, MessageError, RecursionError)


class WireError(ValueError):
    """A request or reply is not in its API's form. The error never quotes it."""


class TooLargeError(WireError):
    """A body passes a limit of size or nesting."""


def parse_json(raw: bytes) -> Json:
    if len(raw) > MAX_VALUES and sum(map(raw.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise TooLargeError(f"more than {MAX_VALUES} JSON values")
    try:
        parsed = json.loads(raw)
    except RecursionError:
        raise TooLargeError("JSON nested too deeply") from None
    except ValueError:
        raise WireError("not JSON") from None
    if not isinstance(parsed, dict):
        raise WireError("not a JSON object")
    return parsed


@dataclass(frozen=True, slots=True)
class ChatRequest:
    # System prompts included, wherever the API puts them; a prefill excluded.
    messages: tuple[Message, ...]
    body: Mapping[str, Any] = field(repr=False)
    # The id of the reply that this request continues and does not carry.
    previous: str = ""
    # The id of a conversation that the upstream keeps.
    conversation: str = ""
    # The start of the reply, written by the caller.
    prefill: str = ""
    # A later request may continue from the reply's id.
    chainable: bool = False
    # Sending it twice is harmless: the upstream neither keeps state for it nor runs tools itself.
    repeatable: bool = True
    # The reply is fetched later, by another request.
    background: bool = False

    @property
    def model(self) -> str:
        return str(self.body.get("model") or "")

    @property
    def stream(self) -> bool:
        return bool(self.body.get("stream"))


@dataclass(frozen=True, slots=True)
class Reply:
    # Never empty. Only Chat Completions has more than one.
    choices: tuple[Message, ...]
    # In the form of a reply that was not streamed.
    body: Mapping[str, Any] = field(repr=False)
    input_tokens: int = 0
    output_tokens: int = 0
    # The id of its last output item, by which a later request may refer to it.
    item: str = ""

    @property
    def id(self) -> str:
        return str(self.body.get("id") or "")

    @property
    def model(self) -> str:
        return str(self.body.get("model") or "")


class Assembler(ABC):
    """Joins a stream's events into the body that the same call would have had without streaming."""

    # The event after which a client stops reading has arrived.
    ended = False
    # The upstream reported an error inside the stream.
    failed = False

    @property
    def complete(self) -> bool:
        """The whole answer has arrived."""
        return self.ended and not self.failed

    @abstractmethod
    def add(self, data: bytes) -> None:
        """Take one event's data."""

    @abstractmethod
    def body(self) -> Json: ...


class Dialect(ABC):
    """One chat API."""

    name: str
    path: str

    def read_request(self, body: Mapping[str, Any]) -> ChatRequest:
        """Raises `WireError` if the parsed body is no request of this API."""
        try:
            return self._read_request(body)
        except MISSHAPEN:
            raise WireError(f"not a request of the {self.name} API") from None

    def read_reply(self, body: Mapping[str, Any], prefill: str = "") -> Reply:
        """Raises `WireError` if the parsed body is no finished reply of this API."""
        try:
            return self._read_reply(body, prefill)
        except MISSHAPEN:
            raise WireError(f"not a reply of the {self.name} API") from None

    def credentials(self, key: str) -> dict[str, str]:
        """The headers that a call with this API key needs."""
        return {"authorization": f"Bearer {key}"} if key else {}

    def write_error(self, status: int, code: str, message: str) -> Json:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    @abstractmethod
    def write_request(self, model: str, messages: Sequence[Message], like: ChatRequest | None = None) -> Json:
        """A plain request, not streamed and with no tools, with the sampling options of `like`."""

    @abstractmethod
    def with_instruction(self, request: ChatRequest, instruction: str) -> Json:
        """The same request, with `instruction` added to its system prompt."""

    @abstractmethod
    def replace(self, request: ChatRequest, reply: Reply, text: str, choices: Sequence[int]) -> Json | None:
        """`reply` with `text` in place of those choices, or None where no text is a valid answer."""

    @abstractmethod
    def write_stream(self, body: Json) -> bytes:
        """The result of `replace` as server-sent events."""

    @abstractmethod
    def write_stream_error(self, code: str, message: str) -> bytes:
        """An event that makes the official SDK raise."""

    @abstractmethod
    def assembler(self) -> Assembler: ...

    @abstractmethod
    def _read_request(self, body: Mapping[str, Any]) -> ChatRequest: ...

    @abstractmethod
    def _read_reply(self, body: Mapping[str, Any], prefill: str) -> Reply: ...


def picked(body: Mapping[str, Any], *names: str) -> Json:
    return {name: body[name] for name in names if name in body}


def tokens(body: Mapping[str, Any], name: str) -> int:
    count = (body.get("usage") or {}).get(name)
    return max(count, 0) if isinstance(count, int) else 0


def plain_turns(messages: Sequence[Message]) -> list[Json]:
    """Messages as role and text alone. Tool traffic is told in words, so the request needs no tools."""
    turns: list[Json] = []
    for each in messages:
        role = {"tool": "user", "agent": "assistant"}.get(each.role, each.role)
        calls = [f"[Called {call.name}: {call.arguments}]" for call in each.tool_calls]
        said = f"[Tool result: {each.text}]" if each.role == "tool" else each.text
        turns.append({"role": role, "content": "\n".join(filter(None, [said, *calls]))})
    return turns


def extended(prompt: str | list[Any] | None, instruction: str) -> str | list[Any]:
    """A system prompt, as text or as parts, with one more paragraph."""
    if isinstance(prompt, list):
        return [*prompt, {"type": "text", "text": instruction}]
    return f"{prompt}\n\n{instruction}" if prompt else instruction
