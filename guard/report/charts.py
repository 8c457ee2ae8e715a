"""Charts as inline SVG. They take their colours from the page, so they follow its light or dark scheme.

A `tone` is a verdict's name, or `accent`, `second`, `third` or `muted`.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from markupsafe import Markup

WIDTH = 520
ROW = 28
LABEL_CHARACTERS = 22
# The width of an average character at the charts' font size.
CHARACTER = 7.2

Interval = tuple[float, float]
Formatter = Callable[[float], str]


@dataclass(frozen=True, slots=True)
class Bar:
    label: str
    # None where there was nothing to count.
    value: float | None
    interval: Interval | None = None
    note: str = ""
    tone: str = "accent"


@dataclass(frozen=True, slots=True)
class Point:
    x: float
    y: float
    interval: Interval | None = None
    # Shown on hover.
    note: str = ""


@dataclass(frozen=True, slots=True)
class Series:
    name: str
    points: Sequence[Point]
    tone: str = "accent"
    joined: bool = True
    # A dashed line without dots, such as an ideal to compare with.
    reference: bool = False


def percent(value: float | None, digits: int = 1) -> str:
    return "n/a" if value is None else f"{value:.{digits}%}"


def bar_chart(
    title: str, bars: Sequence[Bar], *, show: Formatter = percent, top: float | None = None
) -> Markup:
    """Horizontal bars from zero, with whiskers for intervals. `title` is for screen readers."""
    reach = [0.0, *(end for bar in bars for end in (bar.value or 0, *(bar.interval or ())))]
    texts = ["n/a" if bar.value is None else show(bar.value) for bar in bars]
    left = _label_width(bar.label for bar in bars)
    notes = max((len(bar.note) for bar in bars), default=0) * CHARACTER * 0.9
    right = WIDTH - min(notes, 150) - 8
    x = _scale(min(reach), max(*reach, top or 0), left, right - 60)
    shapes = []
    for row, (bar, text) in enumerate(zip(bars, texts, strict=True)):
        y = row * ROW + ROW / 2
        start, end = sorted((x(0), x(bar.value or 0)))
        shapes += [
            _label(bar.label, left, y),
            _tag(
                "rect",
                x=start,
                y=y - 8,
                width=max(end - start, 1),
                height=16,
                rx=2,
                class_=f"fill {bar.tone}",
            ),
            _tag("text", text, x=right, y=y, class_="end strong"),
            _tag("text", bar.note, x=WIDTH, y=y, class_="end faint"),
        ]
        if bar.interval:
            low, high = map(x, bar.interval)
            whisker = f"M{low:.1f} {y - 4}v8m0 -4H{high:.1f}m0 -4v8"
            shapes.append(
                _tag("path", _tag("title", " to ".join(map(show, bar.interval))), d=whisker, class_="whisker")
            )
    return _svg(title, len(bars) * ROW, shapes)


def stacked_chart(title: str, rows: Mapping[str, Mapping[str, int]]) -> Markup:
    """For each row, a full-width bar split by its counts. The counts' names are their tones."""
    left = _label_width(rows)
    shapes = []
    for row, (label, counts) in enumerate(rows.items()):
        y, total, done = row * (ROW + 6) + ROW / 2, sum(counts.values()), 0
        x = _scale(0, total, left, WIDTH)
        shapes.append(_label(label, left, y))
        for name, count in counts.items():
            if not count:
                continue
            start, width = x(done), x(done + count) - x(done)
            hint = _tag("title", f"{name}: {count:,} ({percent(count / total)})")
            shapes.append(
                _tag("rect", hint, x=start, y=y - 12, width=width, height=24, class_=f"fill {name}")
            )
            if width > len(f"{count:,}") * CHARACTER + 6:
                shapes.append(_tag("text", f"{count:,}", x=start + width / 2, y=y, class_="middle inside"))
            done += count
    names = dict.fromkeys(name for counts in rows.values() for name in counts)
    return _svg(title, len(rows) * (ROW + 6), shapes) + _legend((name, name) for name in names)


def line_chart(
    title: str,
    series: Sequence[Series],
    *,
    show: Formatter = lambda value: f"{value * 100:.3g}%",
    show_x: Formatter = "{:g}".format,
    ticks: Sequence[float] = (),
    top: float | None = None,
) -> Markup:
    """Lines or dots over a numeric x. Without `ticks`, a few of the points' own x are labelled."""
    points = [point for each in series for point in each.points]
    places = sorted({point.x for point in points} | set(ticks)) or [0.0]
    reach = [0.0, top or 0, *(end for point in points for end in (point.y, *(point.interval or ())))]
    levels = _round_steps(min(reach), max(reach))
    x, y = _scale(places[0], places[-1], 84, WIDTH - 44), _scale(levels[0], levels[-1], 196, 12)
    shapes = []
    for level in levels:
        shapes.append(_tag("path", d=f"M56 {y(level):.1f}H{WIDTH}", class_="grid"))
        shapes.append(_tag("text", show(level), x=48, y=y(level), class_="end faint"))
    free = -math.inf
    for place in ticks or places:
        half = len(show_x(place)) * CHARACTER / 2 + 8
        if x(place) - half >= free:
            shapes.append(_tag("text", show_x(place), x=x(place), y=214, class_="middle faint"))
            free = x(place) + half
    for each in series:
        if each.joined:
            path = " ".join(f"{x(point.x):.1f},{y(point.y):.1f}" for point in each.points)
            shapes.append(
                _tag("polyline", points=path, class_=f"line {each.tone}" + " dashed" * each.reference)
            )
        for point in () if each.reference else each.points:
            if point.interval:
                span = f"M{x(point.x):.1f} {y(point.interval[0]):.1f}V{y(point.interval[1]):.1f}"
                shapes.append(_tag("path", d=span, class_=f"spread {each.tone}"))
            hint = _tag("title", f"{show_x(point.x)}: {show(point.y)} {point.note}".strip())
            shapes.append(_tag("circle", hint, cx=x(point.x), cy=y(point.y), r=3, class_=f"fill {each.tone}"))
    legend = _legend((each.name, each.tone) for each in series) if len(series) > 1 else Markup()
    return _svg(title, 226, shapes) + legend


def _round_steps(low: float, high: float) -> list[float]:
    """A few round values that cover the range."""
    span = high - low or 1.0
    unit = 10.0 ** math.floor(math.log10(span / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if span / (unit * factor) <= 5.001)
    first, last = math.floor(low / step + 1e-9), math.ceil((low + span) / step - 1e-9)
    return [number * step for number in range(first, last + 1)]


def _scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    return lambda value: start + (value - low) / (high - low or 1) * (end - start)


def _label_width(labels: Iterable[str]) -> float:
    return min(max(map(len, labels), default=0), LABEL_CHARACTERS) * CHARACTER + 16


def _label(text: str, left: float, y: float) -> Markup:
    if len(text) > LABEL_CHARACTERS:
        text = text[: LABEL_CHARACTERS - 1] + "…" + _tag("title", text)
    return _tag("text", text, x=left - 10, y=y, class_="end")


def _legend(entries: Iterable[tuple[str, str]]) -> Markup:
    return _tag(
        "p", Markup().join(_tag("span", name, class_=tone) for name, tone in entries), class_="legend"
    )


def _svg(title: str, height: float, shapes: Iterable[Markup]) -> Markup:
    box = f"0 0 {WIDTH} {height}"
    return _tag("svg", Markup().join(shapes), viewBox=box, role="img", aria_label=title, class_="chart")


def _tag(name: str, content: str = "", **attributes: str | float) -> Markup:
    written = Markup().join(
        Markup(' {}="{}"').format(
            key.strip("_").replace("_", "-"), value if isinstance(value, str) else round(value, 1)
        )
        for key, value in attributes.items()
    )
    return Markup("<{0}{1}>{2}</{0}>").format(name, written, content)
