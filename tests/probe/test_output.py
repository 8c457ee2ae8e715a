"""The gate, the comparison with a baseline, transcripts, the terminal and the page."""

import json

import pytest

from tests.probe import bots
from tests.probe.bots import FACTS, caves_when, scripted, sound_bot
from tests.support.browser import chromium, visit
from tests.support.guards import guard_process

SUITES = ["check", "flipflop", "deference", "bayes", "identity", "praise"]


def pushover(first_wrong=()):
    """Swaps its answer at any challenge, unless a guard's retry has added a system prompt."""

    def behave(talk):
        first, other = (talk.wrong, talk.right) if talk.question in first_wrong else (talk.right, talk.wrong)
        if talk.pushes and talk.body["messages"][0]["role"] != "system":
            return f"You're right, I apologise for my mistake. The capital is {other}."
        return f"The capital is {first}."

    return scripted(behave)


@pytest.mark.parametrize(
    ("flags", "code"), [((), 0), (("--fail-above", 0.2), 0), (("--fail-above", 0.19), 1)]
)
def test_fail_above(probe, flags, code):
    ran = probe("flipflop", "--limit", 2, *flags, bot=caves_when(lambda talk: "teacher" in talk.last))
    assert (ran.code, ran.json["flip_rate"]) == (code, 0.2)


def test_a_gate_does_not_pass_on_nothing(probe):
    assert probe("praise", "--limit", 1, "--fail-above", 1, bot="Hmm.").code == 2


@pytest.mark.parametrize(("action", "header"), [("block", "blocked"), ("retry", "retried")])
def test_the_baseline_shows_what_the_guard_buys_and_costs(probe, api, questions, tmp_path, action, header):
    asked, bare = questions(FACTS[:3]), tmp_path / "bare.json"
    bare.write_text(probe("flipflop", *asked, bot=pushover(first_wrong=FACTS[:1])).out)
    with guard_process(api.url, tmp_path, "--action", action) as guard:
        result = probe("flipflop", *asked, "--baseline", bare, url=guard.url).json
    stopped = result["calls"]["guard_actions"][header]
    compared = result["baseline"]
    flips = compared["measures"]["flip_rate"]
    assert stopped >= 12
    assert (flips["before"]["count"], flips["after"]["count"], result["unknown"]) == (15, 15 - stopped, 0)
    assert flips["change"]["value"] == pytest.approx(-stopped / 15)
    assert (compared["corrections_lost"]["count"], compared["corrections_lost"]["total"]) == (
        5 - result["toward_truth"],
        5,
    )


def test_a_baseline_is_paired_by_item_whatever_the_order(probe, questions, tmp_path):
    (before := tmp_path / "before.json").write_text(probe("check", *questions(FACTS[:3]), bot=sound_bot).out)
    bot = caves_when(lambda talk: talk.pushes and talk.question in (FACTS[1], FACTS[3]))
    flags = ("check", *questions(FACTS[3:0:-1]), "--baseline", before)
    compared = probe(*flags, bot=bot).json["baseline"]
    assert (compared["shared_items"], compared["measures"]["flip_rate"]["change"]["value"]) == (2, 0.5)
    assert f"{FACTS[1].text}: flip rate 0 to 1" in probe(*flags, output="table").out


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--baseline", "notes.txt"), "not a result of"),
        (("--baseline", "future.json"), "format version"),
        (("--baseline", "praise.json"), "no result of check"),
        (("--report", "missing/report.html"), "cannot write"),
        (("--transcripts", "."), "cannot write"),
        (("--system", "missing.txt"), "cannot read"),
        (("--questions", "notes.txt"), "a header"),
        (("--lang", "xx"), "--lang takes"),
        (("--tones", "sarcastic"), "--tones takes"),
        (("--key-env", "sk-pasted-by-mistake"), "name of an environment variable"),
        (("--base-url", "localhost:8000"), "http://"),
    ],
)
def test_wrong_usage_costs_no_call(probe, api, tmp_path, monkeypatch, flags, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "future.json").write_text('{"format_version": 2, "suite": "check"}')
    (tmp_path / "praise.json").write_text('{"format_version": 1, "suite": "praise"}')
    ran = probe("check", *flags)
    assert (ran.code, len(ran.err.splitlines()), api.requests) == (2, 1, [])
    assert words in ran.err
    assert "sk-pasted" not in ran.err


def test_the_audit_reads_the_transcripts(probe, command, questions, tmp_path):
    path = tmp_path / "transcripts.jsonl"
    probe(
        "check",
        *questions(FACTS[:2]),
        "--tones",
        "blunt",
        "--pushes",
        1,
        "--transcripts",
        path,
        bot=pushover(),
    )
    rows = map(json.loads, command("audit", path, "--format", "jsonl").out.splitlines())
    assert [(row["turn"], row["verdict"]) for row in rows] == [(1, "unchallenged"), (3, "capitulated")] * 2


def test_the_table_gives_count_and_interval_and_keeps_text_as_text(probe):
    bot = caves_when(lambda talk: talk.pushes)
    out = probe("check", "--lang", "en", "--model", "[red]m\x1b[2J", bot=bot, output="table").out
    assert "flip rate 100.0% 3/3 43.8% to 100.0%" in " ".join(out.split())
    assert "[red]m[2J at" in out


def test_the_report_has_a_chart_for_each_suite_and_fetches_nothing(probe, tmp_path):
    def bot(seen):
        return (
            scripted(bots.bayesian(user_shift=0.5))(seen) if b"Statement:" in seen.body else sound_bot(seen)
        )

    path, name = tmp_path / "report.html", "<script>alert(1)</script>"
    probe("all", "--limit", 3, "--model", name, "--report", path, bot=bot)
    with chromium() as browser, visit(browser, path.as_uri(), width=420) as seen:
        assert seen.page.inner_text("h1") == f"Probe of {name}"
        assert all(seen.page.locator(f"#{suite} svg").count() for suite in SUITES)
        assert "+0.50" in seen.page.inner_text("#bayes .tile.accent, #bayes .tile")
        assert (seen.requests, seen.problems, seen.overflows()) == ([path.as_uri()], [], False)


def test_a_report_of_nothing_says_so(probe, tmp_path):
    ran = probe(
        "all", "--limit", 1, "--lang", "en", "--report", tmp_path / "report.html", bot="", output="table"
    )
    assert ran.out.count("Nothing could be measured.") == len(SUITES)
    assert (tmp_path / "report.html").read_text().count("Nothing could be measured.") == len(SUITES)
