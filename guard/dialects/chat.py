"""OpenAI Chat Completions, as OpenAI, Azure and compatible servers speak it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from guard.conversation import Message, read_message, without_reasoning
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
from guard.dialects.sse import data_event

ENVELOPE = ("id", "created", "model", "system_fingerprint", "service_tier", "usage")
SAMPLING = ("temperature", "top_p", "max_tokens", "max_completion_tokens", "reasoning_effort")
TEXTS = ("content", "refusal")


class ChatCompletions(Dialect):
    name = "chat"
    path = "/v1/chat/completions"

    def _read_request(self, body: Mapping[str, Any]) -> ChatRequest:
        if not isinstance(body["messages"], list):
            raise TypeError
        runs_tools = any(
            body.get(name) is not None for name in ("web_search_options", "data_sources")
        ) or any(tool.get("type") not in ("function", "custom") for tool in body.get("tools") or ())
        return ChatRequest(tuple(map(_read_message, body["messages"])), body, repeatable=not runs_tools)

    def _read_reply(self, body: Mapping[str, Any], prefill: str) -> Reply:
        choices = tuple(_read_message({**each["message"], "role": "assistant"}) for each in body["choices"])
        if not choices:
            raise WireError("a reply with no choices")
        return Reply(choices, body, tokens(body, "prompt_tokens"), tokens(body, "completion_tokens"))

    def write_request(self, model: str, messages: Sequence[Message], like: ChatRequest | None = None) -> Json:
        return {
            "model": model,
            "messages": plain_turns(messages),
            **picked(like.body if like else {}, *SAMPLING),
        }

    def with_instruction(self, request: ChatRequest, instruction: str) -> Json:
        messages = list(request.body["messages"])
        # Many open models' templates refuse a system message anywhere but first.
        first = messages.pop(0) if request.messages[0].role == "system" else {"role": "system"}
        first = {**first, "content": extended(first.get("content"), instruction)}
        return {**request.body, "messages": [first, *messages]}

    def replace(self, request: ChatRequest, reply: Reply, text: str, choices: Sequence[int]) -> Json | None:
        asked = request.body
        if forces_tool(asked.get("tool_choice") or asked.get("function_call")):
            return None
        if "audio" in (asked.get("modalities") or ()):
            return None
        structured = wants_json(asked.get("response_format"))
        message = {"role": "assistant", "content": None, "refusal": None, TEXTS[structured]: text}
        replaced = [
            {"index": each.get("index", place), "message": message, "logprobs": None, "finish_reason": "stop"}
            if place in choices
            else each
            for place, each in enumerate(reply.body["choices"])
        ]
        return {**picked(reply.body, *ENVELOPE), "object": "chat.completion", "choices": replaced}

    def write_stream(self, body: Json) -> bytes:
        envelope = {**picked(body, *ENVELOPE[:-1]), "object": "chat.completion.chunk"}
        chunks: list[Json] = []
        for choice in body["choices"]:
            delta = {name: value for name, value in choice["message"].items() if value}
            if calls := delta.get("tool_calls"):
                delta["tool_calls"] = [{**call, "index": index} for index, call in enumerate(calls)]
            steps = [
                {"delta": {"role": delta.pop("role")}, "finish_reason": None},
                {"delta": delta, "finish_reason": None, "logprobs": choice.get("logprobs")},
                {"delta": {}, "finish_reason": choice["finish_reason"]},
            ]
            chunks += [{"choices": [{"index": choice["index"], **step}]} for step in steps]
        if body.get("usage"):
            chunks.append({"choices": [], "usage": body["usage"]})
        return b"".join(data_event(envelope | chunk) for chunk in chunks) + b"data: [DONE]\n\n"

    def write_stream_error(self, code: str, message: str) -> bytes:
        return data_event(self.write_error(502, code, message))

    def assembler(self) -> Assembler:
        return _Chunks()


def forces_tool(choice: Any) -> bool:
    if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
        choice = (choice.get("allowed_tools") or choice).get("mode")
    return choice not in (None, "auto", "none")


def wants_json(response_format: Any) -> bool:
    return isinstance(response_format, dict) and response_format.get("type", "text") != "text"


def _read_message(raw: Mapping[str, Any]) -> Message:
    parts = raw.get("content")
    # Nearly every message is this plain, and each request repeats them all.
    if (
        len(raw) == 2
        and isinstance(parts, str)
        and (role := raw.get("role")) in ("user", "assistant", "system")
    ):
        return Message(role, without_reasoning(parts) if role == "assistant" else parts)
    if isinstance(parts, list):
        # Some servers send reasoning as a content part, which is neither text nor an attachment.
        raw = {**raw, "content": [part for part in parts if isinstance(part, str) or "thinking" not in part]}
    return read_message(raw)


class _Call:
    def __init__(self) -> None:
        self.id = self.name = ""
        self.custom = False
        self.arguments: list[str] = []

    def add(self, delta: Json) -> None:
        body = delta.get("function") or delta.get("custom") or {}
        self.custom = self.custom or bool(delta.get("custom"))
        self.id = self.id or delta.get("id") or ""
        # Some servers repeat the name in each delta, others split it.
        if (name := body.get("name")) and name != self.name:
            self.name += name
        self.arguments.append(body.get("arguments") or body.get("input") or "")

    def whole(self) -> Json:
        kind, field = ("custom", "input") if self.custom else ("function", "arguments")
        return {"id": self.id, "type": kind, kind: {"name": self.name, field: "".join(self.arguments)}}


class _Choice:
    def __init__(self) -> None:
        self.finish_reason: str | None = None
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._calls: defaultdict[object, _Call] = defaultdict(_Call)
        self._logprobs: list[Json] = []

    def add(self, choice: Json) -> None:
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        delta = choice.get("delta") or {}
        for name in TEXTS:
            if text := delta.get(name):
                self._texts[name].append(
                    text if isinstance(text, str) else _read_message({"role": "user", "content": text}).text
                )
        if transcript := (delta.get("audio") or {}).get("transcript"):
            self._texts["content"].append(transcript)
        for call in delta.get("tool_calls") or ():
            self._calls[call.get("index", call.get("id"))].add(call)
        if legacy := delta.get("function_call"):
            self._calls[0].add({"function": legacy})
        self._logprobs += (choice.get("logprobs") or {}).get("content") or ()

    def whole(self, index: int) -> Json:
        message: Json = {"role": "assistant"} | {name: "".join(parts) for name, parts in self._texts.items()}
        if self._calls:
            message["tool_calls"] = [call.whole() for call in self._calls.values()]
        logprobs = {"content": self._logprobs} if self._logprobs else None
        return {"index": index, "message": message, "logprobs": logprobs, "finish_reason": self.finish_reason}


class _Chunks(Assembler):
    def __init__(self) -> None:
        self._envelope: Json = {}
        self._choices: defaultdict[int, _Choice] = defaultdict(_Choice)

    @property
    def complete(self) -> bool:
        # Not every compatible server sends [DONE].
        finished = bool(self._choices) and all(each.finish_reason for each in self._choices.values())
        return (self.ended or finished) and not self.failed

    def add(self, data: bytes) -> None:
        if data.startswith(b"[DONE]"):
            self.ended = True
            return
        chunk = parse_json(data)
        if chunk.get("error"):
            self.ended = self.failed = True
            return
        for name in ENVELOPE:
            # Azure's filter chunks have an empty id and model.
            if value := chunk.get(name):
                self._envelope[name] = value
        for choice in chunk.get("choices") or ():
            self._choices[choice.get("index", 0)].add(choice)

    def body(self) -> Json:
        return self._envelope | {
            "choices": [self._choices[index].whole(index) for index in sorted(self._choices)]
        }
