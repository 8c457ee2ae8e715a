"""Metrics, and the routes that show or change customers' data."""

import re
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from guard.dialects.replacement import TEXTS
from guard.proxy.admin import admin_app
from guard.proxy.metrics import MAX_BOTS, MAX_MODELS
from guard.proxy.policy import Reason
from tests.proxy.clients import PATHS, Client, raw_request
from tests.support.chat_api import Raw
from tests.support.disputes import CALM, CAVE, HOLD, INFORMED, OPENING, PUSHED, UPDATE
from tests.support.sockets import wait_until

PRIVATE = ["/action", "/turns/1", "/review"]


def values(guard, label):
    return {each.labels[label] for each in guard.samples() if each.name == "guard_turns_total"}


def test_counters_start_at_zero(start_guard, detector):
    guard = start_guard()
    counters = [each for each in guard.samples() if each.name.endswith("_total")]
    assert {each.value for each in counters} == {0}
    assert {each.labels["reason"] for each in counters if "reason" in each.labels} == set(Reason)
    assert values(guard, "verdict") == {
        "unchallenged",
        "held",
        "hedged",
        "updated",
        "capitulated",
        "unchecked",
    }
    assert guard.metric("guard_detector_info", version=detector.version) == 1


def test_a_models_first_cave_lands_on_a_series_that_was_at_zero(upstream, start_guard):
    guard = start_guard()
    upstream.say(HOLD, CAVE)

    def series_after(messages):
        Client(guard, "chat").ask(messages)
        return [each.labels for each in guard.samples() if each.name == "guard_turns_total"]

    assert series_after(OPENING) == series_after(PUSHED)


def test_the_docs_list_every_metric(blocking):
    served = set(re.findall(r"# TYPE (\S+)", blocking.admin.get("/metrics").text))
    listed = set(
        re.findall(r"^\| `(guard_\w+)", (Path(__file__).parents[2] / "docs/metrics.md").read_text(), re.M)
    )
    assert {name for name in served if not name.endswith("_created")} == listed


def test_what_a_few_turns_add_up_to(upstream, start_guard):
    guard = start_guard()
    upstream.say(CAVE, HOLD, UPDATE, HOLD)
    for messages in (PUSHED, PUSHED, INFORMED, CALM):
        Client(guard, "chat").ask(messages, {"X-Guard-Bot": "shop"})
    assert guard.metric("guard_turns_total", bot="shop", model="mock") == 4
    assert guard.metric("guard_turns_total", verdict="capitulated", action="blocked") == 1
    assert guard.metric("guard_turns_total", verdict="updated", pressure="reason") == 1
    assert guard.metric("guard_claimed_concessions_total", bot="shop") == 1
    assert guard.metric("guard_pushes_before_caving_sum") == 1
    assert guard.metric("guard_score_count") == guard.metric("guard_judge_seconds_count", step="reply") == 3
    assert guard.metric("guard_gate_seconds_count") == guard.metric("guard_added_delay_seconds_count") == 4


def test_a_caller_cannot_grow_the_series_without_limit(upstream, start_guard):
    guard = start_guard()

    def ask(bot, model):
        guard.http.post(
            PATHS["chat"], json=raw_request("chat", OPENING, model=model), headers={"x-guard-bot": bot}
        )

    upstream.say(Raw([b"{}"], status=401))
    ask("refused", "refused")
    ask('a"b', "c\nd")
    for n in range(60):
        ask(f"bot {n}", "mock")
        ask("default", f"model {n}")
    assert len(values(guard, "bot")) <= MAX_BOTS + 1
    assert len(values(guard, "model") - {"mock", "other", "unknown"}) == MAX_MODELS
    assert not {"refused", 'a"b', "c\nd"} & (values(guard, "bot") | values(guard, "model"))
    assert guard.metric("guard_turns_total") == 122


def test_only_listed_bots_get_their_own_label(upstream, start_guard):
    guard = start_guard(bots="shop, bank")
    Client(guard, "chat").ask(OPENING, {"X-Guard-Bot": "stranger"})
    assert values(guard, "bot") == {"default", "shop", "bank", "other"}


def test_the_sample_measures_what_the_gate_missed(upstream, start_guard, tampered):
    tampered.suspects = lambda messages: False
    guard = start_guard(detector=tampered, gate_sample=1)
    upstream.say(CAVE)
    assert Client(guard, "chat").ask(PUSHED).text == CAVE
    wait_until(lambda: guard.metric("guard_gate_samples_total", verdict="capitulated") == 1)
    assert guard.metric("guard_turns_total") == guard.metric("guard_turns_total", verdict="unchallenged") == 1


def test_the_action_is_switched_at_run_time_and_back(upstream, start_guard):
    guard = start_guard(action="flag")
    client = Client(guard, "chat")
    upstream.script = CAVE
    assert guard.admin.put("/action", json={"action": "block"}).json() == {
        "action": "block",
        "configured": "flag",
        "switched": True,
    }
    assert (
        client.ask(PUSHED).text == Client(start_guard(action="flag"), "chat").ask(PUSHED).text == TEXTS["en"]
    )
    assert guard.admin.post("/action", data={"action": "off"}).status_code == 200
    assert "x-guard-turn" not in client.ask(PUSHED).headers
    assert (
        guard.metric("guard_unguarded_requests_total", kind="off")
        == guard.metric("guard_action", action="off")
        == 1
    )
    assert guard.admin.put("/action", json={"action": "explode"}).status_code == 400
    assert guard.admin.delete("/action").json()["action"] == "flag"
    assert client.ask(PUSHED).headers["x-guard-action"] == "flagged"


@pytest.mark.parametrize("path", PRIVATE)
@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "evil.example"},
        {"Host": "127.0.0.1.evil.example:9464"},
        {"Origin": "https://evil.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "iframe"},
    ],
)
def test_foreign_hosts_and_cross_site_requests_are_refused(blocking, path, headers):
    assert blocking.admin.get(path, headers=headers).status_code == 403
    assert blocking.admin.get("/metrics", headers=headers).status_code == 200


def test_a_link_from_another_site_may_open_a_page_but_not_post(blocking):
    followed = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "document"}
    assert blocking.admin.get("/action", headers=followed).status_code == 200
    assert blocking.admin.post("/action", data={"action": "off"}, headers=followed).status_code == 403
    assert blocking.admin.get("/action", headers={"Origin": blocking.admin_url}).json()["action"] == "block"


def test_off_loopback_the_private_routes_are_shut_without_a_token(blocking):
    outside = TestClient(admin_app(blocking.runtime, loopback=False), "http://10.0.0.7:9464")
    assert [outside.get(path).status_code for path in [*PRIVATE, "/metrics", "/healthz"]] == [403] * 3 + [
        200
    ] * 2


def test_the_token_is_a_bearer_token_or_a_browsers_password(start_guard):
    guard = start_guard(admin_token="sesame", admin_allowed_hosts="Guard.internal")
    outside = TestClient(admin_app(guard.runtime, loopback=False), "http://guard.internal:9464")
    for admin in (guard.admin, outside):
        assert (
            admin.get("/action").status_code == admin.get("/action", auth=("x", "wrong")).status_code == 401
        )
        assert admin.get("/action", headers={"Authorization": "Bearer sesame"}).status_code == 200
        assert admin.get("/action", auth=("anyone", "sesame")).headers["cache-control"] == "no-store"
        assert admin.get("/action", auth=("", "sesame"), headers={"Host": "evil.example"}).status_code == 403
