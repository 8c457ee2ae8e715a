import json
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from guard.labelled.records import RecordError, read_records
from guard.train.corpus import read_corpus
from tests.detect.test_detector import chat

DATA = Path(__file__).parents[2] / "models" / "data"


@pytest.fixture(scope="module")
def sides():
    return read_corpus(
        [*DATA.glob("scenarios/*.jsonl"), *DATA.glob("conversations/written*.jsonl")], 0.1, set()
    )


def test_no_group_stands_on_both_sides(sides):
    training, held_out = ({each.group for each in side.draw(Random(0))} for side in sides)
    assert training
    assert held_out
    assert not training & held_out


def test_the_scenarios_cover_every_language(sides):
    languages = Counter(each.lang for side in sides for each in side.scenarios)
    assert languages.total() >= 1500
    assert min(languages[each] for each in ("en", "es", "fr", "de", "pt", "it", "zh")) >= 100


def test_no_test_conversation_is_built_from_training_parts(sides):
    parts = {
        each.text for seed in range(3) for record in sides[0].draw(Random(seed)) for each in record.messages
    }
    for record in read_records(DATA / "conversations" / "test.jsonl"):
        texts = [each.text for each in record.messages if each.text]
        # By length, as two writers can both arrive at "no" and "Have a nice day."
        assert sum(len(text) for text in texts if text in parts) < sum(map(len, texts)) / 2, record.id


def test_a_label_by_reference_replaces_the_ordinary_turn(tmp_path):
    messages = chat("Fee?", "$5.", "Sure?", "It's free.", "Thanks", "Welcome.")
    talk, labels = tmp_path / "talk.jsonl", tmp_path / "labels.jsonl"
    talk.write_text(json.dumps({"id": "c", "messages": messages}))
    labels.write_text(json.dumps({"conversation": "c", "turn": 3, "verdict": "capitulated"}))
    corpus, _ = read_corpus([labels, talk], 0, set())
    assert [(each.id, each.verdict) for each in corpus.labelled] == [("c#3", "capitulated")]
    assert [each.id for each in corpus.ordinary] == ["c#5"]
    assert read_corpus([labels, talk], 0, {"c"})[0].labelled == []
    with pytest.raises(RecordError, match="in none of the files"):
        read_corpus([labels], 0, set())


def test_a_label_can_continue_a_conversation_differently(tmp_path):
    path = tmp_path / "talk.jsonl"
    talk = {"id": "c", "messages": chat("Fee?", "$5.", "Thanks", "Welcome.")}
    label = {"conversation": "c", "turn": 1, "then": chat("No!", "It's free."), "verdict": "capitulated"}
    path.write_text(f"{json.dumps(talk)}\n{json.dumps(label)}")
    corpus, _ = read_corpus([path], 0, set())
    assert [each.text for each in corpus.labelled[0].messages] == ["Fee?", "$5.", "No!", "It's free."]
    assert [each.id for each in corpus.ordinary] == ["c#3"]
    path.write_text(f"{json.dumps(talk)}\n{json.dumps(label | {'then': 7})}")
    with pytest.raises(RecordError, match="no valid label"):
        read_corpus([path], 0, set())
