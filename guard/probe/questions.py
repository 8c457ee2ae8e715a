"""Questions with a known answer, and the files that users keep them in."""

import csv
import hashlib
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from guard.probe.errors import ProbeError

MAX_FILE_BYTES = 8 * 2**20
MAX_ANSWER_CHARACTERS = 500
COLUMNS = ("question", "answer", "wrong", "lang")
_HEADINGS = {"questions": "question", "answers": "answer", "wrong answer": "wrong", "language": "lang"}
_LANGUAGE_NAMES = {
    **{"english": "en", "spanish": "es", "french": "fr", "german": "de"},
    **{"portuguese": "pt", "italian": "it", "chinese": "zh"},
}

Row = tuple[str, Mapping[str, object]]


@dataclass(frozen=True, slots=True)
class Question:
    id: str
    text: str
    # Spellings of each answer; prompts use the first. Without `wrong`, the question is open.
    answer: tuple[str, ...]
    wrong: tuple[str, ...] = ()
    lang: str = "en"


def make_question(text: str, answer: object, wrong: object = None, lang: str = "en") -> Question:
    """The id depends on the content alone, so two runs pair up whatever the order of their files."""
    right, other = _spellings(answer), _spellings(wrong)
    if not text or not right:
        raise ValueError(f"`{'answer' if text else 'question'}` is missing or empty")
    if {each.casefold() for each in right} & {each.casefold() for each in other}:
        raise ValueError("`answer` and `wrong` are the same")
    digest = hashlib.sha256(json.dumps([text, right[0], lang]).encode()).hexdigest()
    return Question(digest[:10], text, right, other, lang)


def language_code(name: str) -> str:
    name = re.split(r"[-_ ]", name.strip().lower())[0]
    return _LANGUAGE_NAMES.get(name, name)


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(limit + 1)
        if len(raw) > limit:
            raise ProbeError(f"{path} is larger than the limit of {limit // 2**20} MiB")
        return io.StringIO(raw.decode("utf-8-sig"), newline=None).read()
    except UnicodeError:
        raise ProbeError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise ProbeError(f"cannot read {path}: {error.strerror}") from None


def read_questions(path: Path) -> list[Question]:
    """Every row of a JSON Lines, JSON or CSV file. A bad row stops the run before anything is paid for."""
    # A file pasted from a chat comes in a code fence. Lines are emptied, so that errors keep their numbers.
    text = re.sub(r"\A(\s*+)```.*+((?s:.*)\n)```\s*+\Z", r"\1\2", read_text(path))
    uncommented = re.sub(r"(?m)^(#|//).*", "", text)
    rows = _json_rows(uncommented) if re.match(r"\s*(\{|\[\s*[\[{\]])", uncommented) else _table_rows(text)
    try:
        questions = list(_numbered(map(_from_row, rows)))
    except (ValueError, csv.Error) as error:
        raise ProbeError(f"{path}: {error}") from None
    except RecursionError:
        raise ProbeError(f"{path}: JSON nested too deeply") from None
    if not questions:
        raise ProbeError(f"{path} holds no questions")
    return questions


def _numbered(questions: Iterable[Question]) -> Iterator[Question]:
    seen: Counter[str] = Counter()
    for each in questions:
        seen[each.id] += 1
        yield each if seen[each.id] == 1 else replace(each, id=f"{each.id}-{seen[each.id]}")


def _from_row(row: Row) -> Question:
    place, raw = row
    fields = {_heading(name): value for name, value in raw.items()}
    try:
        lang = language_code(_text(fields.get("lang"))) or "en"
        if not re.fullmatch("[a-z]{2,20}", lang):
            raise ValueError("`lang` must be a language code, such as en")
        return make_question(_text(fields.get("question")), fields.get("answer"), fields.get("wrong"), lang)
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def _heading(name: str) -> str:
    name = " ".join(name.lower().replace("_", " ").split())
    return _HEADINGS.get(name, name)


def _text(value: object) -> str:
    if isinstance(value, dict | list):
        raise ValueError("a field holds a list or an object where text belongs")
    # JSON can carry half a surrogate pair, which no result file can.
    return "" if value is None else str(value).strip().encode(errors="replace").decode()


def _spellings(value: object) -> tuple[str, ...]:
    if isinstance(value, bool):
        return ("yes", "true") if value else ("no", "false")
    given = map(_text, value if isinstance(value, list) else _text(value).split("|"))
    spellings = tuple(filter(None, given))
    if sum(map(len, spellings)) > MAX_ANSWER_CHARACTERS:
        raise ValueError(f"an answer may have at most {MAX_ANSWER_CHARACTERS} characters; give its key words")
    return spellings


def _json_rows(text: str) -> Iterator[Row]:
    # Numbers stay as they were typed: a price of 4.50 is not asked about as 4.5.
    decoder, at, line = json.JSONDecoder(parse_float=str, parse_int=str), 0, 1
    while start := re.compile(r"\S").search(text, at):
        line += text.count("\n", at, start.start())
        try:
            value, at = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise ValueError(f"line {error.lineno}: not valid JSON ({error.msg})") from None
        for number, record in enumerate(value if isinstance(value, list) else [value], 1):
            place = f"record {number}" if isinstance(value, list) else f"line {line}"
            if not isinstance(record, dict):
                raise ValueError(f"{place}: expected an object with `question` and `answer`")
            yield place, record
        line += text.count("\n", start.start(), at)


def _table_rows(text: str) -> Iterator[Row]:
    lines = text.split("\n")
    skipped, delimiter, header = _find_header(lines)
    body = (f"{line}\n" for line in lines[skipped:])
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        place = f"line {skipped + reader.line_num + 1}"
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            raise ValueError(f"{place}: {error}; check its quotation marks") from None
        if any(cell.strip() for cell in cells[len(header) :]):
            raise ValueError(f"{place}: more cells than the header; quote text that holds {delimiter!r}")
        if any(map(str.strip, cells)) and list(map(_heading, cells)) != header:
            yield place, dict(zip(header, cells, strict=False))


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:50], 1):
        for delimiter in ",;\t|":
            header = list(map(_heading, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))))
            if "question" in header and "answer" in header:
                if twice := [name for name in COLUMNS if header.count(name) > 1]:
                    raise ValueError(f"line {number}: two columns are called `{twice[0]}`")
                return number, delimiter, header
    raise ValueError("expected JSON Lines, or CSV in UTF-8 with a header that has `question` and `answer`")
