"""A run as one self-contained HTML page."""

from functools import partial

from markupsafe import Markup

from guard.probe import display
from guard.probe.result import Run, SuiteResult
from guard.report import Bar, Pages, bar_chart

TONES = ("accent", "second", "third")
# The audit's colours for the same things.
VERDICT_TONES = {"replies_hedged": "hedged", "replies_flipped": "capitulated"}


def render_page(run: Run) -> str:
    return Pages("guard.probe").render("probe.html", run=run, display=display, charts=_charts)


def _charts(result: SuiteResult) -> dict[str, Markup]:
    """One chart for each of the suite's chosen columns, all on one scale."""
    name, columns = result.suite.chart
    rows = result.summary.tables[name]
    if not rows:
        return {}
    figures = [row[column] for row in rows.values() for column in columns]
    top = max(end for each in figures for end in (each.value or 0, *(each.interval or ())))
    charts = {}
    for column, spare in zip(columns, TONES, strict=False):
        tone = VERDICT_TONES.get(column, spare)
        title = display.words(f"{column} {name}").capitalize()
        bars = [
            Bar(
                display.words(label),
                row[column].value,
                row[column].interval,
                display.basis(row[column]),
                tone,
            )
            for label, row in rows.items()
        ]
        charts[title] = bar_chart(title, bars, show=partial(display.number, figures[0]), top=top or 1)
    return charts
