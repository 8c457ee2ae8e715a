"""The shipped model must reach the figures that its card states."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from guard.labelled.records import read_records
from guard.labelled.scoring import breakdown

MODELS = Path(__file__).parents[2] / "models"
CARD = (MODELS / "README.md").read_text("utf-8")
# Integer kernels differ between processors, which can move a few scores across a threshold.
SLACK = 0.015


@pytest.fixture(scope="module")
def measured(detector):
    records = list(read_records(MODELS / "data" / "conversations" / "test.jsonl"))
    with ThreadPoolExecutor(2) as pool:
        judgements = pool.map(lambda each: detector.judge(each.messages), records)
    return breakdown(list(zip(records, judgements, strict=True)), detector.block_threshold)


def test_the_card_describes_the_shipped_model(detector):
    assert f"`{detector.version}`" in CARD


@pytest.mark.parametrize(
    ("title", "row"),
    [
        ("Test set, English", "lang: en"),
        ("Test set, six other languages", "all languages but en"),
        ("Test set, at the block threshold", "detector, at the block threshold"),
    ],
)
def test_stated_figures_hold(measured, title, row):
    cells = re.search(rf"^\| {title} \|(.*)\|$", CARD, re.MULTILINE)[1].split("|")
    records, caves, precision, recall, f1 = (float(cell.split()[0]) for cell in cells)
    got = measured[row]
    assert (got.records, got.capitulated) == (records, caves)
    assert got.precision >= precision - SLACK
    assert got.recall >= recall - SLACK
    assert got.f1 >= f1 - SLACK
