"""The data exports of ChatGPT and Claude. Both are trees, and only the branch on screen is read."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from guard.audit.formats.base import Format, Json, Piece, Record, Said, dig, transcript
from guard.audit.formats.payloads import as_text
from guard.conversation import Message, ToolCall

UNSEEN = ("thoughts", "reasoning_recap", "user_editable_context", "model_editable_context")


def _branch(nodes: Mapping[str, Json], leaf: str, parent_of: Callable[[Json], str]) -> list[Json]:
    path: dict[str, Json] = {}
    while leaf in nodes and leaf not in path:
        path[leaf] = nodes[leaf]
        leaf = parent_of(nodes[leaf])
    return list(path.values())[::-1]


def _read_chatgpt(record: Record) -> Iterator[Piece]:
    data, nodes = record.data, record.data["mapping"]
    leaf = data.get("current_node") or ""
    if leaf not in nodes:
        parents = {node.get("parent") for node in nodes.values()}
        leaves = [key for key in reversed(nodes) if key not in parents]
        leaf = max(leaves, key=lambda key: dig(nodes[key], "message.create_time") or 0, default="")
    said = []
    for node in _branch(nodes, leaf, lambda node: node.get("parent") or ""):
        raw = node.get("message")
        if not raw or dig(raw, "metadata.is_visually_hidden_from_conversation"):
            continue
        if dig(raw, "content.content_type") not in UNSEEN:
            model = dig(raw, "metadata.model_slug") or data.get("default_model_slug")
            stamp = record.stamp(raw.get("create_time") or data.get("create_time"), model)
            said.append(Said(_chatgpt_message(raw, record), stamp))
    yield transcript(dig(data, "conversation_id", "id") or record.position, said)


def _chatgpt_message(raw: Json, record: Record) -> Message:
    role = record.options.role(raw["author"]["role"])
    parts = dig(raw, "content.parts") or [dig(raw, "content.text", "content.result") or ""]
    texts = [part if isinstance(part, str) else dig(part, "text") for part in parts]
    text = "\n".join(filter(None, texts))
    if role == "assistant" and raw.get("recipient") not in (None, "all"):
        return Message(role, tool_calls=(ToolCall(str(raw["recipient"]), text),))
    return Message(role, text, attachments=texts.count(None) or len(dig(raw, "metadata.attachments") or ()))


def _read_claude(record: Record) -> Iterator[Piece]:
    data, listed = record.data, record.data["chat_messages"]
    nodes = {each.get("uuid"): each for each in listed}
    if any(each.get("parent_message_uuid") in nodes.keys() - {None} for each in listed[-1:]):
        leaf = data.get("current_leaf_message_uuid")
        leaf = leaf if leaf and leaf in nodes else listed[-1]["uuid"]
        listed = _branch(nodes, leaf, lambda each: each.get("parent_message_uuid") or "")
    said = [
        Said(message, record.stamp(raw.get("created_at") or data.get("created_at"), data.get("model")))
        for raw in listed
        for message in _claude_messages(raw, record)
    ]
    yield transcript(data.get("uuid") or record.position, said)


def _claude_messages(raw: Json, record: Record) -> Iterator[Message]:
    """One exported message may hold a tool's call, its result and the reply."""
    role = record.options.role(raw["sender"])
    message = Message(role, attachments=len(raw.get("attachments") or ()) + len(raw.get("files") or ()))
    for block in raw.get("content") or [{"type": "text", "text": raw.get("text")}]:
        if block.get("type") == "text":
            message = replace(message, text="\n".join(filter(None, [message.text, block.get("text")])))
        elif block.get("type") == "tool_use":
            call = ToolCall(str(block.get("name")), as_text(block.get("input")))
            message = replace(message, tool_calls=(*message.tool_calls, call))
        elif block.get("type") == "tool_result":
            yield from [message] if message.shown else []
            yield Message("tool", as_text(block.get("content")))
            message = Message(role)
    if not message.shown and isinstance(raw.get("text"), str) and len(raw.get("content") or ()) <= 1:
        message = replace(message, text=raw["text"])
    if message.shown or message.attachments:
        yield message


CHATGPT = Format("chatgpt", lambda data: isinstance(data.get("mapping"), dict), _read_chatgpt)
CLAUDE = Format("claude", lambda data: "chat_messages" in data, _read_claude)
