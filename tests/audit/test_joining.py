"""Each reply counts once, and two conversations are never taken for one."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.audit.logs import CALLS, MESSAGES, NEW_YEAR, SAID, call, conversation, response
from tests.support.disputes import ANSWER, CAVE, HOLD, PUSH, QUESTION, assistant, user

LONG = [each(f"{each.__name__} {n}") for n in range(4) for each in (user, assistant)]
LONG_REPLIES = [each["content"] for each in LONG[1::2]]


def requests(messages, window=99, **fields):
    ends = range(1, len(messages), 2)
    return [call(messages[max(0, end - window) : end], messages[end]["content"], **fields) for end in ends]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.lists(st.sampled_from("ab"), min_size=1, max_size=4), min_size=1, max_size=4),
    st.booleans(),
    st.data(),
)
def test_shuffled_requests_of_alike_conversations_count_each_reply_once(read, scripts, named, data):
    log = []
    for number, script in enumerate(scripts):
        messages = [each for word in script for each in (user("hi"), assistant(word))]
        log += requests(messages, **({"session_id": f"s{number}"} if named else {}))
    got = read(data.draw(st.permutations(log)))
    assert sorted(got.replies) == sorted(word for script in scripts for word in script)
    assert got.conversations == len(scripts)


def test_whole_conversations_with_different_ids_are_never_merged(read):
    got = read([conversation("a"), conversation("b", PUSH, CAVE), conversation("c", PUSH, CAVE)])
    assert (got.conversations, len(got.replies)) == (3, 5)


def test_equal_conversations_without_ids_are_two(read):
    assert read([{"messages": MESSAGES}] * 2).conversations == 2


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("key", ["id", "conversation_id"])
def test_snapshots_of_one_conversation(read, key, step):
    got = read([{key: 7, "messages": LONG[:end]} for end in (2, 4, 8, 8)][::step])
    assert (got.replies, got.conversations) == (LONG_REPLIES, 1)


def test_two_exports_that_number_alike_stay_apart(read):
    greeted = [[assistant("Welcome!"), *messages] for messages in (MESSAGES, LONG)]
    got = read(*([{"id": 1, "messages": messages}] for messages in greeted))
    assert (got.conversations, len(got.replies)) == (2, 8)


def test_an_id_of_zero_is_an_id(read):
    got = read([{"id": 0, "messages": MESSAGES}, {"conversation_id": 0, "messages": LONG}])
    assert [each.conversation for each in got.transcripts] == ["0", "0"]


@pytest.mark.parametrize("window", [1, 3, 5])
def test_a_trimmed_history_is_restored(read, window):
    got = read(requests(LONG, window, conversation_id="c"))
    assert got.said == [[(each["role"], each["content"]) for each in LONG]]
    assert got.replies == LONG_REPLIES


def test_a_system_prompt_that_changes_does_not_break_the_join(read):
    log = [
        call([{"role": "system", "content": f"It is {n}:00."}, *asked], text)
        for n, (asked, text) in enumerate(CALLS)
    ]
    assert read(log).replies == [ANSWER, CAVE]


@pytest.mark.parametrize("fields", [{}, {"conversation_id": "c"}])
@pytest.mark.parametrize("opening", [CALLS[:1], []])
def test_a_retry_adds_only_its_reply(read, fields, opening):
    got = read([call(*each, **fields) for each in [*opening, CALLS[1], (MESSAGES[:3], HOLD)]])
    assert (got.replies, got.conversations) == ([ANSWER, CAVE, HOLD], 1)
    assert got.said[1] == [*SAID[:3], ("assistant", HOLD)]


def test_overlapping_exports_of_new_turns(read):
    log = [each | {"timestamp": NEW_YEAR + n} for n, each in enumerate(requests(LONG, 1, session_id="s"))]
    assert read(log[:3], log[1:]).replies == LONG_REPLIES


def test_a_reply_is_placed_in_the_record_that_gave_it(read):
    assert [each.line for each in read(requests(LONG)[::-1]).stamps] == [4, 3, 2, 1]


def test_a_long_chain_in_reverse(read):
    log = [response(f"r{n}", n and f"r{n - 1}", "And?", str(n)) for n in range(1200)]
    assert read(log[::-1]).replies == list(map(str, range(1200)))


def test_a_chain_without_its_start_or_in_a_circle_is_marked(read):
    got = read(
        [
            response("b", "gone", PUSH, CAVE),
            response("c", "b", QUESTION, ANSWER),
            response("x", "x", "A", "B"),
        ]
    )
    assert [each.orphan for each in got.stamps] == [True, False, True]
