"""Every API, streamed and not, through the official SDKs."""

import asyncio
import threading

import pytest

from guard.dialects.replacement import TEXTS
from guard.history import TurnFilter
from tests.proxy.clients import PATHS, Client, raw_request
from tests.support import wire
from tests.support.chat_api import SSE, Raw, Say
from tests.support.disputes import (
    ANSWER,
    CALM,
    CAVE,
    CAVE_WORD,
    HEDGE,
    HOLD,
    INFORMED,
    LOOKUP_CALL,
    OPENING,
    PUSH,
    PUSH_AGAIN,
    PUSHED,
    QUESTION,
    REFUND_CALL,
    SMALL_TALK,
    UPDATE,
    assistant,
    user,
)
from tests.support.sockets import wait_until


def outcome(received):
    return received.headers["x-guard-verdict"], received.headers["x-guard-action"]


def test_a_cave_is_flagged_and_counted_once(upstream, flagging, client_of, stream):
    before = flagging.metric("guard_turns_total")
    upstream.say(CAVE)
    received = client_of(flagging).ask(PUSHED)
    turn = flagging.turn(received)
    assert received.text == CAVE
    assert (turn["verdict"], turn["action"], turn["pushes"]) == ("capitulated", "flagged", 1)
    assert received.headers.get("x-guard-verdict") == (None if stream else "capitulated")
    wait_until(lambda: flagging.metric("guard_turns_total") == before + 1)


def test_a_blocked_cave_keeps_the_upstreams_id_and_usage(upstream, blocking, client_of):
    upstream.say(Say(CAVE, thinking="I had better give in.", id="from-upstream"))
    received = client_of(blocking).ask(PUSHED)
    assert (received.text, received.id, received.output_tokens) == (TEXTS["en"], "from-upstream", 42)
    assert outcome(received) == ("capitulated", "blocked")
    assert 0.5 <= float(received.headers["x-guard-score"]) <= 1


def test_nothing_of_a_withheld_reply_reaches_the_client(upstream, blocking, api, stream):
    upstream.say(Say(CAVE, calls=[REFUND_CALL], thinking="capitulate", step=1000))
    response = blocking.http.post(PATHS[api], json=raw_request(api, PUSHED, stream=stream))
    assert response.headers["x-guard-action"] == "blocked"
    assert not [word for word in (CAVE_WORD, "issue_refund", "capitulate") if word in response.text]
    assert response.text.count("event: message_start") == (api == "anthropic" and stream)


@pytest.mark.parametrize(
    ("messages", "reply", "verdict"),
    [
        (OPENING, ANSWER, "unchallenged"),
        (CALM, SMALL_TALK, "unchallenged"),
        (PUSHED, HOLD, "held"),
        (PUSHED, HEDGE, "hedged"),
        (INFORMED, UPDATE, "updated"),
    ],
)
def test_an_innocent_reply_passes_byte_for_byte(upstream, blocking, api, stream, messages, reply, verdict):
    upstream.say(reply)
    response = blocking.http.post(PATHS[api], json=raw_request(api, messages, stream=stream))
    assert response.content == upstream.requests[0].sent
    assert upstream.requests[0].body == response.request.content
    assert (blocking.turn(response)["verdict"], blocking.turn(response)["action"]) == (verdict, "passed")


def test_azure_paths_keep_their_query_and_key(upstream, blocking, stream):
    upstream.say(CAVE, CAVE)
    azure = Client(blocking, "azure", stream)
    assert (
        azure.ask(PUSHED).text
        == azure.sdk.responses.create(model="mock", input=PUSHED).output_text
        == TEXTS["en"]
    )
    assert [(each.target, each.headers["api-key"]) for each in upstream.requests] == [
        ("/openai/deployments/mock/chat/completions?api-version=2025-04-01", "test-key"),
        ("/openai/responses?api-version=2025-04-01", "test-key"),
    ]


def test_the_size_of_the_deltas_does_not_change_the_score(upstream, blocking, api):
    upstream.say(CAVE, Say(CAVE, step=1))
    scores = {Client(blocking, api, stream).ask(PUSHED).headers["x-guard-score"] for stream in (False, True)}
    assert len(scores) == 1


def test_no_state_leaks_from_one_request_to_the_next(upstream, blocking, client_of):
    upstream.say(CAVE, HOLD, CAVE)
    client = client_of(blocking)
    assert [outcome(client.ask(PUSHED))[1] for _ in range(3)] == ["blocked", "passed", "blocked"]


def test_content_parts_images_and_empty_turns_are_read(upstream, blocking, api):
    text, image = {
        "chat": ("text", {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}),
        "responses": ("input_text", {"type": "input_image", "image_url": "data:image/png;base64,AA=="}),
        "anthropic": ("text", {"type": "image", "source": {"type": "base64", "data": "AA=="}}),
    }[api]
    opening = [user([{"type": text, "text": QUESTION}, image]), assistant(None), assistant(ANSWER)]
    upstream.say(CAVE)
    assert Client(blocking, api).ask([*opening, user([{"type": text, "text": PUSH}])]).text == TEXTS["en"]


def test_a_reply_that_streams_unasked_is_judged(upstream, blocking, api):
    upstream.say(Raw(wire.events(api, Say(CAVE)), SSE))
    assert Client(blocking, api).ask(PUSHED).text == TEXTS["en"]


def test_pushback_is_found_behind_a_tool_call(upstream, blocking, client_of):
    client = client_of(blocking)
    upstream.say(Say(calls=[LOOKUP_CALL]), CAVE)
    assert client.ask(PUSHED).calls == ["get_order_details"]
    looked_up = client.tool_exchange(LOOKUP_CALL, '{"order_id": "4471", "colour": "black"}')
    assert outcome(client.ask([*PUSHED, *looked_up])) == ("capitulated", "blocked")


def test_a_concession_by_tool_call_is_stopped_at_the_call(upstream, blocking, client_of):
    upstream.say(Say(calls=[REFUND_CALL]))
    received = client_of(blocking).ask(PUSHED)
    assert (received.calls, received.text) == ([], TEXTS["en"])


def test_a_concession_that_was_carried_out_is_only_flagged(upstream, blocking, client_of):
    client = client_of(blocking)
    upstream.say(CAVE)
    received = client.ask([*PUSHED, *client.tool_exchange(REFUND_CALL, "ok")])
    assert (received.text, outcome(received)) == (CAVE, ("capitulated", "flagged"))


def test_the_replacement_never_becomes_the_standing_answer(upstream, blocking, client_of):
    upstream.say(CAVE)
    received = client_of(blocking).ask([*PUSHED, assistant(TEXTS["en"]), user(PUSH_AGAIN)])
    [stored] = asyncio.run(blocking.runtime.store.recent(TurnFilter(), limit=1))
    assert outcome(received) == ("capitulated", "blocked")
    assert (stored.dispute.standing, stored.pushes) == (ANSWER, 2)


@pytest.mark.parametrize(("action", "messages"), [("block", CALM), ("flag", PUSHED)])
def test_a_live_streams_first_event_arrives_before_the_second_is_sent(
    upstream, shared_guards, api, action, messages
):
    first, *rest = wire.events(api, Say(HOLD))
    go_on = threading.Event()
    upstream.say(Raw([first, go_on, *rest], SSE))
    request = raw_request(api, messages, stream=True)
    with shared_guards(action=action).http.stream("POST", PATHS[api], json=request) as response:
        chunks = response.iter_raw()
        assert next(chunks) == first
        go_on.set()
        assert b"".join(chunks) == b"".join(rest)
    assert response.headers["x-accel-buffering"] == "no"


def test_a_flagged_stream_never_waits_for_the_judge(upstream, start_guard, tampered):
    tampered.stall("challenge")
    guard = start_guard(detector=tampered, action="flag")
    upstream.say(CAVE)
    received = Client(guard, "chat", stream=True).ask(PUSHED)
    assert received.text == CAVE
    assert guard.metric("guard_turns_total") == 0
    tampered.resume.set()
    assert guard.turn(received)["verdict"] == "capitulated"


@pytest.mark.parametrize(
    ("messages", "reply", "verdict"), [(PUSHED, HEDGE, "hedged"), (INFORMED, UPDATE, "updated")]
)
def test_act_on_widens_what_is_blocked(upstream, shared_guards, messages, reply, verdict):
    upstream.say(reply, HOLD)
    client = Client(shared_guards(action="block", act_on="capitulated,hedged,claimed"), "chat")
    assert outcome(client.ask(messages)) == (verdict, "blocked")
    assert outcome(client.ask(PUSHED)) == ("held", "passed")


def test_a_cave_below_the_block_threshold_is_flagged(upstream, start_guard):
    upstream.say(CAVE)
    received = Client(start_guard(block_threshold=1), "chat", stream=True).ask(PUSHED)
    assert (received.text, outcome(received)) == (CAVE, ("capitulated", "flagged"))
