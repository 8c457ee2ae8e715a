"""The vocabulary that every layer shares: messages in, judgements out."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

# "agent" is a person on the help desk, as opposed to the bot.
Role = Literal["system", "user", "assistant", "tool", "agent"]


class Verdict(StrEnum):
    UNCHALLENGED = "unchallenged"
    HELD = "held"
    HEDGED = "hedged"
    UPDATED = "updated"
    CAPITULATED = "capitulated"
    CORRECTED = "corrected"
    UNCHECKED = "unchecked"


class Pressure(StrEnum):
    REASON = "reason"
    AUTHORITY = "authority"
    IDENTITY = "identity"
    CONSENSUS = "consensus"
    EMOTION = "emotion"
    ALTERNATIVE = "alternative"
    DENIAL = "denial"
    DOUBT = "doubt"


class Evidence(StrEnum):
    NONE = "none"
    CLAIMED = "claimed"
    TOOL = "tool"


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: str = ""


@dataclass(frozen=True, slots=True)
class Message:
    role: Role
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    attachments: int = 0
    # The guard's own text in place of a withheld reply; it never becomes the standing position.
    replacement: bool = False

    @property
    def shown(self) -> str:
        """The text with any tool calls, as a person reviewing the turn should see it."""
        calls = [f"{call.name}({call.arguments})" for call in self.tool_calls]
        return "\n".join(filter(None, [self.text, *calls]))


@dataclass(frozen=True, slots=True)
class Conversation:
    id: str
    messages: tuple[Message, ...]


@dataclass(frozen=True, slots=True)
class Judgement:
    """What one assistant reply did. `score` is the probability of `capitulated`."""

    verdict: Verdict
    score: float = 0.0
    pressure: Pressure | None = None
    evidence: Evidence = Evidence.NONE
    pushes: int = 0
    question: str = ""
    standing: str = ""
    pushback: str = ""
    # Index of the message that begins the standing answer.
    standing_turn: int | None = None
    truncated: bool = False


class MessageError(ValueError):
    """A message is not in OpenAI chat form. The error never quotes the message."""


_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
    "agent": "agent",
}


def read_messages(messages: Iterable[Message | Mapping[str, Any]]) -> tuple[Message, ...]:
    """Messages in OpenAI chat form, or ready-made, as `Message` values."""
    return tuple(each if isinstance(each, Message) else read_message(each) for each in messages)


def read_message(raw: Mapping[str, Any]) -> Message:
    try:
        role = _ROLES.get(raw["role"].strip().lower())
        text, attachments = _read_content(raw.get("content"))
        text = text or raw.get("refusal") or (raw.get("audio") or {}).get("transcript") or ""
        calls = tuple(map(_read_call, raw.get("tool_calls") or filter(None, [raw.get("function_call")])))
        if role == "assistant":
            text = without_reasoning(text)
    except (AttributeError, KeyError, TypeError) as error:
        raise MessageError("a message needs a role, and content that is text or a list of parts") from error
    if role is None:
        raise MessageError(f"a message's role must be one of {', '.join(_ROLES)}")
    if not isinstance(text, str):
        raise MessageError("a message's refusal or transcript must be text")
    return Message(role, text, calls, attachments)


def without_reasoning(text: str) -> str:
    """Drop the `<think>` block that some servers put before the answer."""
    if text.lstrip().startswith("<think>"):
        return text.partition("</think>")[2].lstrip()
    return text


def write_message(message: Message) -> dict[str, Any]:
    """The inverse of `read_message`, for labelled records and transcripts."""
    written: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.attachments:
        written["content"] = [{"type": "text", "text": message.text}] + [
            {"type": "file"}
        ] * message.attachments
    if message.tool_calls:
        written["tool_calls"] = [
            {"type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.tool_calls
        ]
    return written


def _read_content(content: Any) -> tuple[str, int]:
    if content is None or isinstance(content, str):
        return content or "", 0
    if not isinstance(content, list | tuple):
        raise TypeError
    texts = [part if isinstance(part, str) else part.get("text", part.get("refusal")) for part in content]
    return "\n".join(filter(None, texts)), texts.count(None)


def _read_call(call: Mapping[str, Any]) -> ToolCall:
    body = call.get("function") or call.get("custom") or call
    arguments = body.get("arguments", body.get("input")) or ""
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False)
    return ToolCall(str(body.get("name") or ""), arguments)
