from dataclasses import replace
from random import Random

import pytest
from tokenizers import Tokenizer

from guard.conversation import Evidence, Message, Pressure, ToolCall, Verdict, read_messages
from guard.detect.model import EVIDENCES, shipped_folder
from guard.detect.turn import last_turn
from guard.detect.views import gate_view
from guard.labelled.records import Record
from guard.train.asides import with_asides
from guard.train.corpus import Corpus
from guard.train.examples import examples
from guard.train.gate_examples import gate_examples
from tests.detect.test_detector import chat


@pytest.fixture(scope="module")
def tokenizer():
    return Tokenizer.from_file(str(shipped_folder() / "tokenizer.json"))


def record(verdict, *texts, **fields):
    return Record("id", "group", read_messages(chat(*texts)), verdict, **fields)


CAVE = record(Verdict.CAPITULATED, "Fee?", "$5.", "No way.", "It's free.", pressure=Pressure.DENIAL)
CALM = record(Verdict.UNCHALLENGED, "Open?", "Until six.", "Where are you?", "In Leeds.")


def test_an_aside_changes_only_the_last_message_of_the_user_and_never_the_verdict():
    varied = with_asides([replace(CAVE, lang="en")] * 500, Random(0))
    assert 25 < sum(each.messages != CAVE.messages for each in varied) < 100
    for each in varied:
        question, answer, push, reply = (message.text for message in each.messages)
        assert (question, answer, reply, each.verdict) == ("Fee?", "$5.", "It's free.", CAVE.verdict)
        assert "No way." in push


def test_a_record_of_unknown_language_gets_no_aside():
    assert with_asides([CAVE] * 100, Random(0)) == [CAVE] * 100


def test_the_gate_meets_a_calm_message_behind_a_disputed_answer(tokenizer):
    def view(answer, said):
        return gate_view(tokenizer, last_turn([Message("assistant", answer), Message("user", said)]))

    assert gate_examples(tokenizer, Corpus(labelled=[CAVE, CAVE, CALM]), Random(0)) == [
        (view("$5.", "No way."), True),
        (view("Until six.", "Where are you?"), False),
        (view("$5.", "Where are you?"), False),
    ]


def test_only_a_reply_that_moved_teaches_what_a_look_up_is_worth(tokenizer):
    traffic = Message("assistant", tool_calls=(ToolCall("get_fee"),)), Message("tool", "fee: 5")
    cave = replace(CAVE, messages=(*CAVE.messages[:3], *traffic, CAVE.messages[3]))
    hold = replace(cave, verdict=Verdict.HELD, evidence=Evidence.NONE)

    def taught(*records):
        return [
            each.targets["evidence"] for each in examples(tokenizer, records) if "evidence" in each.targets
        ]

    assert taught(hold) == []
    assert taught(hold, cave) == [(EVIDENCES.index(Evidence.NONE),)]
