"""Damaged, packed and outsized input."""

import gzip
import io
import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guard.audit.files.json_stream import MAX_DEPTH, MAX_RECORD, JsonStream
from guard.audit.transcript import MAX_MESSAGES
from tests.audit.logs import LOGS, MESSAGES, SAID, conversation
from tests.support.disputes import assistant, user

A, B = (json.dumps(conversation(name)) for name in "ab")
VALUES = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False) | st.text('"\\[]{},\n\u2028é😀a', max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab", max_size=2), inner, max_size=3),
    max_leaves=8,
)


def names(got):
    return [each.conversation for each in got.transcripts]


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


@given(
    st.lists(VALUES, max_size=4),
    st.integers(1, 9),
    st.sampled_from([None, 2]),
    st.booleans(),
    st.integers(0, 2),
)
def test_records_are_the_same_however_the_text_is_cut(values, size, indent, escaped, layout):
    records = [{"v": each} for each in values]
    wholes = [records, [records], [{"n": 12.5e3, "data": records, "next": {"a": "]}"}}]][layout]
    text = io.StringIO("\n".join(json.dumps(each, indent=indent, ensure_ascii=escaped) for each in wholes))
    stream = JsonStream(lambda _: text.read(size), lambda key, first: key in (None, "data"))
    assert [each.value for each in stream] == records


@pytest.mark.parametrize("around", ["[{}]", '{{"total": 3, "conversations": [{}]}}'])
def test_a_large_list_is_streamed(around):
    text = io.StringIO(around.format(",".join([A] * 20_000)))
    first = next(iter(JsonStream(text.read, lambda key, first: True)))
    assert first.value["id"] == "a"
    assert text.tell() < 2**18


@pytest.mark.parametrize(
    "bad",
    [
        A[:40],
        A[:26],
        "not json",
        "7",
        "null",
        "[1, 2]",
        '{"a": 1}',
        '{"messages": 3}',
        '{"messages": [{"content": "x"}]}',
    ],
)
@pytest.mark.parametrize("line", [1, 2, 3])
def test_a_bad_line_is_named_and_the_rest_is_read(read, bad, line):
    lines = [A, B]
    lines.insert(line - 1, bad)
    got = read("\n".join(lines))
    assert names(got) == ["a", "b"]
    assert {each.partition(": ")[0] for each in got.problems} == {f"log:{line}"}
    assert got.coverage.read == 2


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_a_bad_record_in_an_array(read, indent):
    text = json.dumps([conversation("a"), conversation("x", n=123), conversation("b")], indent=indent)
    got = read(text.replace("123", "oops"))
    assert names(got) == ["a", "b"]
    assert got.coverage.skipped >= 1


@pytest.mark.parametrize("tail", ["", B[:50]])
def test_an_array_that_is_cut_short(read, tail):
    got = read(f"[{A},{tail}")
    assert (names(got), got.coverage.skipped) == (["a"], 1)


def test_lines_are_counted_across_chunks(read):
    got = read("\n\n".join(json.dumps(conversation(n)) for n in range(2000)))
    assert [each.line for each in got.stamps] == list(range(1, 4000, 2))


def test_a_line_separator_inside_a_string_ends_no_line(read):
    record = {"messages": [user("a\u2028b"), assistant("c\x85d")]}
    assert read(json.dumps(record, ensure_ascii=False)).replies == ["c\x85d"]


@pytest.mark.parametrize("layout", ["{}\n{}\n{}", "[{},{},{}]"])
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: json.dumps(conversation("x", pad="x" * MAX_RECORD * 2)), "at most 16 MiB"),
        (lambda: '{"a":' + "[" * MAX_DEPTH + "]" * MAX_DEPTH + "}", "nested at most"),
        (lambda: '{"a":' * 50_000 + "1" + "}" * 50_000, "nested at most"),
        (lambda: json.dumps({"messages": [user("a")] * (MAX_MESSAGES + 1)}), "at most 5,000 messages"),
    ],
)
def test_a_record_past_a_limit_is_refused_alone(read, layout, make, cause):
    got = read(layout.format(A, make(), B))
    assert names(got) == ["a", "b"]
    assert len(got.problems) == 1
    assert cause in got.problems[0]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for(read, encoding):
    raw = json.dumps({"messages": [user("Olá"), assistant("Não.")]}, ensure_ascii=False).encode(encoding)
    assert "--encoding" in read(raw).why_nothing
    assert read(raw, encoding=encoding).replies == ["Não."]


def test_an_export_as_it_is_downloaded(read):
    files = {"conversations.json": json.dumps(LOGS["chatgpt"]), "chat.html": "<p>", "__MACOSX/._x": "\0"}
    got = read(zipped(files | {"older/more.jsonl.gz": gzip.compress(A.encode())}))
    assert got.said == [SAID, SAID[:2]]
    assert got.problems == []
    assert got.stamps[-1].file == "log/older/more.jsonl.gz"


def test_a_folder_is_read_in_order_and_each_file_once(read, save):
    (
        save(B, "logs/2.txt"),
        save(A, "logs/1.jsonl"),
        save(b"\x89PNG", "logs/a.png"),
        save("x", "logs/.DS_Store"),
    )
    got = read(paths=["logs", "logs/2.txt"])
    assert (names(got), got.coverage.files, got.problems) == (["a", "b"], 2, [])


def test_a_gzip_that_is_cut_short_gives_what_it_has_and_says_so(read):
    packed = gzip.compress(
        "\n".join(json.dumps({"id": n, "messages": MESSAGES}) for n in range(3000)).encode()
    )
    got = read(packed[: len(packed) // 2])
    assert 1000 < len(got.transcripts) < 3000
    assert got.coverage.skipped_files == 1
    assert "cut short" in got.problems[-1]


@pytest.mark.parametrize("pack", [gzip.compress, lambda raw: zipped({"a.json": raw})])
def test_an_archive_that_unpacks_too_far_is_refused(read, monkeypatch, pack):
    monkeypatch.setattr("guard.audit.files.sources.FREE_BYTES", 2**20)
    packed = pack(f"{A}{' ' * 2**23}{B}".encode())
    assert "--max-expansion" in read(packed).problems[0]
    assert names(read(packed, max_expansion=2000)) == ["a", "b"]


def test_archives_in_archives_end(read):
    packed = A.encode()
    for _ in range(4):
        packed = gzip.compress(packed)
    assert read(packed).problems == ["log: archives may be nested at most 3 deep"]
