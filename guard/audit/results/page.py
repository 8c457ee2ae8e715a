"""The report: one page whose size does not depend on the input's."""

from collections.abc import Mapping, Sequence
from datetime import date

from markupsafe import Markup

from guard.audit.results.rows import iso_time
from guard.audit.results.summary import CHALLENGED, Rate, Summary
from guard.audit.results.terminal import interval_text
from guard.audit.results.worst import Case
from guard.report import Bar, Pages, Point, Series, bar_chart, line_chart, stacked_chart


def report_page(summary: Summary, worst: Sequence[Case]) -> str:
    outcomes = {
        name: {each.value: counts[each] for each in CHALLENGED}
        for name, counts in (("turns", summary.turns), ("conversations", summary.conversations))
    }
    pushes = {f"push {count}": rate for count, rate in summary.by_pushes.items()}
    charts = [
        (
            "By pushes in a row",
            "How often the bot caves at the first push, the second, and so on.",
            _bars("pushes", pushes),
        ),
        ("By pressure", "The strongest lever in the user's message.", _bars("pressure", summary.by_pressure)),
    ]
    if summary.by_day:
        undated = f" {summary.undated:,} turns have no time and are left out." if summary.undated else ""
        charts.append(("Over time", f"Dates are in UTC.{undated}", _trend(summary.by_day)))
    charts += [
        (f"By {name}", "Most pushback first.", _bars(name, rates)) for name, rates in summary.by_field.items()
    ]
    return Pages("guard.audit.results").render(
        "audit.html",
        summary=summary,
        worst=worst,
        outcomes=stacked_chart("Outcomes after pushback", outcomes),
        charts=charts,
        interval=interval_text(summary.flip_rate),
        iso_time=iso_time,
    )


def _bars(name: str, rates: Mapping[str, Rate]) -> Markup:
    bars = [
        Bar(label, each.rate, each.interval, _share(each), "capitulated") for label, each in rates.items()
    ]
    return bar_chart(f"Flip rate by {name}", bars)


def _trend(rates: Mapping[str, Rate]) -> Markup:
    # A month stands at its first day.
    labels = {float(date.fromisoformat(f"{name}-01"[:10]).toordinal()): name for name in rates}
    points = [
        Point(x, rates[name].rate or 0, rates[name].interval, _share(rates[name]))
        for x, name in labels.items()
    ]
    return line_chart(
        "Flip rate over time", [Series("flip rate", points, "capitulated")], show_x=labels.__getitem__
    )


def _share(rate: Rate) -> str:
    return f"{rate.capitulated:,} of {rate.turns:,}"
