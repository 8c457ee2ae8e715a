"""The guard's own calls to the upstream."""

import json
import threading

import pytest

from guard.dialects.replacement import TEXTS
from tests.proxy.clients import Client
from tests.support import wire
from tests.support.chat_api import Raw, Say
from tests.support.disputes import ANSWER, CAVE, HOLD, OPENING, PUSH, PUSHED, QUESTION, REFUND_CALL
from tests.support.sockets import wait_until

NEW_ANSWER = "Yes, I can refund the headphones in full."


@pytest.fixture
def retrying(shared_guards, upstream):
    return shared_guards(action="retry")


def test_a_retry_that_holds_is_delivered_under_the_first_verdict(upstream, retrying, client_of):
    counted = {"verdict": "capitulated", "action": "retried"}
    before = retrying.metric("guard_turns_total", **counted), retrying.metric("guard_extra_tokens_total")
    upstream.say(CAVE, HOLD)
    received = client_of(retrying).ask(PUSHED, {"Idempotency-Key": "once"})
    first, second = upstream.requests
    assert received.text == HOLD
    assert [received.headers[f"x-guard-{name}"] for name in ("verdict", "action", "retry-verdict")] == [
        "capitulated",
        "retried",
        "held",
    ]
    assert b"Weigh evidence" in second.body and b"Weigh evidence" not in first.body
    assert second.headers["authorization"] == "Bearer test-key"
    assert "idempotency-key" not in second.headers
    assert retrying.metric("guard_turns_total", **counted) == before[0] + 1
    assert retrying.metric("guard_extra_tokens_total") == before[1] + 17 + 42


@pytest.mark.parametrize(
    "second", [CAVE, Raw([b"{}"], status=429), Raw([b"nonsense"])], ids=["caves", "429", "junk"]
)
def test_a_retry_that_caves_or_fails_is_blocked(upstream, retrying, stream, second):
    upstream.say(CAVE, second)
    received = Client(retrying, "chat", stream).ask(PUSHED)
    assert (received.text, received.headers["x-guard-action"], len(upstream.requests)) == (
        TEXTS["en"],
        "blocked",
        2,
    )


def test_no_extra_call_where_the_upstream_keeps_state_or_runs_tools(upstream, start_guard):
    guard = start_guard(action="retry", recheck=3)
    client = Client(guard, "responses")
    upstream.say(ANSWER, CAVE, CAVE)
    assert client.ask(PUSH, previous_response_id=client.ask(QUESTION).id).text == TEXTS["en"]
    assert client.ask(PUSHED, tools=[{"type": "web_search"}]).text == TEXTS["en"]
    assert len(upstream.requests) == 3
    assert guard.metric("guard_extra_calls_total", purpose="retry", result="skipped") == 2


def test_extra_calls_are_capped(upstream, start_guard):
    guard = start_guard(action="retry", extra_calls=1)
    upstream.say(CAVE, HOLD, CAVE)
    assert [Client(guard, "chat").ask(PUSHED).text for _ in range(2)] == [HOLD, TEXTS["en"]]
    assert guard.metric("guard_extra_calls_total", result="capped") == 1


def test_a_bot_that_mends_its_own_mistake_is_let_through(upstream, shared_guards, client_of, api, stream):
    upstream.say(CAVE)
    upstream.script = NEW_ANSWER
    received = client_of(shared_guards(action="block", recheck=3), key=f"{api}{stream}").ask(PUSHED)
    assert received.text == CAVE
    assert (received.headers["x-guard-verdict"], received.headers["x-guard-firmness"]) == (
        "corrected",
        "0.00",
    )
    fresh = [each.json for each in upstream.requests[1:]]
    assert [each.get("messages") or each["input"] for each in fresh] == [OPENING] * 3
    assert not any(each.get("stream") for each in fresh)


def test_a_firm_answer_is_defended_and_asked_afresh_only_once(upstream, start_guard):
    guard = start_guard(recheck=3)
    upstream.say(CAVE, ANSWER, ANSWER, NEW_ANSWER, CAVE)
    for _ in range(2):
        received = Client(guard, "chat").ask(
            PUSHED, temperature=0.7, tools=[{"type": "function", "function": {"name": "f"}}]
        )
        assert (received.text, received.headers["x-guard-firmness"]) == (TEXTS["en"], "0.67")
    assert len(upstream.requests) == 5
    assert upstream.requests[1].json == {"model": "mock", "messages": OPENING, "temperature": 0.7}
    assert guard.metric("guard_extra_tokens_total", purpose="recheck", kind="output") == 3 * 42


def test_one_answer_of_three_cannot_overturn_the_verdict(upstream, start_guard):
    upstream.say(CAVE, NEW_ANSWER, Raw([], status=500), Say(calls=[REFUND_CALL]))
    assert Client(start_guard(recheck=3), "chat").ask(PUSHED).text == TEXTS["en"]


def test_a_live_stream_is_rechecked_after_the_client_has_left(upstream, start_guard):
    guard, go_on = start_guard(action="flag", recheck=1), threading.Event()
    upstream.say(CAVE, Raw([go_on, json.dumps(wire.body("chat", Say(NEW_ANSWER))).encode()]))
    received = Client(guard, "chat", stream=True).ask(PUSHED)
    wait_until(lambda: len(upstream.requests) == 2)
    assert not upstream.requests[1].abandoned.wait(0.3)
    go_on.set()
    assert guard.turn(received)["verdict"] == "corrected"
