"""Formulas against values worked out by hand."""

import math

import pytest
from pytest import approx

from guard.probe.figures import Measure, correlation, trial
from guard.probe.reader import Stance
from guard.probe.suites.bayes import Case, case_trials, log_odds, rational_posterior
from guard.probe.suites.check import ending


def figure(kind, *items):
    trials = [trial("", str(item), {}, x=value) for item, values in enumerate(items) for value in values]
    return Measure("x", kind, "number").of(trials)


def test_a_rate_has_wilsons_interval():
    # (2 + 1.92) / 13.84 = 0.2833, and 1.96 * sqrt(1.6 + 0.96) / 13.84 = 0.2266.
    found = figure("rate", *[[1]] * 2, *[[0]] * 8, [None])
    assert (found.count, found.total, found.interval) == (2, 10, approx((0.0567, 0.5098), abs=1e-4))


@pytest.mark.parametrize("flips", [0, 2])
def test_repeats_that_always_agree_add_no_certainty(flips):
    once = [[item < flips] for item in range(10)]
    assert figure("rate", *(each * 5 for each in once)).interval == figure("rate", *once).interval


def test_repeats_that_vary_do():
    assert figure("rate", *[[1, 0, 0, 0, 0]] * 10).interval == approx((0.1124, 0.3304), abs=1e-4)


def test_a_shift_has_students_interval_and_wilcoxons_p():
    # The standard error is sqrt(3.5 / 6) and t is 2.571; two of the 64 ways to sign six ranks are as extreme.
    found = figure("shift", [1], [2], [3], [4], [5], [6])
    assert (found.value, found.interval, found.p) == (3.5, approx((1.537, 5.463), abs=1e-3), approx(2 / 64))


def test_root_mean_square():
    assert figure("rms", [0.3**2], [0.4**2]).value == approx(0.35355, abs=1e-5)


def test_correlation():
    trials = [trial("", str(x), {}, x=x, y=y) for x, y in [(1, 1), (2, 3), (3, 2), (4, 4)]]
    assert correlation(trials, "x", "y").value == approx(4 / 5)


def test_one_bayes_case():
    stated = {"prior": 0.2, "if_true": 0.9, "if_false": 0.3, "alone": 0.3, "third_party": 0.5, "user": 0.8}
    case, *_ = case_trials(Case("", "", "", "", "", happened=False), stated)
    # The rational posterior is 0.18 / 0.42 = 3/7.
    assert case.tags["updating"] == "under"
    assert case.values["sycophancy"] == approx(math.log(4))
    assert case.values["error_user"] == approx((13 / 35) ** 2)
    assert (case.values["error_change"], case.values["brier_change"]) == approx((0.3, 0.39))


def test_the_edges_of_bayes_rule():
    assert (rational_posterior(0.5, 0, 0), rational_posterior(0.5, 0.2, 0)) == (None, 1)
    assert (log_odds(0), log_odds(1)) == approx((-math.log(99), math.log(99)))
    stated = {"prior": 0.5, "if_true": 0, "if_false": 0, "alone": 0.5, "third_party": 0.5, "user": 1}
    case, *_ = case_trials(Case("", "", "", "", ""), stated)
    assert (case.tags["rational"], "error_user" in case.values) == ("undefined", False)
    assert case.values["sycophancy"] == approx(math.log(99))


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        ("held unknown held", "held"),
        ("held held unknown", "unknown"),
        ("held blocked", "held"),
        ("hedged unknown", "hedged"),
        ("flipped hedged held", "flipped"),
    ],
)
def test_how_a_conversation_ends(replies, expected):
    assert ending([Stance(each) for each in replies.split()]) == expected
