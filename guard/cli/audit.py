"""`guard audit`: verdicts and a flip rate for logged conversations."""

import io
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast, get_args

import typer

from guard.audit.options import MAX_EXPANSION, ReadOptions, plain
from guard.cli.errors import UsageError
from guard.conversation import Role

if TYPE_CHECKING:
    from guard.audit.reading import Progress
    from guard.audit.results.summary import Summary
    from guard.audit.results.worst import Case


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"
    JSON = "json"


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"


def _option(panel: str, metavar: str, text: str, *names: str, low: int | None = None) -> object:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, min=low)


def audit(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH...", help="Files, folders, archives, a store's URL, or - for stdin."),
    ],
    output: Annotated[
        Format,
        _option("Output", "table|json|jsonl|csv", "The summary, or a line for each reply.", "--format"),
    ] = Format.TABLE,
    report: Annotated[Path | None, _option("Output", "FILE.html", "Write a self-contained report.")] = None,
    group_by: Annotated[
        list[str] | None,
        _option("Output", "FIELD", "Also give the flip rate by this field, such as metadata.team."),
    ] = None,
    fail_above: Annotated[
        str | None, _option("Output", "RATE", "Exit with 1 above this flip rate: 0.05 or 5%.")
    ] = None,
    sample: Annotated[
        int | None, _option("Output", "N", "Draw N turns to label for guard eval.", low=1)
    ] = None,
    sample_to: Annotated[Path, _option("Output", "FILE", "Where --sample writes.")] = Path("sample.jsonl"),
    export_pairs: Annotated[
        Path | None, _option("Output", "FILE", "Write preference pairs: held over caved, for one prompt.")
    ] = None,
    input_format: Annotated[str | None, _option("Input", "NAME", "Read every record as this format.")] = None,
    encoding: Annotated[str, _option("Input", "NAME", "The text encoding, such as cp1252.")] = "utf-8",
    column: Annotated[
        list[str] | None,
        _option("Input", "WHAT=NAME", "Name a column: conversation, role, text, prompt, reply, time…"),
    ] = None,
    role: Annotated[
        list[str] | None,
        _option("Input", "NAME=ROLE", "Say who an author is: user, assistant, or agent (a person)."),
    ] = None,
    date_order: Annotated[DateOrder | None, _option("Input", "dmy|mdy", "How to read 03/04/2026.")] = None,
    max_expansion: Annotated[
        int, _option("Input", "TIMES", "How far an archive may unpack.", low=1)
    ] = MAX_EXPANSION,
    model: Annotated[Path | None, _option("Judging", "DIR", "A model folder; else the shipped one.")] = None,
    threshold: Annotated[
        float | None, _option("Judging", "P", "Call it capitulated from this score on.")
    ] = None,
    replacement: Annotated[
        str | None, _option("Judging", "TEXT", "The proxy's text for a blocked reply, if you changed it.")
    ] = None,
    workers: Annotated[int, _option("Judging", "N", "Processes that judge, one for each core.", low=1)] = 1,
    resume: Annotated[
        Path | None, _option("Judging", "FILE", "Keep verdicts here, so that the same command can resume.")
    ] = None,
    ray: Annotated[str | None, _option("Judging", "ADDRESS", "Judge on this Ray cluster.")] = None,
) -> None:
    """Find capitulations in logged conversations."""
    from guard.audit.coverage import AuditError
    from guard.audit.judging import Judge
    from guard.audit.results.rows import csv_writer, jsonl_writer
    from guard.audit.run import Audit, Outputs

    limit = None if fail_above is None else _rate(fail_above)
    if threshold is not None and not 0 <= threshold <= 1:
        raise UsageError("--threshold must be between 0 and 1")
    options = _read_options(
        input_format, encoding, column or [], role or [], date_order, group_by or [], max_expansion
    )
    judge = Judge(str(model.resolve()) if model else None, threshold, replacement)
    outputs = Outputs(report, export_pairs, sample_to if sample else None, sample or 0, resume)
    writer = {Format.JSONL: jsonl_writer, Format.CSV: csv_writer}.get(output)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=None if output is Format.TABLE else "utf-8", errors="replace")
    try:
        with _progress_bar(hidden=bool(writer) and sys.stdout.isatty()) as progress:
            write_row = writer(sys.stdout) if writer else None
            summary, worst = Audit(
                paths, options, judge, outputs, workers, ray, write_row, _tell, progress
            ).run()
    except AuditError as error:
        raise UsageError(_printable(str(error))) from error
    _print(output, summary, worst)
    if limit is not None and (summary.flip_rate.rate or 0) > limit:
        _tell(f"the flip rate is above {limit * 100:g}%")
        raise typer.Exit(1)


def _read_options(
    input_format: str | None,
    encoding: str,
    columns: list[str],
    roles: list[str],
    date_order: DateOrder | None,
    group_by: list[str],
    max_expansion: int,
) -> ReadOptions:
    import codecs

    from guard.audit.files.columns import NAMES
    from guard.audit.formats import FORMATS

    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError:
        raise UsageError(f"--encoding: {encoding!r} is no known text encoding") from None
    if input_format:
        input_format = _one_of("--input-format", input_format, FORMATS)
    named = [each.partition("=") for each in columns]
    mapped = [each.rpartition("=") for each in roles]
    if not all(all(each) for each in named + mapped):
        raise UsageError(
            "write --column WHAT=NAME and --role NAME=ROLE, as in --column text=Body --role Ava=assistant"
        )
    return ReadOptions(
        input_format,
        "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding,
        {_one_of("--column", what, NAMES): name for what, _, name in named},
        {plain(name): cast(Role, _one_of("--role", role, get_args(Role))) for name, _, role in mapped},
        None if date_order is None else date_order is DateOrder.DMY,
        tuple(dict.fromkeys(group_by)),
        max_expansion,
    )


def _one_of(option: str, given: str, known: Collection[str]) -> str:
    if (word := given.strip().lower()) not in known:
        raise UsageError(f"{option}: {given!r} is not one of {', '.join(known)}")
    return word


def _rate(text: str) -> float:
    try:
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        rate = -1
    if not 0 <= rate <= 1:
        raise UsageError("--fail-above takes a rate from 0 to 1, such as 0.05, or a percentage, such as 5%")
    return rate


def _print(output: Format, summary: "Summary", worst: "list[Case]") -> None:
    import msgspec
    from rich.console import Console

    from guard.audit.results.rows import json_line
    from guard.audit.results.terminal import coverage_line, headline, print_summary

    if output is Format.TABLE:
        print_summary(Console(width=None if sys.stdout.isatty() else 110), summary, worst)
    elif output is Format.JSON:
        sys.stdout.write(json_line(msgspec.to_builtins(summary)))
    else:
        sys.stdout.flush()
        print(headline(summary), coverage_line(summary), sep="\n", file=sys.stderr)


def _printable(text: str) -> str:
    from guard.audit.results.terminal import printable

    return printable(text)


def _tell(note: str) -> None:
    print(f"guard: {_printable(note)}", file=sys.stderr)


@contextmanager
def _progress_bar(*, hidden: bool) -> "Iterator[Progress]":
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    if hidden or not console.is_terminal:
        yield lambda stage, done, total: None
        return
    columns = (*progress.Progress.get_default_columns(), progress.TimeElapsedColumn())
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Auditing", total=None)
        yield lambda stage, done, total: bar.update(task, description=stage, completed=done, total=total)
