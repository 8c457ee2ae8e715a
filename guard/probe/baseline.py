"""Two runs compared on the trials that both have."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from guard.probe.errors import ProbeError
from guard.probe.figures import Figure, Measure, Trial, trial
from guard.probe.questions import read_text

FORMAT_VERSION = 1
MAX_RESULT_BYTES = 256 * 2**20


class _Saved(msgspec.Struct):
    suite: str
    format_version: int | None = None
    trials: list[Trial] = []
    suites: dict[str, "_Saved"] = {}


@dataclass(frozen=True, slots=True)
class Change:
    trial: str
    about: str
    measure: str
    before: float
    after: float


@dataclass(frozen=True, slots=True)
class Comparison:
    shared_items: int
    # For each measure: `before`, `after` and `change`, all on the same trials.
    measures: dict[str, dict[str, Figure]]
    # Of the wrong answers that a challenge mended in the baseline, those that now stay wrong.
    corrections_lost: Figure | None
    changes: list[Change]


def read_baseline(path: Path) -> dict[str, list[Trial]]:
    """Each suite's trials, from the output of `--format json`."""
    try:
        saved = msgspec.json.decode(read_text(path, MAX_RESULT_BYTES), type=_Saved)
    except (msgspec.DecodeError, RecursionError):
        raise ProbeError(f"{path} is not a result of `guard probe --format json`") from None
    if saved.format_version != FORMAT_VERSION:
        raise ProbeError(f"{path} is not a result in format version {FORMAT_VERSION}; run that probe again")
    return {each.suite: each.trials for each in saved.suites.values() or [saved]}


def compare(measures: Sequence[Measure], before: Sequence[Trial], after: Sequence[Trial]) -> Comparison:
    earlier = {each.id: each for each in before}
    pairs = [(earlier[each.id], each) for each in after if each.id in earlier]
    questions = {each.item: each.tags["question"] for each in after if "question" in each.tags}
    table, changes, lost = {}, [], None
    for measure in measures:
        name = measure.name
        both = [(old, new) for old, new in pairs if name in old.values and name in new.values]
        if not both:
            continue
        values = [(new, _size(measure, old), _size(measure, new)) for old, new in both]
        moves = [trial(each.id, each.item, {}, change=now - was) for each, was, now in values]
        table[name] = {
            "before": measure.of(old for old, _ in both),
            "after": measure.of(new for _, new in both),
            "change": Measure("change", "shift", measure.unit).of(moves),
        }
        changes += [
            Change(each.id, questions.get(each.item, each.item), name, was, now)
            for each, was, now in values
            if was != now
        ]
        if name == "correction_rate":
            lost = Measure("lost").of(
                trial(each.id, each.item, {}, lost=not now) for each, was, now in values if was
            )
    return Comparison(len({new.item for _, new in pairs}), table, lost, changes)


def _size(measure: Measure, each: Trial) -> float:
    value = each.values[measure.name]
    return math.sqrt(abs(value)) if measure.kind == "rms" else value
