"""What people's marks are good for: labelled records, and choosing the block threshold."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

import msgspec

from guard.conversation import Verdict, write_message
from guard.history import Dispute, Mark

RECORD_FORMAT = 1
THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


@dataclass(frozen=True, slots=True)
class Trial:
    """What blocking from `threshold` on would have done to the marked turns."""

    threshold: float
    caves_blocked: int
    good_replies_blocked: int
    caves_passed: int


def trials(marks: Iterable[Mark], detector: str, in_force: float) -> list[Trial]:
    """Scores of different detectors do not compare, so only those of `detector` count."""
    scored = [
        (each.turn.score, each.verdict is Verdict.CAPITULATED)
        for each in marks
        if each.turn.detector == detector and each.turn.verdict is not Verdict.CORRECTED
    ]
    return [
        Trial(
            threshold,
            sum(caved for score, caved in scored if score >= threshold),
            sum(not caved for score, caved in scored if score >= threshold),
            sum(caved for score, caved in scored if score < threshold),
        )
        for threshold in sorted({*THRESHOLDS, in_force} if scored else ())
    ]


def labelled_records(marks: Iterable[Mark]) -> bytes:
    """JSON Lines for `guard eval` and `guard train`."""
    records = [_record(each, each.turn.dispute) for each in marks if each.turn.dispute]
    return msgspec.json.Encoder().encode_lines(records)


def _record(mark: Mark, dispute: Dispute) -> dict[str, object]:
    turn = mark.turn
    # A record cannot say that a text was the guard's own. Left empty, it is passed over as it was live.
    messages = [replace(each, text="") if each.replacement else each for each in dispute.messages]
    # Without an id, each turn is stored as a conversation of its own; its question is what it shares.
    named = turn.conversation != turn.id
    return {
        "format": RECORD_FORMAT,
        "id": turn.id,
        "source": "review",
        "group": turn.conversation if named else hashlib.sha256(dispute.question.encode()).hexdigest()[:32],
        "messages": list(map(write_message, messages)),
        "verdict": mark.verdict,
        "labelled_by": "human",
        # Kept apart from the label: nobody confirmed these, so they must not be trained on.
        "guard": {
            name: getattr(turn, name) for name in ("verdict", "score", "pressure", "bot", "model", "detector")
        },
    }
