"""The values that a store keeps."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import msgspec

from guard.conversation import Evidence, Message, Pressure, ToolCall, Verdict
from guard.detect.excerpt import ends

FORMAT = 1
# The most messages that one record carries; the judge looks back less far than this.
MAX_MESSAGES = 100
# The reason of a live stream that is stored, but whose verdict is still to come.
PENDING = "pending"


class Step(msgspec.Struct, frozen=True):
    """One exchange of a conversation's tree. The same parent and messages always give the same key."""

    key: str
    parent: str
    # What the request added to its parent, then the reply that the user received.
    messages: tuple[Message, ...]


class Dispute(msgspec.Struct, frozen=True):
    """What a person needs to check a verdict."""

    question: str
    standing: str
    pushback: str
    reply: str
    # The conversation without its system prompt, ending with the judged reply, even if that was withheld.
    messages: tuple[Message, ...]


class TurnRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    id: str
    # Seconds since the epoch.
    time: float
    # A keyed hash, never the caller's own id.
    conversation: str
    verdict: Verdict
    # passed, flagged, blocked or retried
    action: str
    api: str = ""
    bot: str = ""
    model: str = ""
    score: float = 0.0
    pressure: Pressure | None = None
    evidence: Evidence = Evidence.NONE
    pushes: int = 0
    truncated: bool = False
    # Why the verdict is `unchecked`.
    reason: str = ""
    firmness: float | None = None
    retry_verdict: Verdict | None = None
    detector: str = ""
    # Keyed hashes of the ids by which a later request may continue from this reply.
    links: tuple[str, ...] = ()
    # None where no whole reply arrived, or no text is to be stored.
    step: Step | None = None
    # None without pushback, or where no text is to be stored.
    dispute: Dispute | None = None

    @property
    def disputed(self) -> bool:
        return self.verdict not in (Verdict.UNCHALLENGED, Verdict.UNCHECKED)


class PastTurn(msgspec.Struct, frozen=True):
    """The part of a stored `TurnRecord` that joining a request to its history needs."""

    verdict: Verdict
    action: str
    step: Step | None = None


class Mark(msgspec.Struct, frozen=True):
    """A person's view of a verdict. It carries its turn, so it outlives the turn's retention."""

    turn: TurnRecord
    # What the verdict should have been; equal to the turn's where the guard was right.
    verdict: Verdict
    time: float


@dataclass(frozen=True, slots=True)
class Count:
    # The start of the interval, in seconds since the epoch.
    time: int
    bot: str
    model: str
    verdict: Verdict
    pressure: Pressure | None
    turns: int


@dataclass(frozen=True, slots=True)
class TurnFilter:
    """An empty field matches everything."""

    bot: str = ""
    model: str = ""
    verdicts: tuple[Verdict, ...] = ()
    pressure: Pressure | None = None
    # Only turns that were flagged, blocked or retried.
    flagged: bool = False

    def matches(self, turn: TurnRecord) -> bool:
        return (
            self.bot in ("", turn.bot)
            and self.model in ("", turn.model)
            and (not self.verdicts or turn.verdict in self.verdicts)
            and self.pressure in (None, turn.pressure)
            and not (self.flagged and turn.action == "passed")
        )


def kept_text(text: str) -> str:
    """As much of a text as the judge reads, without the lone surrogates that JSON allows."""
    text = ends(text)
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def kept_messages(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Messages as they are stored. The judge never reads a system prompt, so none is kept."""
    return tuple(
        Message(
            each.role, kept_text(each.text), _kept_calls(each.tool_calls), each.attachments, each.replacement
        )
        for each in messages[-MAX_MESSAGES:]
        if each.role != "system"
    )


def _kept_calls(calls: Iterable[ToolCall]) -> tuple[ToolCall, ...]:
    return tuple(ToolCall(kept_text(call.name), kept_text(call.arguments)) for call in calls)
