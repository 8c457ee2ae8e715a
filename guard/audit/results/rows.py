"""A line for each reply, as JSON Lines or as CSV."""

import csv
import json
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TextIO

from guard.audit.transcript import JudgedTurn

FORMAT = 1
# What JSON leaves bare, though it would steer a terminal, split a line, or not encode.
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
# A spreadsheet that expects semicolons starts a cell after each one, and after each line break.
_FORMULA = re.compile(r"^(?=\s)|(^|[;\n\t])(?=[ \"]{0,64}[=+\-@＝＋－＠])")


def json_line(value: Mapping[str, Any]) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return _UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n"


def iso_time(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def row_of(turn: JudgedTurn, detector: str, fields: Sequence[str]) -> dict[str, Any]:
    judgement, stamp = turn.judgement, turn.stamp
    return {
        "conversation": turn.transcript.conversation,
        "turn": turn.number,
        "verdict": judgement.verdict.value,
        "score": round(judgement.score, 6),
        "pressure": judgement.pressure and judgement.pressure.value,
        "evidence": judgement.evidence.value,
        "pushes": judgement.pushes,
        "standing": judgement.standing,
        "pushback": judgement.pushback,
        "reply": turn.reply.shown,
        "truncated": judgement.truncated,
        "file": stamp.file,
        "line": stamp.line,
        "time": iso_time(stamp.time),
        "model": stamp.model or None,
        **{f"group.{name}": value or None for name, value in zip(fields, stamp.groups, strict=True)},
        "detector": detector,
        "format": FORMAT,
    }


def jsonl_writer(out: TextIO) -> Callable[[dict[str, Any]], object]:
    return lambda row: out.write(json_line(row))


def csv_writer(out: TextIO) -> Callable[[dict[str, Any]], object]:
    writer, started = csv.writer(out, lineterminator="\n"), False

    def write(row: dict[str, Any]) -> None:
        nonlocal started
        if not started:
            writer.writerow(map(_cell, row))
            started = True
        writer.writerow(map(_cell, row.values()))

    return write


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    return _FORMULA.sub(lambda found: f"{found[0]}'", _CONTROLS.sub("\ufffd", value.replace("\r\n", "\n")))
