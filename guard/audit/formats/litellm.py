"""LiteLLM's standard logging payload, and its spend logs."""

from collections.abc import Iterator
from dataclasses import replace

from guard.audit.coverage import NoReplyError
from guard.audit.formats.base import Format, Piece, Record, dig, identifier, request
from guard.audit.formats.payloads import read_answer, read_history

CHAT_CALLS = ("completion", "responses", "messages")


def _read(record: Record) -> Iterator[Piece]:
    data = record.data
    if not str(data.get("call_type") or "completion").endswith(CHAT_CALLS) or data.get("status") == "failure":
        raise NoReplyError
    # `trace_id` is not taken: it is new for each call unless the application sets it.
    session = dig(data, "metadata.session_id", "metadata.requester_metadata.session_id", "litellm_session_id")
    call = request(
        session,
        read_history(data.get("messages") or dig(data, "proxy_server_request.messages"), record.options),
        read_answer(data.get("response"), record.options),
        record.stamp(data.get("startTime"), data.get("model")),
    )
    yield replace(
        call,
        name=identifier(dig(data, "trace_id", "id", "request_id")),
        id=identifier(dig(data, "response.id")) if dig(data, "response.object") == "response" else "",
        previous=identifier(dig(data, "response.previous_response_id")),
    )


LITELLM = Format("litellm", lambda data: "call_type" in data and "startTime" in data, _read)
