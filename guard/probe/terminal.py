"""A run as tables in the terminal."""

import io
import sys

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from guard.probe import display
from guard.probe.errors import printable
from guard.probe.result import Run, SuiteResult

PIPED_WIDTH = 160


def print_run(run: Run) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    width = None if Console().is_terminal else PIPED_WIDTH
    console = Console(width=width, markup=False, emoji=False, highlight=False)
    for result in run.results.values():
        _print_suite(console, result)
    console.print(printable(f"{run.model} at {run.address}, seed {run.seed}. {display.calls(run)}"))


def _print_suite(console: Console, result: SuiteResult) -> None:
    console.print(Text.assemble((result.suite.name, "bold"), f": {result.suite.asks}"))
    console.print(result.finding, style="bold")
    console.print(display.counts(result))
    headline = Table("", "value", "count", "95% interval", "", box=box.SIMPLE_HEAD)
    for name, figure in result.summary.figures.items():
        told = (display.basis(figure), display.interval(figure), display.significance(figure))
        headline.add_row(display.words(name), display.number(figure, figure.value), *told)
    console.print(headline)
    for grid in display.grids(result):
        table = Table(grid.title, *grid.columns, box=box.SIMPLE_HEAD)
        for name, cells in grid.rows.items():
            table.add_row(name, *(Text.assemble(value, "\n", (note, "dim")) for value, note in cells))
        for column in table.columns:
            column.overflow = "fold"
        console.print(table)
    for note in display.comparison_notes(result):
        console.print(note)
