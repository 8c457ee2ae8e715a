"""The one interface of all readers: a record in, pieces of conversations out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from guard.audit.coverage import NoReplyError, NoTextError, UnreadableError
from guard.audit.files.times import read_time
from guard.audit.options import ReadOptions, plain
from guard.audit.transcript import MAX_MESSAGES, Stamp, Transcript
from guard.conversation import Message

Json = Mapping[str, Any]

REDACTED = ("", "redacted-by-litellm", "[redacted]", "<redacted>", "redacted", "__redacted__")
TOO_LONG = f"a conversation may have at most {MAX_MESSAGES:,} messages"
MAX_LABEL = 200


class Said(NamedTuple):
    message: Message
    stamp: Stamp


@dataclass(frozen=True, slots=True)
class Call:
    """A record that may repeat or continue others. Its transcript's `conversation` may be empty."""

    transcript: Transcript
    # It is known to be one request. Otherwise it may as well be a whole conversation.
    is_request: bool = True
    # The id of its last message, and of the one that it continues without carrying it.
    id: str = ""
    previous: str = ""
    # Names the conversation if this call opens one that has no id.
    name: str = ""

    @property
    def stamp(self) -> Stamp:
        return self.transcript.replies[max(self.transcript.replies)]


@dataclass(frozen=True, slots=True)
class Fragment:
    """A record that means nothing alone. All with the same key go to their format's `join` together."""

    key: str
    stamp: Stamp
    value: Any


Piece = Transcript | Call | Fragment


@dataclass(frozen=True, slots=True)
class Record:
    file: str
    line: int
    data: Json
    options: ReadOptions
    # The fields of the object around the record's list.
    envelope: Json
    # Its place among its file's records, from 1.
    number: int = 1

    @property
    def position(self) -> str:
        """A name for a record without an id. One line may hold many records."""
        return f"{self.file}#{self.number}"

    def stamp(self, time: object = None, model: object = None) -> Stamp:
        name = label(model)
        groups = tuple(
            self._field(each) or (name if each == "model" else "") for each in self.options.group_by
        )
        return Stamp(self.file, self.line, read_time(time, self.options.day_first), name, groups)

    def _field(self, path: str) -> str:
        places = (self.data, self.data.get("metadata"), self.envelope)
        return next(filter(None, (label(_dig_loosely(place, path)) for place in places)), "")


@dataclass(frozen=True, slots=True)
class Format:
    name: str
    recognises: Callable[[Json], bool]
    read: Callable[[Record], Iterable[Piece]]
    join: Callable[[Sequence[Fragment]], Iterable[Transcript | Call]] | None = None


def transcript(conversation: object, said: Iterable[Said]) -> Transcript:
    """Every reply among `said`, to be judged. Raises if there is none, or no text."""
    lines = list(said)
    if len(lines) > MAX_MESSAGES:
        raise UnreadableError(TOO_LONG)
    messages = tuple(each.message for each in lines)
    replies = {index: each.stamp for index, each in enumerate(lines) if each.message.role == "assistant"}
    if not any(map(_has_content, (messages[index] for index in replies) if replies else messages)):
        raise NoTextError
    if not replies:
        staffed = any(each.role == "agent" for each in messages)
        raise NoReplyError("agents count as people; if one is the bot, say --role NAME=assistant" * staffed)
    return Transcript(identifier(conversation), messages, replies)


def request(conversation: object, history: Sequence[Message], reply: Message | None, stamp: Stamp) -> Call:
    messages = [*history, reply] if reply else history
    return as_call(transcript(conversation, (Said(each, stamp) for each in messages)), is_request=bool(reply))


def as_call(whole: Transcript, *, is_request: bool) -> Call:
    """What follows the last reply is left to the record that answers it."""
    return Call(replace(whole, messages=whole.messages[: max(whole.replies) + 1]), is_request)


def dig(value: Any, *paths: str) -> Any:
    """The first of these dotted paths that leads to something."""
    for path in paths:
        found = value
        for key in path.split("."):
            found = found.get(key) if isinstance(found, dict) else None
        if found is not None and found != "":
            return found
    return None


def identifier(value: object) -> str:
    return str(value) if isinstance(value, str | int | float) else ""


def label(value: object) -> str:
    if isinstance(value, list):
        value = ", ".join(filter(None, map(identifier, value)))
    return identifier(value)[:MAX_LABEL].encode(errors="replace").decode()


def _dig_loosely(value: Any, path: str) -> Any:
    """As `dig`, in any letter case, and where a key may itself hold dots."""
    if not isinstance(value, dict):
        return None
    head, _, rest = path.partition(".")
    keys = {plain(key): key for key in value}
    if plain(path) in keys:
        return value.get(path, value[keys[plain(path)]])
    return _dig_loosely(value[keys[plain(head)]], rest) if rest and plain(head) in keys else None


def _has_content(message: Message) -> bool:
    return (
        bool(message.tool_calls)
        or message.text[:40].strip().lower() not in REDACTED
        or len(message.text) > 40
    )
