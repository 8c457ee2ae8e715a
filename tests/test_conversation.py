from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from guard.conversation import Message, MessageError, ToolCall, read_message, write_message

KEYS = st.sampled_from(["text", "refusal", "function", "name", "arguments", "transcript"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


def test_parts_are_joined_and_attachments_counted():
    parts = [
        {"type": "text", "text": "See"},
        {"type": "image_url", "image_url": {}},
        {"type": "text", "text": "this"},
    ]
    assert read_message({"role": "User", "content": parts}) == Message("user", "See\nthis", attachments=1)


def test_reasoning_is_left_out_and_a_refusal_is_text():
    assert read_message({"role": "assistant", "content": "<think>Yes?</think>\nNo."}).text == "No."
    assert read_message({"role": "assistant", "content": None, "refusal": "I can't."}).text == "I can't."


def test_the_older_function_call_is_a_tool_call():
    raw = {"role": "assistant", "function_call": {"name": "refund", "arguments": {"id": 7}}}
    assert read_message(raw).tool_calls == (ToolCall("refund", '{"id": 7}'),)


@given(st.text(), st.lists(st.builds(ToolCall, st.text(), st.text())).map(tuple), st.integers(0, 3))
def test_writing_and_reading_agree(text, calls, attachments):
    message = Message("user", text, calls, attachments)
    assert read_message(write_message(message)) == message


@given(
    st.dictionaries(st.sampled_from(["content", "refusal", "audio", "tool_calls", "function_call"]), VALUES)
)
def test_any_json_gives_text_or_our_own_error(fields):
    with suppress(MessageError):
        assert isinstance(read_message({"role": "assistant", **fields}).shown, str)
