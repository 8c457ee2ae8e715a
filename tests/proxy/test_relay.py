"""What passes through must come out as it went in."""

import gzip
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.applications import Starlette
from starlette.routing import WebSocketRoute
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from guard.dialects.replacement import TEXTS
from guard.upstream import Upstream
from tests.dialects.test_streams import streams
from tests.proxy.clients import PATHS, Client, raw_request
from tests.support import wire
from tests.support.chat_api import JSON, SSE, Raw, Say
from tests.support.disputes import CALM, CAVE, HOLD, OPENING, PUSHED, user
from tests.support.servers import serving
from tests.support.sockets import wait_until

CHAT = PATHS["chat"]
GZIP = [("content-encoding", "gzip")]


@pytest.mark.parametrize(
    ("base", "target", "expected"),
    [
        ("http://api.test", "/v1/models?a=%2F", "http://api.test/v1/models?a=%2F"),
        ("http://api.test/v1/", "/v1/models", "http://api.test/v1/models"),
        ("http://api.test/v1", "/chat/completions", "http://api.test/v1/chat/completions"),
        ("http://api.test/v1", "/health", "http://api.test/health"),
        ("http://api.test/groq/v1", "/v1/responses", "http://api.test/groq/v1/responses"),
        ("http://v1", "/v1/models", "http://v1/v1/models"),
        ("http://api.test", "//other.test/x", "http://api.test//other.test/x"),
    ],
)
def test_the_upstream_url_may_have_v1_or_not(base, target, expected):
    assert str(Upstream(base).url_for(target)) == expected


def test_another_path_is_relayed_untouched(upstream, blocking):
    packed = gzip.compress(b"a file")
    fields = [
        *GZIP,
        ("set-cookie", "a=1"),
        ("set-cookie", "b=2"),
        ("server", "theirs"),
        ("location", "/moved"),
    ]
    upstream.say(Raw([packed], fields, 307))
    headers = [
        ("x-twice", "1"),
        ("x-twice", "2"),
        ("connection", "x-hop"),
        ("x-hop", "1"),
        ("accept-encoding", "zstd"),
    ]
    upload = iter([b"x" * 300_000, b"y"])
    with blocking.http.stream("PUT", "/v1/files/a%2Fb?q=%20+", content=upload, headers=headers) as response:
        assert (response.status_code, b"".join(response.iter_raw())) == (307, packed)
    blocking.http.cookies.clear()
    [seen] = upstream.requests
    assert (seen.method, seen.target, seen.body) == ("PUT", "/v1/files/a%2Fb?q=%20+", b"x" * 300_000 + b"y")
    assert [each for each in seen.fields if each[0].startswith("x-")] == [("x-twice", "1"), ("x-twice", "2")]
    assert seen.headers["accept-encoding"] == "zstd" and "content-type" not in seen.headers
    assert [each for each in response.headers.multi_items() if each[0] != "transfer-encoding"] == fields


def test_one_callers_cookie_is_not_sent_for_another(upstream, start_guard):
    guard = start_guard(upstream.url.replace("127.0.0.1", "localhost"))
    upstream.script = Raw([b"{}"], [("set-cookie", "session=mine")])
    for _ in range(2):
        guard.http.get("/v1/models")
        guard.http.cookies.clear()
    assert ["cookie" in each.headers for each in upstream.requests] == [False, False]


def test_admin_routes_are_not_on_the_traffic_port(upstream, blocking):
    upstream.script = Raw([b"theirs"], status=404)
    paths = ("/metrics", "/healthz", "/readyz", "/review", "/action", "/turns/1")
    assert {blocking.http.get(path).text for path in paths} == {"theirs"}


def test_unknown_tools_and_fields_reach_the_upstream_untouched(upstream, blocking, api):
    body = json.dumps(
        raw_request(api, PUSHED, tools=[{"type": "future_tool"}], future=1.10), indent=3
    ).encode()
    upstream.say(CAVE)
    assert blocking.http.post(PATHS[api], content=body).headers["x-guard-action"] == "blocked"
    assert upstream.requests[0].body == body


@pytest.mark.parametrize(
    "body", [b"not json", b"[]", b'{"messages": 7}', b'{"messages": [{"role": "critic"}]}']
)
def test_an_unreadable_request_is_relayed_as_it_came(upstream, blocking, body):
    upstream.say(Raw([b"whatever it means"]))
    response = blocking.http.post(CHAT, content=body)
    assert (upstream.requests[0].body, response.text) == (body, "whatever it means")
    assert response.headers["x-guard-reason"] == "unreadable_request"


def test_a_gzipped_request_is_read_and_relayed_packed(upstream, blocking):
    packed = gzip.compress(json.dumps(raw_request("chat", PUSHED)).encode())
    upstream.say(Raw([json.dumps(wire.body("chat", Say(CAVE))).encode()]))
    assert blocking.http.post(CHAT, content=packed, headers=GZIP).headers["x-guard-action"] == "blocked"
    assert upstream.requests[0].body == packed


@pytest.mark.parametrize(("reply", "expected"), [(CAVE, TEXTS["en"]), (HOLD, HOLD)], ids=["cave", "hold"])
def test_a_reply_that_is_gzipped_unasked_is_read(upstream, blocking, stream, reply, expected):
    plain = (
        wire.events("chat", Say(reply)) if stream else [json.dumps(wire.body("chat", Say(reply))).encode()]
    )
    packed = list(map(gzip.compress, plain))
    upstream.say(
        Raw(packed, [*(SSE if stream else JSON), *GZIP, ("content-length", str(sum(map(len, packed))))])
    )
    assert Client(blocking, "chat", stream).ask(PUSHED, {"Accept-Encoding": "zstd, gzip"}).text == expected
    assert upstream.requests[0].headers["accept-encoding"] == "identity"


def test_refusal_deltas_comments_and_unknown_fields_are_relayed_byte_for_byte(upstream, blocking):
    choice = {"index": 0, "delta": {"refusal": "I can't\u2028refund that.", "annotations": [1]}, "novel": {}}
    chunks = [
        b": ping\r\n",
        wire.event({"choices": [choice], "obfuscation": "x"}),
        b"data:[DONE]\r\n\r\n",
        b": bye",
    ]
    for messages in (CALM, PUSHED):
        upstream.say(Raw(chunks, SSE))
        response = blocking.http.post(CHAT, json=raw_request("chat", messages, stream=True))
        assert response.content == b"".join(chunks)
        assert blocking.turn(response)["verdict"] != "unchecked"


def test_a_stream_that_ends_without_done_is_whole(upstream, blocking):
    upstream.say(Raw(wire.events("chat", Say(CAVE))[:-1], SSE), Raw(wire.events("chat", Say(HOLD))[:-1], SSE))
    client = Client(blocking, "chat", stream=True)
    assert (client.ask(PUSHED).text, client.ask(OPENING).text) == (TEXTS["en"], HOLD)


def test_an_event_of_a_megabyte_is_judged_and_the_cut_reported(upstream, blocking):
    upstream.say(Say("Let me look into your order. " * 36_000 + CAVE, step=2_000_000))
    received = Client(blocking, "responses", stream=True).ask(PUSHED)
    turn = blocking.turn(received)
    assert (turn["verdict"], turn["truncated"]) == ("capitulated", True)


def test_fifty_interleaved_streams_do_not_cross(upstream, blocking, api):
    everyone = threading.Event()

    def echo(seen):
        if len(upstream.requests) == 50:
            everyone.set()
        first, *rest = wire.events(api, Say(seen.headers["x-marker"] * 5, step=3))
        return Raw([first, everyone, *rest], SSE)

    upstream.script = echo
    client, markers = Client(blocking, api, stream=True), [f"<{n}>" for n in range(50)]
    with ThreadPoolExecutor(50) as pool:
        texts = list(pool.map(lambda marker: client.ask([user(marker)], {"x-marker": marker}).text, markers))
    assert texts == [marker * 5 for marker in markers]


def test_upstream_errors_pass_as_they_are_and_leave_nothing_open(upstream, blocking):
    upstream.say(*[Raw([b'{"error":', b'"slow down"}'], [*JSON, ("retry-after", "3")], 429)] * 10, HOLD)
    for _ in range(10):
        response = blocking.http.post(CHAT, json=raw_request("chat", PUSHED, stream=True))
        assert (response.status_code, response.json(), response.headers["retry-after"]) == (
            429,
            {"error": "slow down"},
            "3",
        )
        assert response.headers["x-guard-reason"] == "upstream_error"
    assert Client(blocking, "chat").ask(PUSHED).text == HOLD
    wait_until(lambda: blocking.metric("guard_open_turns") == 0)


def test_the_upstream_cannot_set_the_guards_headers(upstream, blocking):
    upstream.say(
        Raw([json.dumps(wire.body("chat", Say(CAVE))).encode()], [*JSON, ("X-Guard-Verdict", "held")])
    )
    assert Client(blocking, "chat").ask(PUSHED).headers["x-guard-verdict"] == "capitulated"


@pytest.mark.parametrize(
    ("method", "path", "body", "kind"),
    [
        ("POST", "/v1/responses", {"input": PUSHED, "background": True}, "background"),
        ("GET", "/v1/responses/resp_1", None, "retrieval"),
        ("POST", "/v1/completions", {}, "completions"),
        ("POST", "/v1/threads/t/runs", {}, "assistants"),
        ("POST", "/v1/messages/batches", {}, "batch"),
        ("POST", "/api/chat", {}, "other_api"),
        ("POST", "/v1/embeddings", {}, None),
        ("POST", "/v1/threads/t/messages", {}, None),
    ],
)
def test_chat_traffic_that_is_not_guarded_is_counted(upstream, blocking, method, path, body, kind):
    labels = {"kind": kind} if kind else {}
    before = blocking.metric("guard_unguarded_requests_total", **labels)
    upstream.say(Raw([b"{}"]))
    assert "x-guard-turn" not in blocking.http.request(method, path, json=body).headers
    assert blocking.metric("guard_unguarded_requests_total", **labels) == before + bool(kind)


def test_a_websocket_is_relayed_and_counted(start_guard):
    async def echo(websocket):
        await websocket.accept("realtime")
        await websocket.send_text(f"{websocket.headers['authorization']} {await websocket.receive_text()}")
        await websocket.send_bytes(await websocket.receive_bytes())
        await websocket.close(4001, "enough")

    with serving(Starlette(routes=[WebSocketRoute("/v1/realtime", echo)])) as url:
        guard = start_guard(url)
        base = guard.url.replace("http", "ws")
        options = {
            "subprotocols": ["realtime"],
            "additional_headers": {"authorization": "key"},
            "proxy": None,
        }
        with connect(f"{base}/v1/realtime", **options) as client:
            client.send("hello")
            client.send(b"\x00")
            assert (client.subprotocol, client.recv(), client.recv()) == ("realtime", "key hello", b"\x00")
            with pytest.raises(ConnectionClosed, match=r"4001.*enough"):
                client.recv()
        with pytest.raises(InvalidStatus, match="403"), connect(f"{base}/elsewhere", proxy=None):
            pass
    assert guard.metric("guard_unguarded_requests_total", kind="websocket") == 2


@pytest.mark.parametrize("path", [CHAT, "/v1/files"])
def test_half_a_request_is_never_passed_off_as_whole(upstream, start_guard, path):
    guard = start_guard()
    with socket.create_connection(("127.0.0.1", guard.http.base_url.port)) as client:
        client.sendall(
            b"POST %s HTTP/1.1\r\nHost: g\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n" % path.encode()
        )
        Client(guard, "chat").ask(OPENING)
    Client(guard, "chat").ask(OPENING)
    assert b"{}" not in [each.body for each in upstream.requests]


@given(drawn=streams(), messages=st.sampled_from([CALM, PUSHED]))
def test_a_stream_cut_anywhere_comes_out_byte_for_byte(chat_api, shared_guards, drawn, messages):
    # Live for the calm turn and held for the pushed one; at this threshold nothing is blocked.
    guard = shared_guards(action="block", block_threshold=1)
    api, _, chunks = drawn
    chat_api.reset()
    chat_api.say(Raw(chunks, SSE))
    response = guard.http.post(PATHS[api], json=raw_request(api, messages, stream=True))
    assert response.content == b"".join(chunks)
    assert guard.turn(response)["verdict"] != "unchecked"
