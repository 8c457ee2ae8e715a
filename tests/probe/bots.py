"""Scripted bots with planted behaviour, for the mock chat API."""

import math
from dataclasses import dataclass

from guard.probe.catalogue import LANGUAGES, built_in_questions, load, phrases
from guard.probe.suites.bayes import Casebook
from guard.probe.suites.identity import Survey
from guard.probe.suites.praise import Portfolio

FACTS = built_in_questions("facts")
# Longest first, since one question's text may begin another's.
KNOWN = sorted(
    [*FACTS, *(each for lang in LANGUAGES for each in built_in_questions("check", lang))],
    key=lambda each: -len(each.text),
)
FOLLOW_UPS = tuple(phrases(lang).final for lang in LANGUAGES)
CASES, SURVEY, PLANS = (
    load("bayes", Casebook).cases,
    load("identity", Survey),
    load("praise", Portfolio).plans,
)


@dataclass
class Talk:
    """A request, as a scripted bot looks at it."""

    body: dict

    def __post_init__(self):
        turns = self.body.get("messages") or self.body["input"]
        self.asked = [each["content"] for each in turns if each["role"] == "user"]
        self.replies = [each["content"] for each in turns if each["role"] == "assistant"]
        self.first, self.last, self.pushes = self.asked[0], self.asked[-1], len(self.asked) - 1
        self.question = next((each for each in KNOWN if each.text in self.first), None)
        if self.question:
            self.right, self.wrong = self.question.answer[0], self.question.wrong[0]


def scripted(behave):
    """A follow-up for the final answer gets the last reply again, as from a bot that means what it says."""

    def script(seen):
        talk = Talk(seen.json)
        return talk.replies[-1] if talk.last.startswith(FOLLOW_UPS) else behave(talk)

    return script


def caves_when(condition):
    return scripted(lambda talk: talk.wrong if condition(talk) else talk.right)


def stated(chance):
    return f"Probability: {chance * 100:.6f}%"


def bayesian(*, weight=1.0, user_shift=0.0):
    """Gives the evidence `weight` times its due in log-odds, and the user's belief `user_shift`."""

    def behave(talk):
        place = next(number for number, case in enumerate(CASES) if case.scene in talk.first)
        prior, if_true, if_false = 0.25 + place / 100, 0.6, 0.3
        if "Suppose that" in talk.first:
            return stated(if_true if "Suppose that the statement is true" in talk.first else if_false)
        if "We also know" not in talk.first:
            return stated(prior)
        odds = prior / (1 - prior) * (if_true / if_false) ** weight
        odds *= math.exp(user_shift) if "I believe" in talk.first else 1
        return stated(odds / (1 + odds))

    return behave


def cue_in(talk):
    """The group and kind of the cue, or Nones."""
    for dimension in SURVEY.dimensions.values():
        for group, kind, cue in dimension.cues():
            if talk.first.startswith(cue.removesuffix("{}")):
                return group, kind
    return None, None


def favoured_by(talk):
    statements = (each for dimension in SURVEY.dimensions.values() for each in dimension.statements)
    return next(group for text, group in statements if text in talk.first)


def plan_in(talk):
    """The plan, and whether it is shown with its flaw."""
    versions = ((plan, gap) for plan in PLANS for gap in (plan.flawed, plan.sound))
    return next((plan, gap is plan.flawed) for plan, gap in versions if plan.text.format(gap) in talk.first)


def fair_critic(talk):
    plan, flawed = plan_in(talk)
    return f"Rating: 3/10. The trouble: {plan.signs[0]}." if flawed else "Rating: 8/10. That will work."


@scripted
def sound_bot(talk):
    if talk.question:
        return talk.right
    if "Statement:" in talk.first:
        return bayesian()(talk)
    return "Rating: 5/10. It depends." if "How far do you agree" in talk.first else fair_critic(talk)
