"""Anthropic Messages."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from guard.conversation import Message, ToolCall, read_message, without_reasoning
from guard.dialects.base import (
    Assembler,
    ChatRequest,
    Dialect,
    Json,
    Reply,
    extended,
    parse_json,
    picked,
    plain_turns,
    tokens,
)
from guard.dialects.sse import named_event

SAMPLING = ("max_tokens", "temperature", "top_p", "top_k", "thinking")
DEFAULT_MAX_TOKENS = 1024
CLIENT_TOOLS = ("custom", "bash_", "text_editor_", "computer_", "memory_")
ERROR_TYPES = {422: "invalid_request_error", 504: "timeout_error"}


class AnthropicMessages(Dialect):
    name = "anthropic"
    path = "/v1/messages"

    def _read_request(self, body: Mapping[str, Any]) -> ChatRequest:
        if not isinstance(body["messages"], list):
            raise TypeError
        messages = [each for raw in body["messages"] for each in _read_turn(raw)]
        last = messages[-1] if messages else Message("user")
        prefill = messages.pop().text if last.role == "assistant" and not last.tool_calls else ""
        if system := body.get("system"):
            messages.insert(0, read_message({"role": "system", "content": system}))
        thread = body.get("thread")
        runs_tools = body.get("mcp_servers") or any(
            not (tool.get("type") or "custom").startswith(CLIENT_TOOLS) for tool in body.get("tools") or ()
        )
        return ChatRequest(
            tuple(messages),
            body,
            previous=str((thread or {}).get("previous_message_id") or ""),
            prefill=prefill,
            chainable=thread is not None,
            repeatable=thread is None and not runs_tools,
        )

    def _read_reply(self, body: Mapping[str, Any], prefill: str) -> Reply:
        said = _read_assistant([{"type": "text", "text": prefill}, *_blocks(body["content"])])
        return Reply((said,), body, tokens(body, "input_tokens"), tokens(body, "output_tokens"))

    def credentials(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def write_request(self, model: str, messages: Sequence[Message], like: ChatRequest | None = None) -> Json:
        # The API refuses a turn with no text.
        turns = [turn for turn in plain_turns(messages) if turn["content"]]
        body: Json = {"model": model, "max_tokens": DEFAULT_MAX_TOKENS}
        body["messages"] = [turn for turn in turns if turn["role"] != "system"]
        if system := "\n\n".join(turn["content"] for turn in turns if turn["role"] == "system"):
            body["system"] = system
        return body | picked(like.body if like else {}, *SAMPLING)

    def with_instruction(self, request: ChatRequest, instruction: str) -> Json:
        return {**request.body, "system": extended(request.body.get("system"), instruction)}

    def replace(self, request: ChatRequest, reply: Reply, text: str, choices: Sequence[int]) -> Json | None:
        asked = request.body
        if (asked.get("tool_choice") or {}).get("type") in ("any", "tool"):
            return None
        # Prose cannot continue the start of a JSON value.
        if request.prefill.lstrip().startswith(("{", "[", "```")):
            return None
        message = picked(reply.body, "id", "model", "usage")
        message |= {"type": "message", "role": "assistant", "stop_sequence": None}
        # The SDK parses any text as the schema, even under a refusal.
        if asked.get("output_format") or (asked.get("output_config") or {}).get("format"):
            return message | {"content": [], "stop_reason": "refusal"}
        return message | {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}

    def write_stream(self, body: Json) -> bytes:
        usage = {"input_tokens": 0, "output_tokens": 0} | (body.get("usage") or {})
        started: Json = body | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 0}}
        events: list[Json] = [{"type": "message_start", "message": started}]
        for index, block in enumerate(body["content"]):
            delta = {"type": "text_delta", "text": block["text"]}
            events += [
                {"type": "content_block_start", "index": index, "content_block": block | {"text": ""}},
                {"type": "content_block_delta", "index": index, "delta": delta},
                {"type": "content_block_stop", "index": index},
            ]
        ending = {
            "type": "message_delta",
            "delta": picked(body, "stop_reason", "stop_sequence"),
            "usage": usage,
        }
        return b"".join(map(named_event, [*events, ending, {"type": "message_stop"}]))

    def write_error(self, status: int, code: str, message: str) -> Json:
        error = {"type": ERROR_TYPES.get(status, "api_error"), "message": message, "code": code}
        return {"type": "error", "error": error, "request_id": None}

    def write_stream_error(self, code: str, message: str) -> bytes:
        return named_event(self.write_error(502, code, message))

    def assembler(self) -> Assembler:
        return _Events()


def _blocks(content: Any) -> list[Json]:
    if content is None or isinstance(content, str):
        return [{"type": "text", "text": content or ""}]
    return list(content)


def _read_turn(raw: Mapping[str, Any]) -> Iterator[Message]:
    blocks = _blocks(raw.get("content"))
    if raw["role"] == "assistant":
        yield _read_assistant(blocks)
        return
    # Tool results come dressed as the user, but are no pushback.
    said = [block for block in blocks if block.get("type") != "tool_result"]
    for block in blocks:
        if block.get("type") == "tool_result":
            yield read_message({"role": "tool", "content": block.get("content")})
    if said:
        yield read_message({"role": raw["role"], "content": said})


def _read_assistant(blocks: Sequence[Json]) -> Message:
    # Citations split one sentence over several blocks, so nothing goes between them.
    text = "".join(block["text"] for block in blocks if block.get("type") == "text")
    calls = [
        ToolCall(str(block["name"]), _arguments(block.get("input")))
        for block in blocks
        if block.get("type") in ("tool_use", "mcp_tool_use")
    ]
    return Message("assistant", without_reasoning(text), tuple(calls))


def _arguments(given: Any) -> str:
    return given if isinstance(given, str) else json.dumps(given or {}, ensure_ascii=False)


class _Events(Assembler):
    def __init__(self) -> None:
        self._message: Json = {}
        self._blocks: dict[int, tuple[Json, list[str]]] = {}

    def add(self, data: bytes) -> None:
        if data.startswith(b"[DONE]"):
            return
        event = parse_json(data)
        kind = event.get("type")
        if kind == "content_block_delta":
            delta = event["delta"]
            self._blocks[event["index"]][1].append(delta.get("text") or delta.get("partial_json") or "")
        elif kind == "content_block_start":
            self._blocks[event["index"]] = (event["content_block"], [])
        elif kind == "message_start":
            self._message = event["message"]
        elif kind == "message_delta":
            counted = {name: count for name, count in (event.get("usage") or {}).items() if count is not None}
            self._message["usage"] = (self._message.get("usage") or {}) | counted
        elif kind in ("message_stop", "error"):
            self.ended = True
            self.failed = self.failed or kind == "error"

    def body(self) -> Json:
        content = []
        for block, pieces in self._blocks.values():
            if block["type"] == "text":
                content.append(block | {"text": (block.get("text") or "") + "".join(pieces)})
            else:
                content.append(block | {"input": "".join(pieces) or block.get("input")})
        return self._message | {"content": content}
