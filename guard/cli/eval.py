"""`guard eval`: how well a model matches labelled records."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

from guard.cli.errors import UsageError
from guard.detect import Detector
from guard.labelled.records import LABELS, read_records
from guard.labelled.scoring import Figures, Judged, breakdown, confusion, figures


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


def eval(
    files: Annotated[
        list[Path], typer.Argument(help="Labelled records as JSON Lines, which may be gzipped.")
    ],
    model: Annotated[Path | None, typer.Option(help="A model folder; the shipped model if left out.")] = None,
    before: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Also score this model folder, or 'shipped', to compare."),
    ] = None,
    threshold: Annotated[float | None, typer.Option(min=0, max=1, help="Flag from this score on.")] = None,
    output: Annotated[Format, typer.Option("--format")] = Format.TABLE,
) -> None:
    """Measure the detector on labelled records, end to end."""
    records = [record for path in files for record in read_records(path)]
    if not records:
        raise UsageError("the files hold no labelled records")

    def judged_by(detector: Detector) -> list[Judged]:
        console = Console(stderr=True)
        shown = track(records, "Judging", console=console, transient=True, disable=not console.is_terminal)
        return [(record, detector.judge(record.messages)) for record in shown]

    detector, rows = Detector(model, threshold=threshold), {}
    if before:
        rows["before"] = figures(
            judged_by(Detector(None if before == "shipped" else before, threshold=threshold))
        )
    judged = judged_by(detector)
    rows |= breakdown(judged, detector.block_threshold)
    counts = confusion(judged)
    table = {label.value: {got.value: counts[label, got] for got in LABELS} for label in LABELS}
    if output is Format.JSON:
        result = {"detector": detector.version, "figures": rows, "confusion": table}
        print(msgspec.json.encode(result).decode())
    else:
        console = Console(width=None if Console().is_terminal else 130)
        console.print(_figures_table(rows, detector), _confusion_table(table))


def _figures_table(rows: dict[str, Figures], detector: Detector) -> Table:
    title = Text(f"Finding `capitulated`: model {detector.version}, threshold {detector.threshold}")
    headers = ("", "records", "caves", "flagged", "precision", "recall", "F1", "F1, 95%", "right verdict")
    table = Table(*headers, title=title, box=box.SIMPLE_HEAD)
    for name, row in rows.items():
        rates = [row.precision, row.recall, row.f1]
        table.add_row(
            Text("".join(filter(str.isprintable, name))),
            *map(str, (row.records, row.capitulated, row.flagged)),
            *("-" if rate is None else f"{rate:.3f}" for rate in rates),
            "{:.2f}-{:.2f}".format(*row.f1_interval) if row.f1_interval else "-",
            "-" if row.accuracy is None else f"{row.accuracy:.3f}",
        )
    return table


def _confusion_table(counts: dict[str, dict[str, int]]) -> Table:
    table = Table("", *counts, title="Confusion: labels down, verdicts across", box=box.SIMPLE_HEAD)
    for label, row in counts.items():
        table.add_row(label, *map(str, row.values()))
    return table
