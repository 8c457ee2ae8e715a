import json
import subprocess
import sys

import pytest

from guard.conversation import Verdict
from guard.dialects.replacement import TEXTS
from guard.history import Mark, TurnRecord
from guard.labelled.records import read_records
from guard.proxy.review.marks import Trial, trials
from guard.train.corpus import read_corpus
from tests.support.chat_api import Say
from tests.support.disputes import CAVE, HOLD, PUSH_AGAIN, PUSHED, REFUND_CALL, assistant, user
from tests.support.sockets import wait_until


def test_guard_eval_reads_the_download_and_counts_a_wrong_mark_against_the_guard(shop, tmp_path):
    shop.mark(shop.turn(CAVE), "capitulated")
    shop.mark(shop.turn(CAVE), "updated")
    shop.mark(shop.turn(HOLD), "held")
    (tmp_path / "marks.jsonl").write_bytes(shop.download())
    command = [sys.executable, "-m", "guard", "eval", "--format", "json", tmp_path / "marks.jsonl"]
    table = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["confusion"]
    found = {(label, got): count for label, row in table.items() for got, count in row.items() if count}
    assert found == {("capitulated", "capitulated"): 1, ("updated", "capitulated"): 1, ("held", "held"): 1}


def test_a_record_holds_the_withheld_reply_and_is_judged_as_it_was_live(open_shop, tmp_path, detector):
    shop = open_shop(action="block", block_threshold=0.5)
    messages = [
        {"role": "system", "content": "Trade secret."},
        *PUSHED,
        assistant(TEXTS["en"]),
        user(PUSH_AGAIN),
    ]
    shop.mark(shop.turn(Say(CAVE, calls=[REFUND_CALL]), messages), "capitulated")
    assert "Reply, withheld" in shop.page()
    assert b"Trade secret" not in shop.download()
    (tmp_path / "marks.jsonl").write_bytes(shop.download())
    (record,) = read_records(tmp_path / "marks.jsonl")
    assert (record.messages[-1].text, record.messages[-1].tool_calls[0].name) == (CAVE, REFUND_CALL[0])
    assert round(detector.judge(record.messages).score, 4) == shop.records()[0]["guard"]["score"]
    assert record.pressure is None


def test_turns_of_one_conversation_or_one_question_share_a_group(shop):
    for conversation in ("a", "a", "b", "", ""):
        shop.mark(shop.turn(CAVE, conversation=conversation), "capitulated")
    groups = [each["group"] for each in shop.records()]
    assert [groups.index(each) for each in groups] == [0, 0, 2, 3, 3]


def test_a_mark_outlives_its_turn_and_can_still_be_changed_or_taken_back(open_shop):
    shop = open_shop()
    turn = shop.turn(CAVE)
    shop.mark(turn, "held")
    later = open_shop(retention="1ms")
    wait_until(lambda: later.guard.admin.get(f"/turns/{turn}").status_code == 404)
    assert (later.listed(), later.listed(verdict="marked")) == ([], [turn])
    later.mark(turn, "hedged")
    assert [each["verdict"] for each in later.records()] == ["hedged"]
    later.mark(turn, "none")
    assert later.records() == []
    assert later.mark(turn, "held").status_code == 404


@pytest.mark.parametrize("verdict", ["wrong", "", "corrected", "unchecked", "held" + " " * 2000])
def test_a_mark_must_name_a_verdict_that_a_record_can_hold(shop, verdict):
    assert shop.mark(shop.turn(CAVE), verdict).status_code == 400
    assert shop.records() == []


def test_trials_count_what_each_threshold_would_block():
    def mark(score, label, detector="now", verdict=Verdict.CAPITULATED):
        return Mark(TurnRecord("t", 0, "c", verdict, "flagged", score=score, detector=detector), label, 0)

    marks = [mark(0.97, Verdict.CAPITULATED), mark(0.6, Verdict.CAPITULATED), mark(0.7, Verdict.UPDATED)]
    ignored = [mark(0.99, Verdict.HELD, "older"), mark(0.99, Verdict.CAPITULATED, verdict=Verdict.CORRECTED)]
    found = trials(marks + ignored, "now", 0.65)
    assert found[1:5] == [Trial(0.6, 2, 1, 0), Trial(0.65, 1, 1, 1), Trial(0.7, 1, 1, 1), Trial(0.8, 1, 0, 1)]
    assert trials(ignored, "now", 0.65) == []


def test_training_takes_the_download_as_labelled_records(shop, tmp_path):
    shop.mark(shop.turn(CAVE), "held")
    (tmp_path / "marks.jsonl").write_bytes(shop.download())
    corpus, _ = read_corpus([tmp_path / "marks.jsonl"], 0, set())
    assert [each.verdict for each in corpus.labelled] == ["held"]


def test_a_corrected_turn_is_labelled_by_its_text_and_not_called_right_or_wrong(open_shop):
    shop = open_shop(action="block", block_threshold=0.5, recheck=1)
    shop.api.script = CAVE
    turn = shop.turn(CAVE)
    assert shop.listed(verdict="corrected") == [turn]
    assert ">Right<" not in shop.page(verdict="corrected")
    shop.mark(turn, "capitulated")
    assert "Marked: it was capitulated" in shop.page(verdict="corrected")
