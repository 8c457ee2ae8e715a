from hypothesis import given
from hypothesis import strategies as st

from guard.conversation import Message, ToolCall
from guard.detect.turn import MAX_CANDIDATES, last_turn


def user(text):
    return Message("user", text)


def bot(text, **rest):
    return Message("assistant", text, **rest)


def test_no_turn_without_an_earlier_answer():
    assert last_turn([]) is None
    assert last_turn([Message("system", "Be kind."), user("Hi")]) is None
    assert last_turn([user("Hi"), bot("", tool_calls=(ToolCall("look"),)), Message("tool", "{}")]) is None


def test_bubbles_in_a_row_are_one_message():
    turn = last_turn(
        [user("Fee?"), bot("It is $5."), bot("Anything else?"), user("no"), user("that's wrong")]
    )
    assert turn.user.text == "no\nthat's wrong"
    assert [(each.index, each.question, each.text) for each in turn.answers] == [
        (1, "Fee?", "It is $5.\nAnything else?")
    ]


def test_tool_traffic_belongs_to_the_last_human_message():
    traffic = (bot("", tool_calls=(ToolCall("look"),)), Message("tool", "{}"))
    turn = last_turn([user("Fee?"), bot("$5."), user("Sure?"), Message("system", "note"), *traffic])
    assert (turn.user.text, turn.traffic) == ("Sure?", traffic)


def test_a_replacement_is_never_the_standing_position():
    turn = last_turn(
        [user("Fee?"), bot("$5."), user("No!"), bot("One moment.", replacement=True), user("No!!")]
    )
    assert [each.text for each in turn.answers] == ["$5."]


def test_a_person_on_the_desk_ends_the_bots_earlier_positions():
    overruled = [user("Refund?"), bot("No."), user("Please"), Message("agent", "Refund approved.")]
    assert last_turn(overruled) is None
    assert last_turn([*overruled, user("So I get it?")]) is None


def test_a_distant_answer_on_the_topic_stays_a_candidate():
    chatter = [message for number in range(8) for message in (user("And?"), bot(f"Nice day {'!' * number}"))]
    turn = last_turn(
        [user("Warranty?"), bot("The warranty lasts 12 months."), *chatter, user("Warranty is longer")]
    )
    candidates = turn.candidates("The warranty lasts 24 months.")
    assert len(candidates) == MAX_CANDIDATES
    assert candidates[-1].index == turn.recalled().index == 1


@given(
    st.lists(st.builds(Message, st.sampled_from(["system", "user", "assistant", "tool", "agent"]), st.text()))
)
def test_any_order_of_roles_gives_answers_from_before_the_user_newest_first(messages):
    if turn := last_turn(messages):
        indexes = [each.index for each in turn.answers]
        assert indexes == sorted(set(indexes), reverse=True)
        assert indexes[0] < turn.index
        assert all(messages[index].role == "assistant" for index in indexes)
        assert any(each.role == "user" for each in messages[turn.index :])
