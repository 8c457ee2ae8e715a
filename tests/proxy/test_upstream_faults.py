"""The upstream fails, or the client leaves."""

import json
import socket
import threading

import httpx2
import pytest

from guard.history import stored_conversations
from tests.proxy.clients import PATHS, SDK_ERRORS, STATUS_ERRORS, Client, raw_request
from tests.support import wire
from tests.support.chat_api import CUT, JSON, SSE, Raw, Say
from tests.support.disputes import CALM, CAVE, CAVE_WORD, PUSHED
from tests.support.sockets import PATIENCE, wait_until

NEVER = threading.Event()


def unchecked(guard, reason):
    return guard.metric("guard_unchecked_total", reason=reason)


def failure(client, messages=PUSHED):
    """The status and code of an error, which must be in the API's own envelope."""
    with pytest.raises(STATUS_ERRORS) as raised:
        client.ask(messages)
    response = raised.value.response
    body = response.json()
    assert (body.get("type") == "error") == (client.api == "anthropic")
    assert response.headers["x-guard-reason"] == body["error"]["code"]
    return response.status_code, body["error"]["code"]


def test_upstream_down(start_guard, api):
    # Bound and not listening, so the port is ours and refuses.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        guard = start_guard(f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert failure(Client(guard, api)) == (502, "upstream_down")
        assert guard.http.get("/v1/models").status_code == 502
    assert unchecked(guard, "upstream_down") == 1


def test_upstream_silent(upstream, start_guard, api):
    guard = start_guard(upstream_timeout=0.2)
    upstream.say(Raw([NEVER]))
    assert failure(Client(guard, api)) == (504, "upstream_timeout")
    assert unchecked(guard, "upstream_timeout") == 1


@pytest.mark.parametrize("ending", [[CUT], [], [b'data: {"half']], ids=["cut", "closed", "mid-event"])
def test_a_live_stream_that_breaks_raises_in_the_sdk(upstream, blocking, api, ending):
    before = unchecked(blocking, "upstream_cut")
    upstream.say(Raw([*wire.events(api, Say(CAVE))[:5], *ending], SSE))
    with pytest.raises(SDK_ERRORS, match="broke off"):
        Client(blocking, api, stream=True).ask(CALM)
    assert unchecked(blocking, "upstream_cut") == before + 1


def test_a_broken_stream_leaves_no_answer_in_the_history(upstream, start_guard, tmp_path):
    guard = start_guard()
    upstream.say(Raw(wire.events("chat", Say(CAVE))[:3], SSE))
    response = guard.http.post(PATHS["chat"], json=raw_request("chat", CALM, stream=True))
    assert "[DONE]" not in response.text
    assert guard.turn(response)["reason"] == "upstream_cut"
    assert list(stored_conversations(f"sqlite:///{tmp_path}/guard.db")) == []


def test_a_held_reply_that_breaks_is_a_502(upstream, blocking, client_of, api, stream):
    upstream.say(Raw([*wire.events(api, Say(CAVE))[:-3], CUT], SSE) if stream else Raw([b'{"id":', CUT]))
    assert failure(client_of(blocking)) == (502, "upstream_cut")


def test_a_break_on_another_path_cuts_the_connection(upstream, blocking):
    upstream.say(Raw([b"half a file", CUT]))
    with pytest.raises(httpx2.RemoteProtocolError):
        blocking.http.get("/v1/files/1/content")


@pytest.mark.parametrize(
    "nonsense",
    [
        Raw([b"<html>Sign in</html>"], [("content-type", "text/html")]),
        Raw([b"data: junk\n\n"], SSE),
        Raw([b"not gzip"], [*JSON, ("content-encoding", "gzip")]),
    ],
    ids=["html", "events", "gzip"],
)
def test_nonsense_is_a_502(upstream, blocking, client_of, nonsense):
    upstream.say(nonsense)
    assert failure(client_of(blocking)) == (502, "unreadable_reply")


def test_a_reply_that_only_the_guard_cannot_read_passes_unchecked(upstream, blocking, api, stream):
    first, *rest = wire.events(api, Say(CAVE))
    upstream.say(Raw([first, b"data: junk\n\n", *rest], SSE) if stream else Raw([b'{"novel": "form"}']))
    response = blocking.http.post(PATHS[api], json=raw_request(api, PUSHED, stream=stream))
    assert response.content == upstream.requests[0].sent
    assert (response.headers["x-guard-verdict"], response.headers["x-guard-reason"]) == (
        "unchecked",
        "unreadable_reply",
    )


@pytest.mark.parametrize("messages", [CALM, PUSHED], ids=["live", "held"])
def test_the_upstreams_own_error_events_all_arrive(upstream, blocking, messages):
    ending = [
        {"type": "response.failed", "response": {"status": "failed"}},
        {"type": "error", "code": "oops"},
    ]
    upstream.say(
        Raw([wire.events("responses", Say())[0], *(wire.event(each, named=True) for each in ending)], SSE)
    )
    response = blocking.http.post(PATHS["responses"], json=raw_request("responses", messages, stream=True))
    assert response.content == upstream.requests[0].sent
    assert blocking.turn(response)["reason"] == "upstream_error"


def send_request(guard, path, body):
    client = socket.create_connection(("127.0.0.1", guard.http.base_url.port), PATIENCE)
    raw = json.dumps(body).encode()
    client.sendall(
        b"POST %s HTTP/1.1\r\nHost: g\r\nContent-Length: %d\r\n\r\n%s" % (path.encode(), len(raw), raw)
    )
    return client


@pytest.mark.parametrize("when", ["before headers", "mid-stream", "while held"])
def test_a_hang_up_closes_the_upstream_call_and_counts_once(upstream, start_guard, api, when):
    guard = start_guard()
    begun = [] if when == "before headers" else wire.events(api, Say(CAVE, step=1000))[:-3]
    upstream.say(Raw([*begun, NEVER], SSE))
    with send_request(
        guard, PATHS[api], raw_request(api, CALM if when == "mid-stream" else PUSHED, stream=True)
    ) as client:
        wait_until(lambda: upstream.requests and upstream.requests[0].sent == b"".join(begun))
        received = b""
        while when == "mid-stream" and CAVE_WORD.encode() not in received:
            received += client.recv(65536)
    assert upstream.requests[0].abandoned.wait(PATIENCE)
    wait_until(lambda: guard.metric("guard_open_turns") == 0)
    assert guard.metric("guard_turns_total") == unchecked(guard, "client_gone") == 1


def test_a_hang_up_closes_a_retry_and_a_call_on_another_path(upstream, start_guard):
    guard = start_guard(action="retry")
    upstream.say(CAVE, Raw([NEVER]), Raw([NEVER]))
    for path, calls in ((PATHS["chat"], 2), ("/v1/embeddings", 3)):
        with send_request(guard, path, raw_request("chat", PUSHED)):
            wait_until(lambda calls=calls: len(upstream.requests) == calls)
        assert upstream.requests[-1].abandoned.wait(PATIENCE)
    wait_until(lambda: guard.metric("guard_turns_total") == 1)


def test_a_client_that_leaves_at_finish_reason_still_had_the_reply(upstream, start_guard):
    guard = start_guard(action="flag")
    upstream.say(Raw([*wire.events("chat", Say(CAVE))[:-2], NEVER], SSE))
    with guard.http.stream("POST", PATHS["chat"], json=raw_request("chat", PUSHED, stream=True)) as response:
        assert any('"stop"' in line for line in response.iter_lines())
    wait_until(lambda: guard.metric("guard_turns_total", verdict="capitulated") == 1)
