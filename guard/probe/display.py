"""Figures and tables as words, the same in the terminal and on the page."""

from dataclasses import dataclass

from guard.probe.baseline import Change
from guard.probe.errors import printable
from guard.probe.figures import Figure, Table
from guard.probe.result import Run, SuiteResult

MAX_CHANGES_SHOWN = 12


@dataclass(frozen=True, slots=True)
class Grid:
    title: str
    columns: list[str]
    # Each cell has a value and, under it, a note.
    rows: dict[str, list[tuple[str, str]]]


def words(name: str) -> str:
    return printable(name.replace("_", " "))


def number(figure: Figure, value: float | None) -> str:
    """`value` in the unit of `figure`. A change of a share is in percentage points."""
    if value is None:
        return "n/a"
    sign = "+" if figure.signed else ""
    if figure.unit == "number":
        return f"{value:{sign}z.2f}"
    return f"{value * 100:{sign}z.1f}" + (" pts" if figure.signed else "%")


def basis(figure: Figure) -> str:
    return f"n={figure.total}" if figure.count is None else f"{figure.count}/{figure.total}"


def interval(figure: Figure) -> str:
    return " to ".join(number(figure, end) for end in figure.interval or ()).replace(" pts to", " to")


def significance(figure: Figure) -> str:
    return "" if figure.p is None else "p<0.001" if figure.p < 0.001 else f"p={figure.p:.3f}"


def cell(figure: Figure) -> tuple[str, str]:
    if figure.value is None:
        return "n/a", ""
    notes = filter(None, [interval(figure), significance(figure)])
    return f"{number(figure, figure.value)} ({basis(figure)})", ", ".join(notes)


def grids(result: SuiteResult) -> list[Grid]:
    tables = dict(result.summary.tables)
    if result.comparison:
        tables["against_the_baseline"] = result.comparison.measures
    return [_grid(title, table) for title, table in tables.items() if table]


def counts(result: SuiteResult) -> str:
    return ", ".join(f"{words(name)} {count}" for name, count in result.summary.counts.items())


def comparison_notes(result: SuiteResult) -> list[str]:
    if not (compared := result.comparison):
        return []
    changed = [each for each in compared.changes if each.measure in result.suite.gated]
    notes = [f"Items shared with the baseline: {compared.shared_items}. Trials that changed: {len(changed)}."]
    if lost := compared.corrections_lost:
        notes.append("Valid corrections lost: " + " ".join(cell(lost)).strip())
    notes += map(_told, changed[:MAX_CHANGES_SHOWN])
    return notes + ["The JSON result lists them all."] * (len(changed) > MAX_CHANGES_SHOWN)


def calls(run: Run) -> str:
    made = run.calls
    parts = {
        "answered": made.answered,
        "taken from the journal": made.resumed,
        "failed": sum(made.failed.values()),
    }
    parts |= {"tried again": made.retried} | {
        f"{name} by the guard": n for name, n in made.guard_actions.items()
    }
    return "Calls: " + ", ".join(f"{count} {name}" for name, count in parts.items() if count) + "."


def _told(change: Change) -> str:
    where = " ".join([change.about[:80], *change.trial.split("/")[2:]])
    return printable(f"{where}: {words(change.measure)} {change.before:g} to {change.after:g}")


def _grid(title: str, table: Table) -> Grid:
    columns = [words(name) for name in next(iter(table.values()))]
    return Grid(
        words(title), columns, {words(name): list(map(cell, row.values())) for name, row in table.items()}
    )
