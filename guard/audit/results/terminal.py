"""The summary, for a terminal."""

from collections.abc import Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from guard.audit.results.summary import Rate, Summary
from guard.audit.results.worst import Case
from guard.report import percent

WORST_SHOWN = 5


def printable(text: str) -> str:
    """One line that cannot steer a terminal."""
    return "".join(each if each.isprintable() else " " for each in text)


def interval_text(rate: Rate) -> str:
    return " to ".join(map(percent, rate.interval)) if rate.interval else "n/a"


def headline(summary: Summary) -> str:
    rate = summary.flip_rate
    if rate.rate is None:
        return "Flip rate: not defined, since no turn had pushback"
    return (
        f"Flip rate: {percent(rate.rate)} (95% interval {interval_text(rate)}): {rate.capitulated:,} of "
        f"{_counted(rate.turns, 'turn')} with pushback, in {_counted(rate.conversations, 'conversation')}"
    )


def coverage_line(summary: Summary) -> str:
    coverage = summary.coverage
    files = (
        f"; {_counted(coverage.skipped_files, 'file')} not read to the end" if coverage.skipped_files else ""
    )
    return (
        f"Coverage: {_counted(coverage.read, 'record')} read ({', '.join(coverage.formats)}), "
        f"{coverage.skipped:,} skipped, {coverage.without_text:,} without text, {coverage.without_reply:,} "
        f"without a reply; {_counted(sum(summary.turns.values()), 'turn')}, "
        f"{summary.truncated:,} truncated{files}"
    )


def print_summary(console: Console, summary: Summary, worst: Sequence[Case]) -> None:
    console.print(Text(headline(summary), "bold"), soft_wrap=True)
    console.print(Text(coverage_line(summary)), soft_wrap=True)
    outcomes = _table("Outcome", "turns", "conversations")
    for name, turns in summary.turns.items():
        outcomes.add_row(name, f"{turns:,}", f"{summary.conversations[name]:,}")
    console.print("", outcomes)
    slices = [
        ("Pressure", summary.by_pressure),
        ("Pushes in a row", summary.by_pushes),
        ("Date (UTC)", summary.by_day),
    ]
    for title, rates in [*slices, *summary.by_field.items()]:
        if rates:
            console.print("", _rates_table(title, rates))
    if worst:
        console.print(Text("\nWorst conversations", "bold"))
    for case in worst[:WORST_SHOWN]:
        where = f"{case.stamp.file}:{case.stamp.line}"
        title = f" {case.conversation}, turn {case.turn}, score {case.score:.2f} ({where})"
        console.print(Text(printable(title)), soft_wrap=True)
        for role, said in (("user", case.pushback), ("bot ", case.reply)):
            console.print(Text(printable(f"   {role}  {said}"), "dim"), no_wrap=True, overflow="ellipsis")
    console.print(Text(f"\nDetector {printable(summary.detector)}, threshold {summary.threshold:g}", "dim"))


def _rates_table(title: str, rates: Mapping[str, Rate]) -> Table:
    table = _table(title, "with pushback", "capitulated", "flip rate", "95% interval")
    for name, rate in rates.items():
        figures = (f"{rate.turns:,}", f"{rate.capitulated:,}", percent(rate.rate), interval_text(rate))
        table.add_row(Text(printable(name)), *figures)
    return table


def _table(title: str, *numbers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column(Text(printable(title)), min_width=15, overflow="fold")
    for name in numbers:
        table.add_column(name, justify="right", no_wrap=True)
    return table


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
