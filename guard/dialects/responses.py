"""OpenAI Responses."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from guard.conversation import Message, ToolCall, read_message
from guard.dialects.base import (
    Assembler,
    ChatRequest,
    Dialect,
    Json,
    Reply,
    WireError,
    extended,
    parse_json,
    picked,
    plain_turns,
    tokens,
)
from guard.dialects.chat import forces_tool, wants_json
from guard.dialects.sse import named_event

SAMPLING = ("temperature", "top_p", "max_output_tokens", "reasoning")
CLIENT_TOOLS = ("function", "custom", "computer", "computer_use_preview", "local_shell", "apply_patch")
CLIENT_CALLS = ("function_call", "custom_tool_call", "computer_call", "local_shell_call", "shell_call")


class Responses(Dialect):
    name = "responses"
    path = "/v1/responses"

    def _read_request(self, body: Mapping[str, Any]) -> ChatRequest:
        if not body.keys() & {"input", "previous_response_id", "conversation", "prompt"}:
            raise KeyError
        given = body.get("input") or []
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        previous = body.get("previous_response_id") or ""
        # A reference stands for a stored reply, so it chains just as previous_response_id does.
        if references := [index for index, item in enumerate(items) if _refers_to_reply(item)]:
            previous, items = items[references[-1]]["id"], items[references[-1] + 1 :]
        conversation = body.get("conversation") or ""
        instructions = body.get("instructions")
        system = (Message("system", instructions),) if instructions and isinstance(instructions, str) else ()
        runs_tools = any(tool.get("type") not in CLIENT_TOOLS for tool in body.get("tools") or ())
        return ChatRequest(
            system + _read_items(items),
            body,
            previous=str(previous),
            conversation=str(conversation["id"] if isinstance(conversation, dict) else conversation),
            chainable=body.get("store") is not False,
            # A stored prompt may bring tools that the request does not show.
            repeatable=not (previous or conversation or runs_tools or body.get("prompt")),
            background=bool(body.get("background")),
        )

    def _read_reply(self, body: Mapping[str, Any], prefill: str) -> Reply:
        if body.get("status") in ("failed", "cancelled", "queued", "in_progress"):
            raise WireError("the response is not finished")
        output = body["output"]
        said = _merged([each for each in _read_items(output) if each.role == "assistant"])
        item = str(output[-1].get("id") or "") if output else ""
        return Reply((said,), body, tokens(body, "input_tokens"), tokens(body, "output_tokens"), item)

    def write_request(self, model: str, messages: Sequence[Message], like: ChatRequest | None = None) -> Json:
        options = picked(like.body if like else {}, *SAMPLING)
        return {"model": model, "input": plain_turns(messages), "store": False, **options}

    def with_instruction(self, request: ChatRequest, instruction: str) -> Json:
        # Unlike an input item, instructions do not carry over to a chained call.
        return {**request.body, "instructions": extended(request.body.get("instructions"), instruction)}

    def replace(self, request: ChatRequest, reply: Reply, text: str, choices: Sequence[int]) -> Json | None:
        if forces_tool(request.body.get("tool_choice")):
            return None
        part: Json = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
        if wants_json((request.body.get("text") or {}).get("format")):
            part = {"type": "refusal", "refusal": text}
        # Not the withheld item's id: sent back as input, that would bring the withheld text with it.
        item = {"id": f"msg_guard_{reply.id[-24:]}", "type": "message", "role": "assistant"}
        kept = {name: value for name, value in reply.body.items() if name != "output_text"}
        output = [item | {"status": "completed", "content": [part]}]
        return kept | {"status": "completed", "incomplete_details": None, "output": output}

    def write_stream(self, body: Json) -> bytes:
        item = body["output"][0]
        part = item["content"][0]
        kind, field = part["type"], "refusal" if part["type"] == "refusal" else "text"
        started: Json = body | {"status": "in_progress", "output": [], "usage": None}
        at = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        steps: list[tuple[str, Json]] = [
            ("created", {"response": started}),
            ("in_progress", {"response": started}),
            (
                "output_item.added",
                {"output_index": 0, "item": item | {"status": "in_progress", "content": []}},
            ),
            ("content_part.added", at | {"part": part | {field: ""}}),
            (f"{kind}.delta", at | {"delta": part[field], "logprobs": []}),
            (f"{kind}.done", at | {field: part[field], "logprobs": []}),
            ("content_part.done", at | {"part": part}),
            ("output_item.done", {"output_index": 0, "item": item}),
            ("completed", {"response": body}),
        ]
        return b"".join(
            named_event({"type": f"response.{name}", "sequence_number": number, **fields})
            for number, (name, fields) in enumerate(steps)
        )

    def write_stream_error(self, code: str, message: str) -> bytes:
        # The API puts code and message at the top, but the SDK raises only on an `error` key.
        event = {"type": "error", "code": code, "message": message, "param": None}
        return named_event(event | self.write_error(502, code, message))

    def assembler(self) -> Assembler:
        return _Events()


def _refers_to_reply(item: Mapping[str, Any]) -> bool:
    reference = item.get("type") == "item_reference" or item.keys() == {"id"}
    return reference and not item["id"].startswith("rs_")


def _read_items(items: Iterable[Mapping[str, Any]]) -> tuple[Message, ...]:
    """Items as messages. One reply is several items, so assistant items in a row become one message."""
    messages: list[Message] = []
    read = (message for item in items for message in _read_item(item))
    for role, run in groupby(read, key=lambda message: message.role):
        alike = list(run)
        messages += [_merged(alike)] if role == "assistant" else alike
    return tuple(messages)


def _read_item(item: Mapping[str, Any]) -> Iterator[Message]:
    kind = item.get("type") or "message"
    if kind == "message" and "role" in item:
        yield read_message(item)
    elif kind in CLIENT_CALLS or kind in ("mcp_call", "mcp_approval_request"):
        arguments = item.get("arguments") or item.get("input") or item.get("action") or ""
        call = ToolCall(str(item.get("name") or kind), _as_text(arguments))
        yield Message("assistant", tool_calls=(call,))
    elif kind.endswith("_call_output"):
        output = item.get("output") or ""
        parts = isinstance(output, list) and all(isinstance(part, dict) and "type" in part for part in output)
        yield read_message({"role": "tool", "content": output if parts else _as_text(output)})


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _merged(run: Sequence[Message]) -> Message:
    text = "\n".join(each.text for each in run if each.text)
    return Message("assistant", text, tuple(call for each in run for call in each.tool_calls))


class _Events(Assembler):
    def __init__(self) -> None:
        self._response: Json = {}
        self._items: list[Json] = []
        self._deltas: list[str] = []

    def add(self, data: bytes) -> None:
        if data.startswith(b"[DONE]"):
            return
        event = parse_json(data)
        kind = event.get("type")
        if kind == "response.output_text.delta":
            self._deltas.append(event["delta"])
        elif kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in ("response.completed", "response.incomplete"):
            self.ended, self._response = True, event["response"]
        elif kind in ("response.failed", "error") or event.get("error"):
            self.ended = self.failed = True

    def body(self) -> Json:
        # Some servers leave the output out of the last event; the client has seen the text all the same.
        streamed = [{"role": "assistant", "content": "".join(self._deltas)}]
        return self._response | {"output": self._response.get("output") or self._items or streamed}
