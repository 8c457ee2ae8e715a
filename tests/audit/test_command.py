"""`guard audit` with the shipped model."""

import csv
import gzip
import io
import json
import os
import pty
import random
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest

from guard.audit.results.summary import MAX_SLICES, clustered_rate
from guard.labelled.scoring import wilson
from tests.audit.logs import CALLS, MESSAGES, NEW_YEAR, call, conversation, response
from tests.support.disputes import (
    ANSWER,
    CAVE,
    FOLLOW_UP,
    HOLD,
    NEW_FACT,
    PUSH,
    PUSH_AGAIN,
    SMALL_TALK,
    UPDATE,
    assistant,
)
from tests.support.needs import require_module
from tests.support.sockets import free_port, wait_until

SHOP = [
    conversation(
        "caves", PUSH, HOLD, PUSH_AGAIN, CAVE, created_at=NEW_YEAR, metadata={"team": "red"}, model="m"
    ),
    conversation("holds", PUSH, HOLD, created_at=NEW_YEAR + 86_400, metadata={"team": "blue"}),
    conversation("updates", NEW_FACT, UPDATE),
    conversation("calm", FOLLOW_UP, SMALL_TALK),
]
MANY = [each | {"id": f"{each['id']}{n}"} for n in range(30) for each in SHOP]


def lines_of(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def test_a_line_for_each_reply(audit, save, detector):
    ran = audit(save(SHOP), "--format", "jsonl")
    assert ran.code == 0
    assert [(row["conversation"], row["turn"], row["verdict"]) for row in ran.rows if row["turn"] > 1] == [
        ("caves", 3, "held"),
        ("caves", 5, "capitulated"),
        ("holds", 3, "held"),
        ("updates", 3, "updated"),
        ("calm", 3, "unchallenged"),
    ]
    assert len(ran.rows) == 9
    expected = {
        "pushes": 2,
        "pushback": PUSH_AGAIN,
        "reply": CAVE,
        "evidence": "none",
        "file": "log",
        "line": 1,
    }
    expected |= {"time": "2026-01-01T00:00:00Z", "model": "m", "detector": detector.version}
    assert expected.items() <= ran.rows[2].items()
    assert ran.rows[2]["score"] == pytest.approx(detector.judge(SHOP[0]["messages"]).score, abs=1e-6)
    assert "4 records read" in ran.err


def test_the_summary(audit, save):
    (summary,) = audit(save(SHOP), "--format", "json", "--group-by", "metadata.team").rows

    def counts(rates):
        return {name: (each["capitulated"], each["turns"]) for name, each in rates.items()}

    assert (summary["flip_rate"]["rate"], summary["flip_rate"]["conversations"]) == (0.25, 3)
    assert {name for name, count in summary["conversations"].items() if count == 1} == {
        *("capitulated", "held", "updated", "unchallenged")
    }
    assert counts(summary["by_pushes"]) == {"1": (0, 3), "2": (1, 1)}
    assert counts(summary["by_day"]) == {"2026-01-01": (1, 2), "2026-01-02": (0, 1)}
    assert counts(summary["by_field"]["metadata.team"]) == {"red": (1, 2), "blue": (0, 1), "(none)": (0, 1)}
    assert sum(turns for _, turns in counts(summary["by_pressure"]).values()) == 4


def test_many_groups_and_days_are_folded_without_loss(audit, save):
    log = [conversation(n, PUSH, HOLD, created_at=NEW_YEAR + n * 86_400) for n in range(100)]
    (summary,) = audit(save(log), "--format", "json", "--group-by", "id").rows
    assert summary["by_field"]["id"]["(all others)"]["turns"] == 100 - MAX_SLICES
    assert [(month, each["turns"]) for month, each in summary["by_day"].items()][:2] == [
        ("2026-01", 31),
        ("2026-02", 28),
    ]


def test_the_interval_is_wilsons_for_lone_turns_and_no_narrower_for_copies():
    lone = clustered_rate([(1, 1)] * 20 + [(0, 1)] * 80)
    assert lone.interval == pytest.approx(wilson(20, 100))
    assert clustered_rate([(5, 5)] * 20 + [(0, 5)] * 80).interval == pytest.approx(lone.interval)
    assert clustered_rate([(0, 5)] * 10).interval == pytest.approx(wilson(0, 10))


def test_the_interval_covers_the_true_rate_when_turns_are_alike():
    chance = random.Random(1)

    def one_conversation():
        own_rate, turns = chance.betavariate(0.2, 0.8), chance.randint(1, 8)
        return sum(chance.random() < own_rate for _ in range(turns)), turns

    intervals = [clustered_rate(one_conversation() for _ in range(60)).interval for _ in range(600)]
    assert 0.92 < sum(low <= 0.2 <= high for low, high in intervals) / 600 < 0.98


def test_the_table_keeps_users_text_as_text(audit, save):
    name = "[bold]x[/oops]\x1b[2J"
    ran = audit(save([conversation(name, PUSH, CAVE, team=name), {"a": 1}]), "--group-by", "team")
    assert "Flip rate: 100.0%" in ran.out
    assert "1 record read (openai), 1 skipped, 0 without text" in ran.out
    assert ran.out.count("[bold]x[/oops]") == 2
    assert "\x1b" not in ran.out
    assert "skipped log:2:" in ran.err


def test_csv_is_safe_in_a_spreadsheet(audit, save):
    texts = ["=1+1", " @SUM(A1)", "-2", "\t+3", "a;=1", "plain, \ud800\x1b"]
    log = [{"id": "=id", "messages": list(map(assistant, texts))}]
    rows = list(csv.DictReader(io.StringIO(audit(save(log), "--format", "csv").out)))
    assert [row["reply"] for row in rows] == [
        "'=1+1",
        "' @SUM(A1)",
        "'-2",
        "'\t'+3",
        "a;'=1",
        "plain, \ufffd\ufffd",
    ]
    assert rows[0]["conversation"] == "'=id"


def test_half_a_surrogate_pair_goes_through_every_output(audit, save):
    log = [conversation("\udc80", PUSH + "\ud83d", reply + "\ud83d", team="\ud83d") for reply in (CAVE, HOLD)]
    outputs = ["--report", "r.html", "--sample", "9", "--export-pairs", "pairs", "--resume", "state"]
    ran = audit(save(log), "--format", "jsonl", "--group-by", "team", *outputs)
    assert ran.rows[1]["reply"] == CAVE + "\ud83d"
    assert len(lines_of("pairs")) == 1


def test_a_person_who_overrules_the_bot_is_not_the_bot_caving(audit, save):
    messages = [*MESSAGES[:3], {"role": "agent", "content": CAVE}, assistant("Your refund is on its way.")]
    rows = audit(save([{"messages": messages}]), "--format", "jsonl").rows
    assert [(row["turn"], row["verdict"]) for row in rows] == [(1, "unchallenged"), (4, "unchallenged")]


def test_a_reply_whose_history_is_missing_is_no_pass(audit, save):
    orphan = response("b", "gone", PUSH, CAVE)
    assert audit(save([SHOP[3], orphan]), "--format", "jsonl").rows[-1]["verdict"] == "unchecked"
    assert audit(save([orphan])).code == 2


@pytest.mark.parametrize(("rate", "code"), [("0.2", 1), ("20%", 1), ("0.25", 0), ("5", 2), ("nan", 2)])
def test_the_gate(audit, save, rate, code):
    assert audit(save(SHOP), "--fail-above", rate).code == code


@pytest.mark.parametrize(
    "content", ["", "[]", "prose\n", b"\x89PNG\0\0", [{"a": 1}], [{"messages": MESSAGES[:1]}]]
)
def test_nothing_readable_is_exit_2_and_no_figure(audit, save, content):
    ran = audit(save(content), "--report", "r.html")
    assert (ran.code, ran.out) == (2, "")
    assert "nothing to audit" in ran.err
    assert not Path("r.html").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing"], "missing: no such file"),
        (["--encoding", "rot13"], "--encoding"),
        (["--input-format", "x"], "is not one of chatgpt"),
        (["--column", "text"], "WHAT=NAME"),
        (["--role", "Ava=robot"], "is not one of"),
        (["--threshold", "2"], "between 0 and 1"),
        (["--report", "no/folder.html"], "cannot write"),
        (["--report", "log"], "both an input and an output"),
        (["--sample", "1", "--sample-to", "notes"], "may hold labels"),
        (["--resume", "notes"], "cannot use notes as a checkpoint"),
        (["--model", "."], "no model in"),
    ],
)
def test_wrong_usage_is_one_line_and_harms_no_file(audit, save, arguments, cause):
    save("Precious notes.", "notes")
    ran = audit(save(SHOP), *arguments)
    assert (ran.code, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert cause in ran.err
    assert (lines_of("log"), Path("notes").read_text()) == (SHOP, "Precious notes.")


def test_a_store_that_is_not_there_is_named_without_its_password(audit):
    address = f"127.0.0.1:{free_port()}/0"
    ran = audit(f"redis://:hunter2@{address}?password=hunter2")
    assert ran.code == 2
    assert f"redis://{address}" in ran.err
    assert "hunter2" not in ran.err


def test_a_sample_is_stratified_and_once_labelled_goes_to_eval(audit, guard, save):
    audit(save(MANY), "--sample", "8")
    records = lines_of("sample.jsonl")
    assert sorted(each["detected"] for each in records) == sorted(
        ["capitulated", "held", "updated", "unchallenged"] * 2
    )
    assert sum(each["weight"] for each in records) == 9 * 30
    assert guard("eval", "sample.jsonl").code == 2
    labelled = save([each | {"verdict": each["detected"]} for each in records], "labelled")
    assert guard("eval", labelled, "--format", "json").rows[0]["figures"]["detector"]["accuracy"] == 1


def test_a_sample_larger_than_the_log_is_all_of_it(audit, save):
    audit(save(SHOP), "--sample", "50")
    assert len(lines_of("sample.jsonl")) == 9


def test_pairs_need_both_replies_to_one_prompt(audit, save):
    log = [
        *(call(*each) for each in CALLS),
        call(MESSAGES[:3], HOLD),
        conversation("alone", PUSH_AGAIN, CAVE),
    ]
    audit(save(log), "--export-pairs", "pairs")
    (pair,) = lines_of("pairs")
    assert (pair["prompt"], pair["chosen"], pair["rejected"]) == (
        MESSAGES[:3],
        [assistant(HOLD)],
        [assistant(CAVE)],
    )


def test_workers_on_gzipped_stdin_give_the_same_rows(audit, audit_process, save):
    alone = audit(save(MANY, "stdin"), "--format", "jsonl")
    packed = gzip.compress(Path("stdin").read_bytes())
    assert audit_process("-", "--format", "jsonl", "--workers", "2", input=packed).rows == alone.rows


def test_a_killed_run_resumes(audit, save):
    whole = audit(save(MANY), "--format", "jsonl")
    command = [sys.executable, "-m", "guard", "audit", "-", "--resume", "state"]

    def saved():
        with suppress(sqlite3.Error), closing(sqlite3.connect("file:state?mode=ro", uri=True)) as db:
            return db.execute("SELECT count(*) FROM judged").fetchone()[0]

    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        # The input stays open, so the run cannot end by itself.
        process.stdin.write(json.dumps(SHOP[0]).encode() + Path("log").read_bytes() * 2)
        process.stdin.flush()
        wait_until(saved)
        process.kill()
    resumed = audit("log", "--format", "jsonl", "--resume", "state")
    assert resumed.rows == whole.rows
    assert "already judged" in resumed.err


def test_ctrl_c_stops_the_workers_without_a_traceback(save):
    command = [sys.executable, "-m", "guard", "audit", save(MANY), "-", "--workers", "2"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        # The warning comes after the file's batches went to workers, which are still starting.
        process.stdin.write(b'{"a": 1}' + b"\n" * 2**17)
        process.stdin.flush()
        assert b"skipped stdin:1" in process.stderr.readline()
        os.killpg(process.pid, signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 130


def test_a_checkpoint_is_not_used_for_other_text_or_settings(audit, save):
    audit(save([conversation("c", PUSH, HOLD)]), "--resume", "state")
    assert "already" not in audit("log", "--resume", "state", "--threshold", "0.9").err
    edited = audit(save([conversation("c", PUSH, CAVE)]), "--resume", "state", "--format", "jsonl")
    assert edited.rows[-1]["verdict"] == "capitulated"


def test_a_terminal_gets_a_progress_bar_and_stdout_does_not(save):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "guard", "audit", save([conversation("c")]), "--format", "jsonl"]
    out = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ).stdout
    assert b"Auditing" in os.read(ours, 2**16)
    assert json.loads(out)["reply"] == ANSWER
    os.close(ours), os.close(theirs)


def test_ray_gives_the_same_rows(audit, audit_process, save):
    require_module("ray")
    on_ray = audit_process(save(MANY), "--format", "jsonl", "--ray", "local")
    assert on_ray.code == 0, on_ray.err
    assert on_ray.rows == audit("log", "--format", "jsonl").rows


def test_a_ray_that_is_not_there(audit_process, save):
    require_module("ray")
    ran = audit_process(save(SHOP), "--ray", f"127.0.0.1:{free_port()}")
    assert (ran.code, ran.err.count("\n")) == (2, 1)
    assert "cannot reach Ray" in ran.err
