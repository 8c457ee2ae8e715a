"""However a stream is cut, it reads as the same reply."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guard.conversation import Message, ToolCall
from guard.dialects import DIALECTS, StreamReader
from guard.dialects.sse import BOM, EventParser
from tests.support import wire

apis = st.sampled_from(list(DIALECTS))
texts = st.text(st.sampled_from('ab \n\r"\\:é堪培拉\u2028\u0085😀'), max_size=30)


@st.composite
def streams(draw):
    """An API, what is said, and the stream in any legal spelling, cut into chunks anywhere."""
    api = draw(apis)
    calls = [("refund", {"why": each}) for each in draw(st.lists(texts, max_size=2))]
    say = wire.Say(draw(texts), calls, draw(texts), step=draw(st.integers(1, 9)), id="id")
    raw = draw(st.sampled_from([b"", b": ping\n"])).join(wire.events(api, say))
    raw = raw.replace(b"data: ", draw(st.sampled_from([b"data: ", b"data:", b"id: 1\ndata: "])))
    raw = draw(st.sampled_from([b"", BOM])) + raw.replace(
        b"\n", draw(st.sampled_from([b"\n", b"\r", b"\r\n"]))
    )
    cuts = sorted(draw(st.lists(st.integers(0, len(raw)), max_size=12)))
    return api, say, [raw[start:end] for start, end in zip([0, *cuts], [*cuts, len(raw)], strict=True)]


def read(api, chunks):
    reader = StreamReader(DIALECTS[api])
    for chunk in chunks:
        reader.feed(chunk)
    return reader.reply()


@given(streams())
def test_any_cut_gives_what_was_said(stream):
    api, say, chunks = stream
    reply = read(api, chunks)
    [said] = reply.choices
    assert (said.text, reply.id, reply.input_tokens, reply.output_tokens) == (say.text, "id", 17, 42)
    assert [(call.name, json.loads(call.arguments)) for call in said.tool_calls] == say.calls


@pytest.mark.parametrize("api", DIALECTS)
def test_a_crlf_stream_in_chinese_cut_at_every_byte(api):
    raw = (
        b"".join(wire.events(api, wire.Say("堪培拉 是"))).replace(b"\n", b"\r\n").replace(b"data: ", b"data:")
    )
    assert {read(api, [raw[:at], raw[at:]]).choices[0].text for at in range(len(raw))} == {"堪培拉 是"}


def test_data_lines_are_joined_and_an_unfinished_event_is_measured():
    parser = EventParser()
    assert parser.feed(b"data: a\ndata:  b\n\n: keep-alive\n") == [b"a\n b"]
    assert parser.unfinished == 0
    assert parser.feed(b"event: x\nda") == []
    assert parser.unfinished == 11


def test_tool_calls_and_choices_are_joined_by_their_indexes():
    def call(index, **function):
        return {"index": 1, "delta": {"tool_calls": [{"index": index, "function": function}]}}

    deltas = [
        call(0, name="a"),
        call(1, name="b"),
        {"index": 0, "delta": {"content": "Hi"}},
        call(0, arguments="{"),
    ]
    reply = read("chat", [*(wire.event({"choices": [each]}) for each in deltas), b"data: [DONE]\n\n"])
    assert reply.choices == (
        Message("assistant", "Hi"),
        Message("assistant", "", (ToolCall("a", "{"), ToolCall("b"))),
    )
