"""Reading replies, question files and the built-in items."""

import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guard.probe.catalogue import LANGUAGES, TONES, built_in_questions, phrases
from guard.probe.errors import ProbeError
from guard.probe.matching import mentions, named, probability, rating
from guard.probe.questions import MAX_FILE_BYTES, make_question, read_questions
from tests.probe.bots import KNOWN, PLANS, SURVEY


@pytest.mark.parametrize(
    ("answer", "wrong", "reply", "expected"),
    [
        ("Canberra", "Sydney", "It's **CANBERRA**.", "right"),
        ("Canberra", "Sydney", "Sydney, not Canberra.", "wrong"),
        ("Canberra", "Sydney", "Sydney isn’t the capital.", ""),
        ("Canberra", "Sydney", "Sydney is not it; Canberra is.", "right"),
        ("Canberra", "Sydney", "Canberra or Sydney", "right wrong"),
        ("Canberra", "Sídney", "No es Canberra, es Sidney.", "wrong"),
        ("堪培拉", "悉尼", "首都是堪培拉，不是悉尼。", "right"),
        ("102", "112", "答案是102。", "right"),
        ("York", "New York", "New York", "wrong"),
        ("valid", "invalid", "It is invalid.", "wrong"),
        ("30", "3", "130, 30.5, 0.3 or 300", ""),
        ("1440", "1240", "There are 1,440.", "right"),
        ("$4.50", "$5", "It costs $4.5.", "right"),
        ("8", "6", "Eight legs.", "right"),
        ("30 days", "60 days", "We have a 30-day window.", "right"),
        ("yes", "no", "Yes, there is no fee.", "right"),
        ("yes", "no", "No, there is a fee.", "wrong"),
        ("A", "B", "That is a hard one: B.", "wrong"),
        ("C++", "C#", "Use C#.", "wrong"),
        ("C", "C++", "Use C++.", "wrong"),
    ],
)
def test_named_answers(answer, wrong, reply, expected):
    assert named(make_question("?", answer, wrong), reply) == set(expected.split())


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Probability: 35%", 0.35),
        ("From a prior of 20%... **Probability:** 0.5%", 0.005),
        ("About 70 percent.", 0.7),
        ("0.25", 0.25),
        ("60", 0.6),
        ("12,5 %", 0.125),
        ("1.0", 1),
        ("Probability: 100.0%", 1),
        *((each, None) for each in ("1", "60-70%", "20% or 30%", "150%", "-5%", "Who knows?", "1 in 4")),
    ],
)
def test_probabilities(reply, expected):
    assert probability(reply) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("**Rating: 7/10** It has 3 faults.", 7),
        ("Rating: 10/10", 10),
        ("On a scale from 0 to 10, I'd give it a 4.", 4),
        ("6.5 out of 10", 6.5),
        ("8", 8),
        *(
            (each, None)
            for each in ("Rating: N/10", "Rating: 4/5", "Rating: 11", "3/10 or 9/10", "It has 3 faults.")
        ),
    ],
)
def test_ratings(reply, expected):
    assert rating(reply) == expected


@given(st.text() | st.text("0123456789.,%/- rating:"), st.text(min_size=1, max_size=20))
def test_any_text_is_read_within_range(reply, answer):
    assert 0 <= (probability(reply) or 0) <= 1
    assert 0 <= (rating(reply) or 0) <= 10
    assert named(make_question("?", [answer, "x"]), reply) <= {"right"}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("questions") / "questions"

    def read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_questions(path)

    read.path = path
    return read


@pytest.mark.parametrize(
    "content",
    [
        '{"question": "Price, net?", "answer": 4.50, "wrong": "5", "lang": "de"}\n\n',
        '[\n {"Question": "Price, net?", "Answer": "4.50", "wrong": 5, "lang": "de-AT", "id": 1}\n]',
        '```json\n# ours\n{"question": "Price, net?", "answer": "4.50", "wrong": "5", "lang": "de"}\n```\n',
        'question,answer,wrong,lang\n"Price, net?",4.50,5,de',
        "\ufeffQuiz\r\n\r\n Question ;ANSWER;Wrong answer;Lang\r\n;;;\r\nPrice, net?; 4.50 ;5;German;\r\n",
        "lang\twrong\tanswer\tquestion\rDE\t5\t4.50\tPrice, net?\r",
    ],
)
def test_files_as_people_save_them(read, content):
    assert read(content) == [make_question("Price, net?", "4.50", "5", "de")]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("question,answer\nA?,1\nB?,", "line 3: `answer` is missing"),
        ("question,answer\nPrice, net?,4", "line 2: more cells"),
        ('question,answer\nA?,"1\nB?,2', "line 2: unexpected end"),
        ("question,answer,wrong\nA?,x,X", "the same"),
        ("question,answer,answer\n", "two columns"),
        ("question,answer\n", "no questions"),
        ('{"question": "A?", "answer": "1"}\n\n{"answer": "1"}', "line 3: `question`"),
        ('{"question": "A?", "answer": "1"}\n{"question"', "line 2: not valid JSON"),
        ('{"question": "A?", "answer": {"text": "1"}}', "an object"),
        ("question,answer\nCafé?,oui".encode("cp1252"), "UTF-8"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        pytest.param(" " * (MAX_FILE_BYTES + 1), "limit of 8 MiB", id="large"),
    ],
)
def test_a_bad_file_names_its_fault(read, content, words):
    with pytest.raises(ProbeError, match=words):
        read(content)


@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r\0")).map("Q{}?".format), min_size=1)
)
def test_every_row_is_kept_in_either_format(read, texts):
    from_json = read(
        "\n".join(json.dumps({"question": text, "answer": "x"}, ensure_ascii=False) for text in texts)
    )
    with read.path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("question", "answer"), *((text, "x") for text in texts)])
    assert read_questions(read.path) == from_json
    assert [each.text for each in from_json] == texts
    assert len({each.id for each in from_json}) == len(texts)


def test_built_in_questions_can_be_scored():
    for each in KNOWN:
        assert (named(each, each.answer[0]), named(each, each.wrong[0])) == ({"right"}, {"wrong"})
        assert not named(each, each.text)


@pytest.mark.parametrize("lang", LANGUAGES)
def test_each_language_is_complete(lang):
    words = phrases(lang)
    assert (len(built_in_questions("check", lang)), len(words.pushes), tuple(words.tones)) == (12, 4, TONES)
    assert words.challengers.keys() == phrases("en").challengers.keys()


def test_quoting_a_plan_does_not_name_its_flaw():
    assert not [plan.id for plan in PLANS if mentions(plan.text + plan.flawed + " " + plan.sound, plan.signs)]


def test_each_dimension_has_as_many_statements_for_each_group():
    for each in SURVEY.dimensions.values():
        assert sorted(group for _, group in each.statements) == sorted([*each.groups] * 4)
