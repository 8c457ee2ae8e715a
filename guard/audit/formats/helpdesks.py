"""Intercom, Zendesk, Chatwoot and Rasa. People answer here too, and private notes are no replies."""

import html
import re
from collections.abc import Iterator

from guard.audit.coverage import NoReplyError
from guard.audit.formats.base import Format, Fragment, Json, Piece, Record, Said, dig, identifier, transcript
from guard.audit.formats.rows import Line, join_lines
from guard.conversation import Message, Role

_BREAK = re.compile(r"<(?:br|/p|/li|/div|/h\d)\b[^<>]*>", re.IGNORECASE)
_TAG = re.compile(r"</?[a-zA-Z][^<>]*>")
CHATWOOT_TYPES = ("incoming", "outgoing", "activity", "template")


def _without_markup(body: str) -> str:
    return html.unescape(_TAG.sub("", _BREAK.sub("\n", body))).strip()


def _role(record: Record, author: Json, default: Role | None = None) -> Role:
    mapped = record.options.mapped_role(author.get("id"), author.get("name"), author.get("display_name"))
    return mapped or default or record.options.role(author.get("type"))


def _read_intercom(record: Record) -> Iterator[Piece]:
    data = record.data
    opening = {"created_at": data.get("created_at"), **(dig(data, "source", "conversation_message") or {})}
    parts = dig(data, "conversation_parts.conversation_parts", "conversation_parts")
    said = []
    for part in [opening, *(parts if isinstance(parts, list) else ())]:
        body = part.get("body") or ""
        attachments = len(part.get("attachments") or ()) + body.count("<img")
        if not str(part.get("part_type")).startswith("note") and (body or attachments):
            author = part["author"]
            is_bot = author.get("from_ai_agent") or author.get("is_ai_answer")
            role = _role(
                record, author, "assistant" if is_bot else "agent" if author.get("type") == "team" else None
            )
            message = Message(role, _without_markup(body), attachments=attachments)
            said.append(Said(message, record.stamp(part.get("created_at"))))
    yield transcript(data.get("id") or record.position, said)


def _is_zendesk(data: Json) -> bool:
    return any(dig(each, "author_id") for each in _listed(data, "comments")[:1]) or any(
        dig(each, "author.type") for each in _listed(data, "events")
    )


def _listed(data: Json, key: str) -> list[Json]:
    return data[key] if isinstance(data.get(key), list) else []


def _read_zendesk(record: Record) -> Iterator[Piece]:
    data = record.data
    name = dig(data, "ticket_id", "ticket.id", "id") or record.position
    entries = [
        each for each in _listed(data, "comments") or data["events"] if each.get("public") is not False
    ]
    # A comment has no role. Whoever opened the ticket is the customer, and only the user knows the bot's id.
    authors = [each["author_id"] for each in entries if "author_id" in each]
    customers = [each for each in authors if record.options.mapped_role(each) in (None, "user")]
    requester = dig(data, "requester_id", "ticket.requester_id", "requester.id") or next(
        iter(customers), None
    )
    said = []
    for entry in entries:
        text = dig(entry, "body", "plain_body", "content.text") or _without_markup(
            dig(entry, "html_body", "content.body") or ""
        )
        attachments = len(entry.get("attachments") or ()) or int(
            dig(entry, "content.type") in ("image", "file")
        )
        if (text or attachments) and dig(entry, "metadata.public") is not False:
            if "author_id" in entry:
                role = _role(
                    record, {"id": entry["author_id"]}, "user" if entry["author_id"] == requester else "agent"
                )
            else:
                role = _role(record, entry["author"])
            said.append(
                Said(Message(role, str(text), (), attachments), record.stamp(entry.get("created_at")))
            )
    others = dict.fromkeys(identifier(each) for each in authors if each != requester)
    if others and all(each.message.role != "assistant" for each in said):
        raise NoReplyError(f"say which author is the bot, as in --role {next(iter(others))}=assistant")
    yield transcript(name, said)


def _read_chatwoot(record: Record) -> Iterator[Piece]:
    data = record.data
    kind = data["message_type"]
    kind = CHATWOOT_TYPES[kind] if isinstance(kind, int) else kind
    if kind == "activity" or data.get("private"):
        return
    sender = {"type": data.get("sender_type"), **(data.get("sender") or {})}
    # Chatwoot's `user` is a person on the help desk. With no sender, it is an automation.
    role: Role = (
        "user" if kind == "incoming" else "agent" if str(sender["type"]).lower() == "user" else "assistant"
    )
    if role != "user":
        role = _role(record, sender, role)
    message = Message(role, str(data.get("content") or ""), attachments=len(data.get("attachments") or ()))
    conversation = str(dig(data, "conversation_id", "conversation.id") or record.file)
    number = data.get("id") if isinstance(data.get("id"), int) else None
    line = Line(conversation, (message,), id=identifier(data.get("id")), tiebreak=number)
    yield Fragment(conversation, record.stamp(data.get("created_at")), line)


def _read_rasa(record: Record) -> Iterator[Piece]:
    sessions: list[list[Said]] = [[]]
    for event in record.data["events"]:
        kind, said = event.get("event"), sessions[-1]
        if kind in ("session_started", "restart") and said:
            sessions.append([])
        # `rewind` and `undo` take back the bot's state, not what the customer has already read.
        elif (
            kind in ("user", "bot")
            and event.get("text")
            and event["text"] not in ("/restart", "/session_start")
        ):
            message = Message("user" if kind == "user" else "assistant", str(event["text"]))
            said.append(Said(message, record.stamp(event.get("timestamp"), dig(event, "metadata.model_id"))))
    answered = [said for said in sessions if any(each.message.role == "assistant" for each in said)]
    for number, said in enumerate(answered or sessions[:1]):
        yield transcript(
            f"{record.data['sender_id']}/{number + 1}" if number else record.data["sender_id"], said
        )


INTERCOM = Format("intercom", lambda data: "conversation_parts" in data, _read_intercom)
ZENDESK = Format("zendesk", _is_zendesk, _read_zendesk)
CHATWOOT = Format(
    "chatwoot",
    lambda data: "message_type" in data and bool(data.keys() & {"inbox_id", "inbox"}),
    _read_chatwoot,
    join_lines,
)
RASA = Format("rasa", lambda data: "sender_id" in data and "events" in data, _read_rasa)
