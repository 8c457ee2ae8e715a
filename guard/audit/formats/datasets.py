"""Research and training formats: ShareGPT, tau-bench and tau2-bench."""

from collections.abc import Iterator
from dataclasses import replace

from guard.audit.formats.base import Format, Json, Piece, Record, Said, dig, transcript
from guard.audit.formats.payloads import as_text, decoded, is_message, read_loose_message
from guard.conversation import Message, ToolCall

TURN_KEYS = ("conversations", "conversation", "turns", "dialogue", "transcript")


def _turns(data: Json) -> list[Json]:
    lists = (data[key] for key in TURN_KEYS if isinstance(data.get(key), list) and data[key])
    return next((turns for turns in lists if is_message(turns[0]) and "messages" not in turns[0]), [])


def _read_sharegpt(record: Record) -> Iterator[Piece]:
    stamp = record.stamp(dig(record.data, "timestamp", "created_at"), record.data.get("model"))
    said = (Said(_sharegpt_message(each, record), stamp) for each in _turns(record.data))
    name = dig(record.data, "id", "conversation_id")
    yield transcript(record.position if name is None else name, said)


def _sharegpt_message(raw: Json, record: Record) -> Message:
    if raw.get("from") != "function_call":
        return read_loose_message(raw, record.options)
    call = decoded(raw["value"])
    arguments = as_text(dig(call, "arguments") if isinstance(call, dict) else call)
    return Message("assistant", tool_calls=(ToolCall(str(dig(call, "name") or "function"), arguments),))


def _read_tau(record: Record) -> Iterator[Piece]:
    data, stamp = record.data, record.stamp()
    name = f"{data['task_id']}/{data.get('trial', 0)}" if "task_id" in data else record.position
    whole = transcript(name, (Said(read_loose_message(each, record.options), stamp) for each in data["traj"]))
    # Every run of the benchmark has the same task numbers.
    yield replace(whole, key=record.position.encode(errors="replace"))


def _read_tau2(record: Record) -> Iterator[Piece]:
    model = dig(record.envelope, "info.agent_info.llm")
    said = []
    for raw in record.data["messages"]:
        message = read_loose_message(raw, record.options)
        # The simulated user's own tool traffic is neither pushback nor anything that the bot saw.
        if raw.get("requestor") == "user" or (
            message.role == "user" and message.tool_calls and not message.text
        ):
            message = Message("system")
        said.append(Said(message, record.stamp(raw.get("timestamp") or record.data.get("timestamp"), model)))
    yield transcript(record.data.get("id", record.position), said)


SHAREGPT = Format("sharegpt", lambda data: bool(_turns(data)), _read_sharegpt)
TAU = Format("tau-bench", lambda data: "traj" in data, _read_tau)
TAU2 = Format("tau2", lambda data: {"task_id", "messages"} <= data.keys() and "id" in data, _read_tau2)
