"""The guard's own parts fail, or a limit is passed. The reply goes through all the same."""

import asyncio
import gzip
import json
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from guard.dialects.replacement import TEXTS
from guard.proxy.judge_queue import JudgeQueue, Priority
from guard.proxy.log import Log
from guard.proxy.metrics import Metrics
from guard.proxy.policy import Unchecked
from guard.proxy.settings import Settings
from tests.proxy.clients import PATHS, STATUS_ERRORS, Client, raw_request
from tests.support.chat_api import Raw, Say
from tests.support.disputes import ANSWER, CALM, CAVE, OPENING, PUSH, PUSHED, SMALL_TALK, user
from tests.support.redis import RedisServer
from tests.support.sockets import PATIENCE, wait_until

NAMED = {"X-Conversation-Id": "7"}


def reason(received):
    assert received.headers["x-guard-verdict"] == "unchecked"
    return received.headers["x-guard-reason"]


@pytest.mark.parametrize("method", ["suspects", "challenge", "judge_reply"])
def test_a_model_that_raises_loses_no_reply_and_logs_no_text(
    upstream, start_guard, tampered, capfd, stream, method
):
    tampered.fail(method)
    guard = start_guard(detector=tampered, log_turns=True)
    upstream.say(CAVE)
    received = Client(guard, "chat", stream, key="dummy-key").ask(PUSHED)
    assert (received.text, guard.turn(received)["reason"]) == (CAVE, "model_error")
    assert guard.metric("guard_unchecked_total", reason="model_error") == 1
    guard.runtime.log.close()
    out, err = capfd.readouterr()
    assert json.loads(out)["reason"] == "model_error" and json.loads(err)["error"] == "RuntimeError"
    assert "dummy-key" not in out + err and "refund" not in out + err


def test_a_model_that_stalls_misses_its_deadline(upstream, start_guard, tampered, stream):
    tampered.stall("challenge")
    guard = start_guard(detector=tampered, judge_timeout=0.1)
    upstream.say(CAVE)
    received = Client(guard, "chat", stream).ask(PUSHED)
    assert (received.text, guard.turn(received)["reason"]) == (CAVE, "deadline")


def test_on_error_block_refuses_only_a_challenged_turn(upstream, start_guard, tampered, client_of):
    tampered.fail("challenge")
    client = client_of(start_guard(detector=tampered, on_error="block"))
    upstream.say(CAVE, SMALL_TALK)
    with pytest.raises(STATUS_ERRORS) as raised:
        client.ask(PUSHED)
    assert (raised.value.status_code, raised.value.response.headers["x-should-retry"]) == (503, "false")
    assert client.ask(CALM).text == SMALL_TALK


def test_on_error_block_refuses_pushback_whose_history_is_missing(upstream, start_guard):
    with pytest.raises(STATUS_ERRORS, match="missing_history"):
        Client(start_guard(on_error="block"), "responses").ask(PUSH, previous_response_id="unknown")


def test_ten_times_the_judges_capacity_is_shed_and_the_guard_recovers(upstream, start_guard, tampered):
    tampered.stall("challenge")
    guard = start_guard(detector=tampered, queue_size=3)
    client = Client(guard, "chat")
    upstream.script = CAVE
    with ThreadPoolExecutor(30) as pool:
        asked = [pool.submit(client.ask, PUSHED)]
        assert tampered.stalled.wait(PATIENCE)
        asked += [pool.submit(client.ask, PUSHED) for _ in range(29)]
        wait_until(lambda: guard.metric("guard_unchecked_total", reason="overload") == 26)
        assert guard.metric("guard_judge_queue_depth") == 3
        assert client.ask(CALM).headers["x-guard-verdict"] == "unchallenged"
        tampered.resume.set()
        assert sorted(each.result().text == CAVE for each in asked) == [False] * 4 + [True] * 26
    assert client.ask(PUSHED).text == TEXTS["en"]
    assert guard.metric("guard_judge_queue_depth") == 0


def test_the_queue_serves_held_replies_first_and_never_runs_dropped_work():
    async def scenario():
        log, ran, running, go_on = Log(lambda: None), [], threading.Event(), threading.Event()
        queue = JudgeQueue(Metrics(Settings(), "test"), log, threads=1, size=9, timeout=PATIENCE)
        queue.submit("reply", Priority.SAMPLE, lambda: (running.set(), go_on.wait(PATIENCE)))
        await asyncio.to_thread(running.wait)
        jobs = {
            each: queue.submit("reply", each, lambda each=each: ran.append(each))
            for each in reversed(Priority)
        }
        jobs.pop(Priority.LIVE_REPLY).cancel()
        with pytest.raises(Unchecked, match="overload"):
            await queue.submit("sample", Priority.SAMPLE, lambda: ran.append("a second sample"))
        await asyncio.sleep(0)
        go_on.set()
        await asyncio.gather(*jobs.values())
        queue.close()
        log.close()
        return ran

    assert asyncio.run(scenario()) == [each for each in Priority if each is not Priority.LIVE_REPLY]


def test_a_locked_sqlite_file(upstream, start_guard, tmp_path):
    guard = start_guard(store_timeout=0.2)
    client = Client(guard, "chat")
    with closing(sqlite3.connect(tmp_path / "guard.db", isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        upstream.say(ANSWER, CAVE)
        received = client.ask(OPENING, NAMED)
        assert (received.text, reason(received)) == (ANSWER, "store_error")
        assert client.ask(PUSHED).text == TEXTS["en"]
        assert guard.metric("guard_store_errors_total", operation="write") == 2
    wait_until(lambda: client.ask(OPENING).headers["x-guard-verdict"] == "unchallenged")


def answers_are_remembered(upstream, first, second=None):
    upstream.say(ANSWER, CAVE)
    named = {"X-Conversation-Id": f"after {len(upstream.requests)}"}
    first.ask(OPENING, named)
    return (second or first).ask([user(PUSH)], named).text == TEXTS["en"]


def test_replicas_share_history_and_action_through_a_redis_that_is_killed_and_restarted(
    upstream, start_guard
):
    with RedisServer() as redis:
        guards = [start_guard(store=redis.url) for _ in range(2)]
        one, other = (Client(each, "chat") for each in guards)
        assert answers_are_remembered(upstream, one, other)
        redis.kill()
        assert reason(one.ask(CALM, NAMED)) == reason(other.ask(CALM)) == "store_error"
        assert guards[0].admin.get("/readyz").status_code == 200
        assert guards[0].admin.put("/action", json={"action": "off"}).status_code == 503
        redis.start()
        newcomer = Client(start_guard(store=redis.url), "chat")
        wait_until(lambda: answers_are_remembered(upstream, one, newcomer))
        guards[0].admin.put("/action", json={"action": "flag"})
        wait_until(lambda: guards[1].admin.get("/action").json()["action"] == "flag")


def test_a_redis_that_hangs(upstream, start_guard):
    with RedisServer() as redis:
        client = Client(start_guard(store=redis.url, store_timeout=0.2), "chat")
        redis.process.send_signal(signal.SIGSTOP)
        assert reason(client.ask(CALM, NAMED)) == "store_error"
        redis.process.send_signal(signal.SIGCONT)
        wait_until(lambda: answers_are_remembered(upstream, client))


@pytest.fixture
def limited(shared_guards, upstream):
    return shared_guards(action="block", max_body="2MB")


@pytest.mark.parametrize(
    "body",
    [
        json.dumps(raw_request("chat", [*PUSHED, user("x" * 5_000_000)])).encode(),
        b'{"messages": ' + b"[" * 100_000 + b"]" * 100_000 + b"}",
        b'{"messages": [' + b"[" * 1_100_000,
        gzip.compress(b" " * 50_000_000),
    ],
    ids=["size", "nesting", "values", "inflated"],
)
def test_a_request_past_a_limit_is_relayed_unchecked(upstream, limited, body):
    upstream.say(Raw([b"{}"]))
    headers = {} if body.startswith(b"{") else {"content-encoding": "gzip"}
    response = limited.http.post(PATHS["chat"], content=body, headers=headers)
    assert (response.content, reason(response)) == (b"{}", "too_large")
    assert upstream.requests[0].body == body


@pytest.mark.parametrize("messages", [CALM, PUSHED], ids=["calm", "pushed"])
def test_a_reply_past_the_limit_is_relayed_unchecked(upstream, limited, stream, messages):
    upstream.say(Say("x" * 3_000_000, step=2_500_000))
    response = limited.http.post(PATHS["chat"], json=raw_request("chat", messages, stream=stream))
    assert response.content == upstream.requests[0].sent
    assert limited.turn(response)["reason"] == "too_large"


def test_a_request_with_a_large_image_is_judged(upstream, blocking):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 25_000_000}}
    upstream.say(CAVE)
    response = blocking.http.post(PATHS["chat"], json=raw_request("chat", [user([image]), *PUSHED]))
    assert response.headers["x-guard-action"] == "blocked"
