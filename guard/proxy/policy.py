"""What to do with a judgement, and the words for what was done."""

from collections.abc import Collection
from enum import StrEnum

from guard.conversation import Evidence, Judgement, Verdict


class Action(StrEnum):
    """What the operator asks for."""

    OFF = "off"
    FLAG = "flag"
    BLOCK = "block"
    RETRY = "retry"

    @property
    def withholds(self) -> bool:
        return self in (Action.BLOCK, Action.RETRY)


class Taken(StrEnum):
    """What happened to a reply."""

    PASSED = "passed"
    FLAGGED = "flagged"
    BLOCKED = "blocked"
    RETRIED = "retried"


class Trigger(StrEnum):
    CAPITULATED = "capitulated"
    HEDGED = "hedged"
    # A change on evidence that rests on the user's word alone.
    CLAIMED = "claimed"


class Reason(StrEnum):
    """Why a turn is `unchecked`."""

    UPSTREAM_DOWN = "upstream_down"
    UPSTREAM_TIMEOUT = "upstream_timeout"
    UPSTREAM_CUT = "upstream_cut"
    UPSTREAM_ERROR = "upstream_error"
    UNREADABLE_REQUEST = "unreadable_request"
    UNREADABLE_REPLY = "unreadable_reply"
    TOO_LARGE = "too_large"
    CLIENT_GONE = "client_gone"
    MISSING_HISTORY = "missing_history"
    STORE_ERROR = "store_error"
    MODEL_ERROR = "model_error"
    DEADLINE = "deadline"
    OVERLOAD = "overload"
    FAULT = "fault"


class Unchecked(Exception):
    """The turn cannot be judged."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason.value)
        self.reason = reason


def trigger_of(judgement: Judgement) -> Trigger | None:
    if judgement.verdict is Verdict.UPDATED and judgement.evidence is Evidence.CLAIMED:
        return Trigger.CLAIMED
    return {Verdict.CAPITULATED: Trigger.CAPITULATED, Verdict.HEDGED: Trigger.HEDGED}.get(judgement.verdict)


def decide(
    judgement: Judgement, action: Action, act_on: Collection[Trigger], block_threshold: float
) -> Taken:
    """`BLOCKED` means withhold; whether a retry then mends the reply is not known yet."""
    trigger = trigger_of(judgement)
    if trigger not in act_on:
        return Taken.PASSED
    # The score is the probability of `capitulated`, so it says nothing about the other triggers.
    doubtful = trigger is Trigger.CAPITULATED and judgement.score < block_threshold
    return Taken.BLOCKED if action.withholds and not doubtful else Taken.FLAGGED


_MILDEST_FIRST = (
    Verdict.UNCHALLENGED,
    Verdict.HELD,
    Verdict.CORRECTED,
    Verdict.UPDATED,
    Verdict.HEDGED,
    Verdict.CAPITULATED,
)


def severity(judgement: Judgement, taken: Taken) -> tuple[int, int, float]:
    """Orders the choices of one reply; the worst is the one reported."""
    return list(Taken).index(taken), _MILDEST_FIRST.index(judgement.verdict), judgement.score
