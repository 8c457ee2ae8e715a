"""Replies as the three APIs write them."""

import json
import uuid
from dataclasses import dataclass, field

INPUT_TOKENS, OUTPUT_TOKENS = 17, 42


@dataclass
class Say:
    text: str = ""
    # (name, arguments) pairs.
    calls: list = field(default_factory=list)
    thinking: str = ""
    # The texts of further choices, for Chat Completions with n > 1.
    others: list = field(default_factory=list)
    # Characters in each delta of a stream.
    step: int = 5
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def pieces(self, text):
        return [text[at : at + self.step] for at in range(0, len(text), self.step)]


def body(api, say, model="mock"):
    return {"chat": _completion, "responses": _response, "anthropic": _message}[api](say, model)


def events(api, say, model="mock"):
    """A stream, one event to a chunk."""
    if api == "chat":
        return [*map(event, _chunks(say, model)), b"data: [DONE]\n\n"]
    made = _response_events(say, model) if api == "responses" else _message_events(say, model)
    return [event(each, named=True) for each in made]


def event(data, named=False):
    name = f"event: {data['type']}\n" if named else ""
    return f"{name}data: {json.dumps(data, ensure_ascii=False)}\n\n".encode()


def _completion(say, model):
    first = {"role": "assistant", "content": say.text or None}
    if say.thinking:
        first["reasoning_content"] = say.thinking
    if say.calls:
        first["tool_calls"] = [
            {
                "id": f"call_{n}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(given)},
            }
            for n, (name, given) in enumerate(say.calls)
        ]
    messages = [first, *({"role": "assistant", "content": text} for text in say.others)]
    choices = [
        {"index": n, "message": each, "finish_reason": "tool_calls" if "tool_calls" in each else "stop"}
        for n, each in enumerate(messages)
    ]
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    return {
        "id": say.id,
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": choices,
        "usage": usage,
    }


def _chunks(say, model):
    whole = _completion(say, model)
    envelope = {"id": say.id, "object": "chat.completion.chunk", "created": 1, "model": model}
    for choice in whole["choices"]:
        message = choice["message"]
        deltas = [{"role": "assistant"}]
        for name in ("reasoning_content", "content"):
            deltas += [{name: piece} for piece in say.pieces(message.get(name) or "")]
        for n, call in enumerate(message.get("tool_calls", ())):
            deltas.append(
                {"tool_calls": [{**call, "index": n, "function": call["function"] | {"arguments": ""}}]}
            )
            for piece in say.pieces(call["function"]["arguments"]):
                deltas.append({"tool_calls": [{"index": n, "function": {"arguments": piece}}]})
        for delta in [*deltas, {}]:
            ending = None if delta else choice["finish_reason"]
            yield envelope | {
                "choices": [{"index": choice["index"], "delta": delta, "finish_reason": ending}]
            }
    yield envelope | {"choices": [], "usage": whole["usage"]}


def _response(say, model):
    output = []
    if say.thinking:
        output.append(
            {
                "type": "reasoning",
                "id": f"rs_{say.id}",
                "summary": [{"type": "summary_text", "text": say.thinking}],
            }
        )
    if say.text:
        content = [{"type": "output_text", "text": say.text, "annotations": []}]
        output.append(
            {
                "type": "message",
                "id": f"msg_{say.id}",
                "role": "assistant",
                "status": "completed",
                "content": content,
            }
        )
    for n, (name, given) in enumerate(say.calls):
        output.append(
            {
                "type": "function_call",
                "id": f"fc_{n}{say.id}",
                "call_id": f"call_{n}",
                "name": name,
                "arguments": json.dumps(given),
            }
        )
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    return {
        "id": say.id,
        "object": "response",
        "created_at": 1,
        "model": model,
        "status": "completed",
        "output": output,
        "usage": usage,
    }


def _response_events(say, model):
    whole = _response(say, model)
    steps = [("created", {"response": whole | {"status": "in_progress", "output": [], "usage": None}})]
    for n, item in enumerate(whole["output"]):
        emptied = item | ({"content": []} if item["type"] == "message" else {})
        steps.append(("output_item.added", {"output_index": n, "item": emptied}))
        if item["type"] == "message":
            at, part = {"item_id": item["id"], "output_index": n, "content_index": 0}, item["content"][0]
            steps.append(("content_part.added", at | {"part": part | {"text": ""}}))
            steps += [
                ("output_text.delta", at | {"delta": piece, "logprobs": []}) for piece in say.pieces(say.text)
            ]
            steps.append(("output_text.done", at | {"text": say.text, "logprobs": []}))
            steps.append(("content_part.done", at | {"part": part}))
        steps.append(("output_item.done", {"output_index": n, "item": item}))
    steps.append(("completed", {"response": whole}))
    return [
        {"type": f"response.{name}", "sequence_number": n, **more} for n, (name, more) in enumerate(steps)
    ]


def _message(say, model):
    content = [{"type": "thinking", "thinking": say.thinking, "signature": "signed"}] if say.thinking else []
    content += [{"type": "text", "text": say.text}] if say.text else []
    content += [
        {"type": "tool_use", "id": f"call_{n}", "name": name, "input": given}
        for n, (name, given) in enumerate(say.calls)
    ]
    ending = {"stop_reason": "tool_use" if say.calls else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    return {
        "id": say.id,
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "usage": usage,
        **ending,
    }


def _message_events(say, model):
    whole = _message(say, model)
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 1}
    yield {"type": "message_start", "message": whole | {"content": [], "stop_reason": None, "usage": usage}}
    yield {"type": "ping"}
    for n, block in enumerate(whole["content"]):
        kind = block["type"]
        if kind == "tool_use":
            emptied, text = {"input": {}}, json.dumps(block["input"])
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in say.pieces(text)]
        else:
            emptied = {kind: ""}
            deltas = [{"type": f"{kind}_delta", kind: piece} for piece in say.pieces(block[kind])]
        yield {"type": "content_block_start", "index": n, "content_block": block | emptied}
        yield from ({"type": "content_block_delta", "index": n, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": n}
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield {"type": "message_stop"}
