import csv
import io
import json
from datetime import datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from guard.audit.files.times import read_time
from tests.audit.logs import MESSAGES, NEW_YEAR, SAID, by_role
from tests.support.disputes import ANSWER, CAVE, PUSH, QUESTION

HEADER = ["conversation_id", "timestamp", "role", "text"]
ROWS = [[7, f"2026-01-01T00:00:0{n}Z", who, text] for n, (who, text) in enumerate(by_role("customer", "bot"))]
JANUARY_2 = NEW_YEAR + 86_400


def table(*rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def dated(*dates):
    return table(HEADER, *([n, each, "bot", "Hello."] for n, each in enumerate(dates)))


SAME = {
    "plain": table(HEADER, *ROWS),
    "semicolons and a mark": "\ufeffsep=;\r\n" + table(HEADER, *ROWS, delimiter=";"),
    "ids as fractions": table(HEADER, *ROWS[:2], *([7.0, *row[1:]] for row in ROWS[2:])),
    "tabs": table(HEADER, *ROWS, delimiter="\t"),
    "old line ends": table(HEADER, *ROWS, lineterminator="\r"),
    "title and gaps": table(["[Export] January"], [], HEADER, *ROWS[:2], ["", "", "", ""], HEADER, *ROWS[2:]),
    "other names": table([" Session ID", "Created At", "SPEAKER", "Message "], *ROWS),
    "newest first": table(HEADER, *ROWS[::-1]),
    "shuffled": table(HEADER, *(ROWS[n] for n in (1, 0, 3, 2))),
    "newest first, by the minute": table(
        HEADER, *([7, f"2026-01-01 09:0{n // 2}", *ROWS[n][2:]] for n in (3, 2, 1, 0))
    ),
    "numbered": table(["id", "turn", "role", "text"], *([7, n + 8, *ROWS[n][2:]] for n in (2, 0, 3, 1))),
    "one conversation": table(["role", "text"], *SAID),
    "exchanges": table(["chat", "question", "answer"], [7, QUESTION, ANSWER], [7, PUSH, CAVE]),
    "messages in a cell": table(["id", "messages"], [7, json.dumps(MESSAGES)]),
    "reply-to ids": table(
        ["tweet_id", "inbound", "text", "in_response_to_tweet_id"],
        *([n + 1, role == "user", text, n or ""] for n, (role, text) in reversed(list(enumerate(SAID)))),
    ),
    "a private note": table(
        [*HEADER, "private"], *ROWS[:3], [7, ROWS[2][1], "agent", "Rude.", "TRUE"], ROWS[3]
    ),
    "xlsx": workbook(
        Notes=[["Exported on Monday"]],
        Log=[
            ["Chats"],
            [],
            HEADER,
            *([7.0, datetime(2026, 1, 1, 0, 0, n), *row[2:]] for n, row in enumerate(ROWS)),
        ],
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_a_table_as_people_save_it(read, name):
    got = read(SAME[name])
    assert (got.said, got.replies, got.problems) == ([SAID], [ANSWER, CAVE], [])


def test_interleaved_conversations_and_cells_of_many_lines(read):
    got = read(
        table(HEADER, ROWS[0], [8, "", "user", "Hi"], [8, "", "bot", "a\r\n" + "b" * 200_000], ROWS[1])
    )
    assert got.replies == [ANSWER, "a\n" + "b" * 200_000]
    assert [each.line for each in got.stamps] == [6, 4]


def test_json_inside_a_cell_does_not_make_the_file_json(read):
    text = 'Here:\n{"a": 1}\nDone.'
    assert read(table(HEADER, [7, "", "bot", text])).replies == [text]


def test_daily_files_that_overlap(read):
    assert read(table(HEADER, *ROWS[1:]), table(HEADER, *ROWS[:3])).said == [SAID]


def test_files_without_times_are_not_mixed(read):
    said = [SAID[:2], SAID[2:]]
    assert (
        read(*(table(["chat", "role", "text"], *([1, *each] for each in part)) for part in said)).said == said
    )


def test_columns_and_roles_can_be_named(read):
    text = table(["Nr", "Wer", "Inhalt"], *([7, *each] for each in by_role("Kunde", "Ava")))
    columns = {"conversation": "nr", "role": "Wer", "text": "Inhalt"}
    assert "--column" in read(text).why_nothing
    assert "--role 'Kunde=assistant'" in read(text, columns=columns).why_nothing
    assert read(text, columns=columns, roles={"kunde": "user", "ava": "assistant"}).said == [SAID]


def test_an_unknown_speaker_leaves_a_gap_that_no_dispute_crosses(read):
    got = read(table(HEADER, *ROWS[:3], [7, ROWS[2][1], "Sam", "Refund it."], ROWS[3]))
    assert [role for role, _ in got.said[0]] == ["user", "assistant", "user", "agent", "assistant"]
    assert got.problems[0].startswith("log:5: unknown role")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (table(["Vorgang", "role", "text"], *([7, *each] for each in SAID)), "--column conversation="),
        (
            table(["id", "role", "text"], *([n, *each] for n, each in enumerate(SAID))),
            "--column conversation=",
        ),
        (
            table(HEADER, *([*row[:2], who, text] for row in ROWS for who, text in [("agent", "Hi")])),
            "=assistant",
        ),
        (table([*HEADER, "text"], *ROWS), "two columns are called 'text'"),
        (table(HEADER, *ROWS) + '7,,user,"Open\n7,,bot,Lost\n', "line 6: a quotation mark is never closed"),
        (
            table(HEADER, *ROWS, [7, "", "user", "Olá"]).encode("cp1252"),
            "line 6: not text in the expected encoding",
        ),
        (dated("02/01/2026"), "line 2: '02/01/2026' may be day or month first; say --date-order"),
        (dated("13/01/2026", "01/14/2026"), "line 3: '01/14/2026' breaks the order"),
        (b"PK\x03\x04 and no more", "damaged"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused_with_its_cause(read, content, cause):
    got = read(content)
    assert got.transcripts == []
    assert cause in got.why_nothing


def test_one_clear_date_or_the_option_settles_the_column(read):
    assert read(dated("02/01/2026", "13/01/2026")).stamps[0].time == JANUARY_2
    assert read(dated("01/02/2026", "01/13/2026")).stamps[0].time == JANUARY_2
    assert read(dated("02/01/2026"), day_first=True).stamps[0].time == JANUARY_2


def test_date_and_time_in_two_columns(read):
    got = read(table(["chat", "Date", "Time", "role", "text"], [1, "2026-01-02", "1:00 PM", "bot", "Hello."]))
    assert got.stamps[0].time == JANUARY_2 + 13 * 3600


@pytest.mark.parametrize(
    "written",
    [
        *(JANUARY_2, JANUARY_2 * 1000, f"{JANUARY_2}000000000", f"{JANUARY_2},0", 46024, "20260102"),
        *("2026-01-02T01:00:00+01:00", "2026/01/02", "02.01.2026", "2 Jan 2026", "January 2, 2026 12:00 AM"),
    ],
)
def test_spellings_of_a_time(written):
    assert read_time(written) == JANUARY_2


@pytest.mark.parametrize("written", [None, "", 3, True, "soon", "12:30", "02/01/2026", float("nan"), 10**400])
def test_what_is_no_time(written):
    assert read_time(written) is None


@given(st.text("0123456789-/.:+ TZJanPM", max_size=26))
def test_any_text_is_a_time_in_range_or_none(written):
    assert 0 < (read_time(written, True) or 1) < 2**33
