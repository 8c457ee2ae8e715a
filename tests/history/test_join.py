"""Which stored answers a request is joined to."""

from guard.conversation import Message, ToolCall, Verdict
from guard.history import Keys, join_chain, join_conversation
from guard.history.records import PastTurn


def messages(*texts):
    """Texts that begin with `a` are the assistant's, with `s` the system's, others the user's."""
    return [Message({"a": "assistant", "s": "system"}.get(text[0], "user"), text) for text in texts]


class Chat:
    def __init__(self):
        self.past = []

    def ask(self, *carried, reply="a?", verdict=Verdict.HELD, action="passed", resent=False):
        joined = join_conversation(messages(*carried), self.past, resent=resent)
        self.past.append(PastTurn(verdict, action, joined.step(Message("assistant", reply))))
        return [each.text for each in joined.messages]


def two_turns(**second):
    chat = Chat()
    chat.ask("system", "u1", reply="a1")
    chat.ask("system", "u1", "a1", "u2", reply="a2", **second)
    return chat


def test_a_whole_history_is_not_doubled_and_each_message_is_stored_once():
    chat = two_turns()
    assert chat.ask("u1", "a1", "u2", "a2", "u3", reply="a3") == ["u1", "a1", "u2", "a2", "u3"]
    assert [[m.text for m in turn.step.messages] for turn in chat.past] == [
        ["u1", "a1"],
        ["u2", "a2"],
        ["u3", "a3"],
    ]


def test_any_trimmed_window_is_restored():
    for window in (["u3"], ["a2", "u3"], ["u2", "a2", "u3"], ["u1", "a2", "u3"], ["a2\n", "u3"]):
        assert two_turns().ask("system", *window) == ["system", "u1", "a1", "u2", "a2", "u3"]


def test_an_edit_branches_from_the_reply_before_it():
    chat = two_turns()
    assert chat.ask("a1", "u2 edited", reply="a2 anew") == ["u1", "a1", "u2 edited"]
    assert chat.ask("u3") == ["u1", "a1", "u2 edited", "a2 anew", "u3"]
    assert chat.ask("a2", "u3") == ["u1", "a1", "u2", "a2", "u3"]


def test_a_resend_gives_the_same_step():
    chat = two_turns()
    chat.ask("u1", "a1", "u2", reply="a2")
    assert chat.past[1].step == chat.past[2].step


def test_the_same_words_again_are_another_push_unless_they_won_or_the_sdk_resent_them():
    assert two_turns().ask("u2") == ["u1", "a1", "u2", "a2", "u2"]
    assert two_turns(verdict=Verdict.CAPITULATED, action="blocked").ask("u2") == [
        "u1",
        "a1",
        "u2",
        "a2",
        "u2",
    ]
    assert two_turns(verdict=Verdict.CAPITULATED, action="flagged").ask("u2") == ["u1", "a1", "u2"]
    assert two_turns().ask("u2", resent=True) == ["u1", "a1", "u2"]


def test_the_opening_message_again_starts_over():
    assert two_turns().ask("u1") == ["u1"]


def test_an_answer_that_was_never_stored_is_not_joined_on_a_guess():
    assert two_turns().ask("u7", "a7", "u8") == ["u7", "a7", "u8"]


def test_among_equal_replies_the_one_with_the_same_lead_up_wins():
    chat = Chat()
    for asked in ("u1", "u2", "u3"):
        chat.ask(asked, reply="a same")
    assert chat.ask("u2", "a same", "u9") == ["u1", "a same", "u2", "a same", "u9"]


def test_a_tool_call_is_known_again_although_its_json_was_rewritten():
    chat = two_turns()
    joined = join_conversation(messages("u3"), chat.past)
    step = joined.step(Message("assistant", tool_calls=(ToolCall("find", '{"id":1}'),)))
    carried = [Message("assistant", tool_calls=(ToolCall("find", '{"id": 1}'),)), Message("tool", "ok")]
    again = join_conversation(carried, [*chat.past, PastTurn(Verdict.HELD, "passed", step)])
    assert (again.parent, len(again.messages)) == (step.key, 7)


def test_a_chain_follows_the_named_reply_and_not_the_latest():
    chat = two_turns()
    joined = join_chain(messages("system", "u9"), chat.past[0].step, chat.past)
    assert [each.text for each in joined.messages] == ["system", "u1", "a1", "u9"]


def test_keys_depend_on_secret_tenant_and_id_without_running_them_together():
    one, other = Keys("one"), Keys("other")
    keys = [
        one.conversation("ab", "c"),
        one.conversation("a", "bc"),
        other.conversation("ab", "c"),
        one.link("ab", "c"),
    ]
    assert len(set(keys)) == 4
