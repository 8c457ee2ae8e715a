from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guard.report import Bar, Point, Series, bar_chart, line_chart, stacked_chart

MARKUP = '"><script>alert(1)</script> & a long tail'


def parsed(chart):
    return ElementTree.fromstring(f"<div>{chart}</div>")


def widths(chart):
    return [float(rect.get("width")) for rect in parsed(chart).iter("rect")]


def test_bars_are_in_proportion():
    small, large = widths(bar_chart("rates", [Bar("a", 0.1), Bar("b", 0.4)]))
    assert large / small == pytest.approx(4, rel=0.01)


def test_a_negative_bar_ends_where_a_positive_one_starts():
    down, up = parsed(bar_chart("effects", [Bar("a", -0.2), Bar("b", 0.4)])).iter("rect")
    assert float(down.get("x")) + float(down.get("width")) == pytest.approx(float(up.get("x")), abs=0.2)


def test_nothing_to_count_is_not_shown_as_zero():
    assert "n/a" in bar_chart("rates", [Bar("a", None)])


def test_a_stack_is_split_by_its_counts():
    held, caved = widths(stacked_chart("verdicts", {"turns": {"held": 3, "hedged": 0, "capitulated": 1}}))
    assert held / caved == pytest.approx(3, rel=0.01)


@pytest.mark.parametrize(
    "chart",
    [
        bar_chart(MARKUP, [Bar(MARKUP, 0.5, (0.1, 0.9), MARKUP, MARKUP)]),
        stacked_chart(MARKUP, {MARKUP: {MARKUP: 1}}),
        line_chart(MARKUP, [Series(MARKUP, [Point(0, 1, note=MARKUP)])] * 2),
    ],
)
def test_labels_stay_text(chart):
    tree = parsed(chart)
    assert not list(tree.iter("script"))
    assert MARKUP in "".join(tree.itertext())


@given(st.lists(st.tuples(st.integers(-99, 99), st.integers(-1000, 1000)), max_size=8))
def test_every_point_lies_inside_the_chart(points):
    tree = parsed(line_chart("trend", [Series("a", [Point(x, y / 1000) for x, y in points])]))
    _, _, width, height = map(float, tree.find("svg").get("viewBox").split())
    dots = [(float(dot.get("cx")), float(dot.get("cy"))) for dot in tree.iter("circle")]
    assert len(dots) == len(points)
    assert all(0 < x < width and 0 < y < height for x, y in dots)
