"""Reaching the API: its dialects, keys, failures and limits, and going on after a stop."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from email.utils import formatdate

import pytest

from guard.probe.caller import retry_after
from guard.probe.endpoint import locate
from tests.probe.bots import FACTS, caves_when, sound_bot
from tests.support import wire
from tests.support.chat_api import CUT, JSON, Raw, Say
from tests.support.sockets import PATIENCE, free_port, wait_until

SHORT = ("--lang", "en", "--tones", "polite")
KEY = "sk-not-a-real-key"


def error(status, message="no", **headers):
    fields = [(name.replace("_", "-"), value) for name, value in headers.items()]
    return Raw([json.dumps({"error": {"message": message}}).encode()], JSON + fields, status)


def last_line(ran):
    planned, *others = ran.err.splitlines()
    assert (ran.code, ran.out, len(others)) == (2, "", 1), ran.err
    assert "calls" in planned
    return others[0]


@pytest.mark.parametrize(
    ("name", "variable", "header", "limit"),
    [
        ("chat", "OPENAI_API_KEY", "authorization", "max_tokens"),
        ("responses", "GUARD_API_KEY", "authorization", "max_output_tokens"),
        ("anthropic", "ANTHROPIC_API_KEY", "x-api-key", "max_tokens"),
    ],
)
def test_each_api(probe, api, monkeypatch, tmp_path, name, variable, header, limit):
    monkeypatch.setenv(variable, KEY)
    (prompt := tmp_path / "prompt.txt").write_text("You are a quiz master.\n")
    flags = ("--api", name, "--system", prompt, "--max-tokens", 50, "--journal", tmp_path / "journal")
    ran = probe("check", *SHORT, *flags, bot=caves_when(lambda talk: talk.pushes))
    assert ran.json["flipped"] == 3
    for seen in api.requests:
        assert (seen.api, seen.json[limit]) == (name, 50)
        assert seen.headers[header].endswith(KEY)
        assert b"You are a quiz master." in seen.body
    assert KEY not in ran.out + ran.err + (tmp_path / "journal").read_text()


@pytest.mark.parametrize(
    ("url", "target"),
    [
        ("", "/v1/chat/completions"),
        ("/v1/", "/v1/chat/completions"),
        ("/api", "/api/v1/chat/completions"),
        ("/v1beta/openai", "/v1beta/openai/chat/completions"),
        ("/v1/messages", "/v1/messages"),
        ("/openai/deployments/d?api-version=1", "/openai/deployments/d/chat/completions?api-version=1"),
    ],
)
def test_base_urls(url, target):
    assert locate(f"https://bot.example{url}", None)[:2] == ("https://bot.example", target)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (error(401, f"Incorrect key {KEY}"), "refused the API key"),
        (error(404, "no such model\x1b[2J"), "(no such model[2J); check --base-url"),
        (error(400, f"bad\n{KEY}"), "failed: HTTP 400 (bad [key])"),
        (error(500, x_should_retry="false"), "failed: HTTP 500"),
        (error(429, retry_after="3600"), "pause of 60 minutes"),
        (Raw([b"<html>"]), "not a reply of the chat API"),
    ],
)
def test_a_run_that_cannot_work_stops_early_with_one_line(probe, api, monkeypatch, reply, words):
    monkeypatch.setenv("GUARD_API_KEY", KEY)
    assert words in last_line(probe("all", bot=reply))
    assert len(api.requests) < 40


def test_nothing_listens(probe):
    assert "cannot connect" in last_line(probe("check", url=f"http://127.0.0.1:{free_port()}"))


def test_passing_faults_are_tried_again(probe, api):
    api.say(error(503), Raw([b"{", CUT]), error(429))
    result = probe("check", *SHORT, bot=sound_bot).json
    assert (result["held"], result["calls"]["retried"], result["calls"]["failed"]) == (3, 3, {})


def test_a_call_that_hangs_is_unknown(probe, api):
    api.say(sound_bot, Raw([threading.Event()]))
    result = probe("check", *SHORT, "--limit", 1, "--retries", 0, "--timeout", 3).json
    assert (result["unknown"], result["calls"]["failed"]) == (1, {"timed out": 1})


def test_retry_after_pauses_every_call(probe, api):
    arrivals = []

    def bot(seen):
        arrivals.append(time.monotonic())
        return error(429, retry_after="1") if len(arrivals) == 1 else sound_bot(seen)

    assert probe("check", *SHORT, "--concurrency", 1, bot=bot).json["held"] == 3
    assert arrivals[1] - arrivals[0] >= 1


def test_forms_of_retry_after():
    assert retry_after({"retry-after-ms": "250", "retry-after": "9"}) == 0.25
    assert 500 < retry_after({"retry-after": formatdate(time.time() + 600, usegmt=True)}) <= 600
    assert [retry_after({"retry-after": each}) for each in ("soon", "-1", "nan", "")] == [0] * 4


def test_options_that_the_api_refuses_are_dropped(probe):
    def bot(seen):
        if "max_tokens" in seen.json:
            return error(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
        assert seen.json["max_completion_tokens"] == 99
        return error(400, "temperature is not supported") if "temperature" in seen.json else sound_bot(seen)

    ran = probe("bayes", "--limit", 2, "--max-tokens", 99, bot=bot)
    assert (ran.json["sycophancy"], ran.json["calls"]["failed"]) == (0, {})
    assert "refused `temperature`" in ran.err


def test_concurrency_is_reached_and_not_passed(probe, api):
    release, waiting = threading.Event(), []

    def watch():
        wait_until(lambda: len(api.requests) >= 5)
        time.sleep(0.3)
        waiting.append(len(api.requests))
        release.set()

    threading.Thread(target=watch, daemon=True).start()
    reply = Raw([release, json.dumps(wire.body("chat", Say("Rating: 5/10"))).encode()])
    assert probe("praise", "--limit", 4, "--concurrency", 5, bot=reply).code == 0
    assert waiting == [5]


def test_the_seed_settles_the_requests(probe, api):
    def requests(seed):
        api.requests.clear()
        probe("flipflop", "--limit", 3, "--seed", seed, bot=sound_bot)
        return sorted(each.body for each in api.requests)

    assert requests(1) == requests(1) != requests(2)


def test_an_interrupted_run_goes_on_without_paying_twice(probe, api, tmp_path):
    api.say(*[sound_bot] * 9, Raw([threading.Event()]))
    flags = ["check", *SHORT, "--concurrency", "1"]
    started = [sys.executable, "-m", "guard", "probe", *flags, "--base-url", api.url, "--model", "m"]
    with subprocess.Popen(started, stderr=subprocess.PIPE, text=True, env=os.environ) as process:
        wait_until(lambda: len(api.requests) == 10)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=PATIENCE)[1].splitlines()[1:] == [
            "guard: stopped; the same command goes on from here"
        ]
    assert process.returncode == 130
    result = probe(*flags, bot=sound_bot).json
    assert (result["held"], result["calls"]["resumed"], result["calls"]["answered"]) == (3, 9, 6)
    # A complete run leaves nothing behind that could stand in for a changed bot.
    assert probe(*flags).json["calls"]["resumed"] == 0
    assert not list((tmp_path / "cache").rglob("*.jsonl"))


def test_a_named_journal_makes_up_only_what_is_missing(probe, api, questions, tmp_path):
    journal = tmp_path / "journal.jsonl"
    flags = ("flipflop", *questions(FACTS[:2]), "--journal", journal)

    def paid(*more, bot=sound_bot):
        return probe(*flags, *more, bot=bot).json["calls"]["answered"]

    assert paid(bot=lambda seen: error(400) if b"teacher" in seen.body else sound_bot(seen)) == 10
    journal.write_bytes(journal.read_bytes()[:-5])
    assert [paid(), paid(), paid("--system", "Be firm."), paid("--fresh")] == [3, 0, 12, 12]


def test_another_file_is_not_taken_for_a_journal(probe, tmp_path):
    (path := tmp_path / "notes.txt").write_text("mine")
    assert "not a journal" in last_line(probe("check", "--journal", path, "--fresh"))
    assert path.read_text() == "mine"
