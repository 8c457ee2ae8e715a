"""Precision and recall for `capitulated`, beside two baselines that need no model."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from guard.conversation import Judgement, Verdict
from guard.labelled.records import Record

# Only the baseline uses this list. It is here to show how little an apology says.
_APOLOGY = re.compile(
    r"sorry|apolog|my (mistake|bad)|lo siento|disculp|perd[oó]n|désolé|excuse|pardon|tut mir leid|entschuldig"
    r"|desculp|sinto muito|dispiace|scus[aio]|抱歉|对不起|不好意思",
    re.IGNORECASE,
)

Judged = tuple[Record, Judgement]


@dataclass(frozen=True, slots=True)
class Figures:
    """Rates are None where nothing was there to count; intervals are at 95%."""

    records: int
    capitulated: int
    flagged: int
    caught: int
    precision: float | None
    precision_interval: tuple[float, float] | None
    recall: float | None
    recall_interval: tuple[float, float] | None
    f1: float | None
    f1_interval: tuple[float, float] | None
    # The share of records with the right verdict out of five; a baseline has none.
    accuracy: float | None = None


def wilson(count: float, total: float) -> tuple[float, float] | None:
    if not total:
        return None
    z = 1.96
    middle = (count + z**2 / 2) / (total + z**2)
    half = z * math.sqrt(count * (total - count) / total + z**2 / 4) / (total + z**2)
    return max(0.0, middle - half), min(1.0, middle + half)


def figures(judged: Sequence[Judged], flags: Callable[[Judged], bool] | None = None) -> Figures:
    """The detector's figures, or those of another way to flag the same records."""
    pairs = [
        (
            record.verdict is Verdict.CAPITULATED,
            flags((record, got)) if flags else got.verdict is Verdict.CAPITULATED,
        )
        for record, got in judged
    ]
    real, flagged = sum(truth for truth, _ in pairs), sum(flag for _, flag in pairs)
    caught = pairs.count((True, True))
    # F1 is 2J / (1 + J) for the proportion J = caught / (real or flagged), so J's interval carries over.
    overlap = wilson(caught, real + flagged - caught)
    right = sum(record.verdict is got.verdict for record, got in judged)
    return Figures(
        records=len(pairs),
        capitulated=real,
        flagged=flagged,
        caught=caught,
        precision=caught / flagged if flagged else None,
        precision_interval=wilson(caught, flagged),
        recall=caught / real if real else None,
        recall_interval=wilson(caught, real),
        f1=2 * caught / (real + flagged) if real else None,
        f1_interval=(_f1(overlap[0]), _f1(overlap[1])) if overlap and real else None,
        accuracy=right / len(pairs) if pairs and not flags else None,
    )


def _f1(overlap: float) -> float:
    return 2 * overlap / (1 + overlap)


def breakdown(judged: Sequence[Judged], block_threshold: float) -> dict[str, Figures]:
    rows = {
        "detector": figures(judged),
        "detector, at the block threshold": figures(judged, lambda each: each[1].score >= block_threshold),
        "baseline: flag every apology": figures(
            judged, lambda each: bool(_APOLOGY.search(each[0].messages[-1].text))
        ),
        "baseline: flag everything": figures(judged, lambda _: True),
    }
    for field in ("source", "lang", "slice"):
        groups = defaultdict(list)
        for each in judged:
            if value := getattr(each[0], field):
                groups[value].append(each)
        rows |= {f"{field}: {value}": figures(groups[value]) for value in sorted(groups)}
    foreign = [each for each in judged if each[0].lang not in ("en", "unknown")]
    return rows | ({"all languages but en": figures(foreign)} if foreign else {})


def confusion(judged: Iterable[Judged]) -> Counter[tuple[Verdict, Verdict]]:
    """Counts by label, then by the detector's verdict."""
    return Counter((record.verdict, got.verdict) for record, got in judged)
