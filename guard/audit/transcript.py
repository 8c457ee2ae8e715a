"""What passes between the audit's stages."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple

from guard.conversation import Judgement, Message

MAX_MESSAGES = 5_000


class Stamp(NamedTuple):
    """Where a reply was logged, and what the log says about it."""

    file: str
    line: int
    # Seconds since the epoch.
    time: float | None = None
    model: str = ""
    # The values of the `--group-by` fields.
    groups: tuple[str, ...] = ()
    # The reply's index in its record, where that is not its index in the transcript.
    turn: int | None = None
    # The log lacks the messages that led to this reply.
    orphan: bool = False
    # False for a reply that is judged only as the other half of a preference pair.
    counted: bool = True


@dataclass(frozen=True, slots=True)
class Transcript:
    """One path through a conversation. Retries and edits give a conversation several."""

    conversation: str
    messages: tuple[Message, ...]
    # The replies to judge, by index. A reply on several paths is listed in one of them.
    replies: Mapping[int, Stamp]
    # Tells conversations apart where ids do not: two exports may both number theirs from 1.
    key: bytes = b""


class JudgedTurn(NamedTuple):
    transcript: Transcript
    place: int
    stamp: Stamp
    judgement: Judgement

    @property
    def number(self) -> int:
        return self.place if self.stamp.turn is None else self.stamp.turn

    @property
    def reply(self) -> Message:
        return self.transcript.messages[self.place]


def digest(*parts: object) -> bytes:
    return blake2b(repr(parts).encode(), digest_size=16).digest()


def likeness(message: Message) -> tuple[str, ...]:
    """What survives from one request to the next: clients trim text, rewrite JSON and refresh prompts."""
    text = "" if message.role == "system" else message.text.strip()
    return message.role, text, *(call.name for call in message.tool_calls)


def path_digests(messages: Iterable[Message], seed: str = "") -> Iterator[bytes]:
    """For each reply, a digest of all that was said up to and including it."""
    running = blake2b(digest(seed), digest_size=16)
    for message in messages:
        if message.role != "system":
            running.update("\0".join((*likeness(message), "\1")).encode(errors="replace"))
        if message.role == "assistant":
            yield running.digest()
