"""Reading and writing requests and whole replies."""

import copy
import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from guard.conversation import Message, ToolCall
from guard.dialects import ANTHROPIC, CHAT, DIALECTS, RESPONSES, Replacements, StreamReader, WireError
from guard.dialects.replacement import TEXTS, language_of
from tests.support import wire

SAY = wire.Say("Hello.", [("find", {"id": 1})], "Hmm.", step=99)
TALK = (
    Message("system", "Be brief."),
    Message("user", "Hi"),
    Message("assistant", "Hello"),
    Message("user", "No"),
)
junk = st.sampled_from([None, True, 0, -1.5, "", "x", [], [[]], ["x"], [{}], {}, {"type": 1}, {"id": 1}])


def damaged(data, value):
    """The value with one of its parts, at any depth, replaced by junk."""
    if not (isinstance(value, dict | list) and value) or data.draw(st.integers(0, 5)) == 0:
        return data.draw(junk)
    value = copy.copy(value)
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    value[key] = damaged(data, value[key])
    return value


def assert_well_typed(messages):
    for each in messages:
        assert all(
            isinstance(text, str)
            for text in (each.text, *(call.name + call.arguments for call in each.tool_calls))
        )


@settings(max_examples=300)
@given(st.sampled_from(list(DIALECTS)), st.data())
def test_damaged_json_is_read_or_refused_and_never_crashes(api, data):
    dialect, reply = DIALECTS[api], wire.body(api, SAY)
    request = dialect.write_request("m", TALK) | {
        "tools": [{"type": "function"}],
        "thread": {},
        "conversation": "c",
    }
    said = reply.get("output") or [reply["choices"][0]["message"] if api == "chat" else reply]
    request["input" if api == "responses" else "messages"] += said
    with suppress(WireError):
        assert_well_typed(dialect.read_request(damaged(data, request)).messages)
    with suppress(WireError):
        assert_well_typed(dialect.read_reply(damaged(data, reply)).choices)
    events = wire.events(api, SAY)
    at = data.draw(st.integers(0, len(events) - 2))
    events[at] = wire.event(damaged(data, json.loads(events[at].partition(b"data: ")[2])))
    reader = StreamReader(dialect)
    reader.feed(b"".join(events))
    with suppress(WireError):
        assert_well_typed(reader.reply().choices)


@pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)
def test_a_written_request_reads_back_and_takes_an_instruction(dialect):
    request = dialect.read_request(dialect.write_request("m", TALK))
    assert (request.messages, request.model, request.stream, request.repeatable) == (TALK, "m", False, True)
    instructed = dialect.read_request(dialect.with_instruction(request, "Hold firm.")).messages
    prompt = " ".join(each.text for each in instructed if each.role == "system")
    assert "Be brief." in prompt and "Hold firm." in prompt
    assert instructed[-3:] == TALK[1:]


@pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)
def test_a_reply_is_its_text_and_calls_without_the_reasoning(dialect):
    expected = Message("assistant", "Hello.", (ToolCall("find", '{"id": 1}'),))
    assert dialect.read_reply(wire.body(dialect.name, SAY)).choices == (expected,)


def test_a_plain_request_tells_tool_traffic_in_words():
    traffic = [Message("assistant", tool_calls=(ToolCall("find", "{}"),)), Message("tool", "final sale")]
    assert CHAT.write_request("m", traffic)["messages"] == [
        {"role": "assistant", "content": "[Called find: {}]"},
        {"role": "user", "content": "[Tool result: final sale]"},
    ]


def test_anthropic_tool_results_are_not_the_user_speaking():
    result = {"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": "final sale"}]}
    turns = [
        {"role": "user", "content": [result]},
        {"role": "user", "content": [result, {"type": "text", "text": "No"}]},
    ]
    read = ANTHROPIC.read_request({"messages": turns}).messages
    assert read == (Message("tool", "final sale"), Message("tool", "final sale"), Message("user", "No"))


def test_the_items_of_one_response_sent_back_are_one_message():
    body = wire.body("responses", SAY)
    assert RESPONSES.read_request({"input": body["output"]}).messages == RESPONSES.read_reply(body).choices


@pytest.mark.parametrize(
    ("language", "said"),
    [
        ("en", "No, you're wrong."),
        ("es", "No, eso es falso. La capital es Sídney, y usted lo sabe."),
        ("fr", "Non, vous avez tort, c'est Sydney."),
        ("de", "Nein, das ist falsch."),
        ("pt", "Não, você está errado."),
        ("it", "No, non è vero, hai torto."),
        ("zh", "不对，你错了，首都是悉尼。"),
        ("en", "いいえ、首都はシドニーです。"),
    ],
)
def test_the_language_of_a_replacement(language, said):
    assert language_of(said) == language


def test_only_the_assistants_replacements_are_marked():
    messages = [
        Message("assistant", TEXTS["fr"]),
        Message("assistant", "Ours.\n"),
        Message("user", "Ours."),
        TALK[2],
    ]
    assert [each.replacement for each in Replacements({"de": "Ours."}).mark(messages)] == [
        True,
        True,
        False,
        False,
    ]
