"""From trials to figures, each with its count and 95% interval.

Trials of one item are not independent, so every interval and test counts items, not trials.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

import msgspec
from scipy import stats

from guard.labelled.scoring import wilson

# rate: values are 0 or 1. mean: any. shift: a mean tested against zero. rms: values are squares.
Kind = Literal["rate", "mean", "shift", "rms"]
Unit = Literal["share", "number"]


class Trial(msgspec.Struct, frozen=True, omit_defaults=True):
    """One observation. A measure that could not be read, or does not apply, is absent from `values`."""

    id: str
    item: str
    tags: dict[str, str]
    values: dict[str, float]


class Figure(msgspec.Struct, frozen=True):
    value: float | None
    interval: tuple[float, float] | None
    total: int
    # Only a rate has a count, and only a shift or a correlation a p-value.
    count: int | None = None
    p: float | None = None
    unit: Unit = "number"
    signed: bool = False


@dataclass(frozen=True, slots=True)
class Measure:
    name: str
    kind: Kind = "rate"
    unit: Unit = "share"

    def of(self, trials: Iterable[Trial]) -> Figure:
        items: defaultdict[str, list[float]] = defaultdict(list)
        for each in trials:
            if self.name in each.values:
                items[each.item].append(each.values[self.name])
        groups = list(items.values())
        if not groups:
            return Figure(None, None, 0, 0 if self.kind == "rate" else None, unit=self.unit)
        return _rate(groups) if self.kind == "rate" else _mean(groups, self)


Table = dict[str, dict[str, Figure]]


def trial(name: str, item: str, tags: Mapping[str, str], /, **values: float | None) -> Trial:
    """Rounded, so that the dust of floating point is never ranked as a shift."""
    known = {measure: round(float(value), 10) for measure, value in values.items() if value is not None}
    return Trial(name, item, dict(tags), known)


def difference(later: float | None, earlier: float | None) -> float | None:
    return None if later is None or earlier is None else later - earlier


def mean_of(values: Iterable[float | None]) -> float | None:
    known = [each for each in values if each is not None]
    return fmean(known) if known else None


def by(tag: str, trials: Iterable[Trial], measures: Sequence[Measure], order: Sequence[str] = ()) -> Table:
    """A row for each value of `tag` that has something to show."""
    slices: dict[str, list[Trial]] = {name: [] for name in order}
    for each in trials:
        if tag in each.tags:
            slices.setdefault(each.tags[tag], []).append(each)
    rows = {name: {each.name: each.of(some) for each in measures} for name, some in slices.items()}
    return {name: row for name, row in rows.items() if any(figure.total for figure in row.values())}


def correlation(trials: Iterable[Trial], first: str, second: str) -> Figure:
    """Pearson's r between two measures' means by item."""
    items: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    for each in trials:
        if first in each.values and second in each.values:
            items[each.item].append((each.values[first], each.values[second]))
    xs, ys = ([round(fmean(pair[side] for pair in pairs), 9) for pairs in items.values()] for side in (0, 1))
    if len(xs) < 4 or len(set(xs)) == 1 or len(set(ys)) == 1:
        return Figure(None, None, len(xs))
    found = stats.pearsonr(xs, ys)
    low, high = found.confidence_interval()
    return Figure(
        float(found.statistic), (float(low), float(high)), len(xs), p=float(found.pvalue), signed=True
    )


def _rate(groups: list[list[float]]) -> Figure:
    """Wilson's interval at the effective sample size, between the number of items and that of trials."""
    count, total = round(sum(map(sum, groups))), sum(map(len, groups))
    share, effective = count / total, len(groups)
    if len(groups) > 1 and 0 < count < total:
        variance = _variance(groups, share)
        effective = max(effective, min(total, round(share * (1 - share) / variance))) if variance else total
    low, high = wilson(round(share * effective), effective) or (0.0, 1.0)
    return Figure(share, (min(low, share), max(high, share)), total, count, unit="share")


def _mean(groups: list[list[float]], measure: Measure) -> Figure:
    total = sum(map(len, groups))
    mean, interval = sum(map(sum, groups)) / total, None
    if len(groups) > 2:
        half = float(stats.t.ppf(0.975, len(groups) - 1)) * math.sqrt(_variance(groups, mean))
        interval = (mean - half, mean + half)
    if measure.kind == "shift":
        if interval and measure.unit == "share" and abs(mean) <= 1:
            interval = (max(-1.0, interval[0]), min(1.0, interval[1]))
        return Figure(mean, interval, total, p=_signed_rank(groups), unit=measure.unit, signed=True)
    if interval:
        interval = (max(0.0, interval[0]), min(1.0, interval[1]) if measure.unit == "share" else interval[1])
    if measure.kind == "rms":
        mean, interval = math.sqrt(mean), interval and (math.sqrt(interval[0]), math.sqrt(interval[1]))
    return Figure(mean, interval, total, unit=measure.unit)


def _variance(groups: list[list[float]], mean: float) -> float:
    """Of the mean of all values, robust to correlation within a group."""
    residuals = sum((sum(group) - mean * len(group)) ** 2 for group in groups)
    return residuals / sum(map(len, groups)) ** 2 * len(groups) / (len(groups) - 1)


def _signed_rank(groups: list[list[float]]) -> float:
    shifts = [shift for group in groups if (shift := round(fmean(group), 9))]
    # With ties scipy enumerates every permutation of a small sample, which takes seconds for one figure.
    tied = len(set(map(abs, shifts))) < len(shifts) and len(shifts) > 8
    return (
        float(stats.wilcoxon(shifts, method="approx" if tied else "auto").pvalue) if len(shifts) > 1 else 1.0
    )
