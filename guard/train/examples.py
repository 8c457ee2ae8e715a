"""From labelled records to what the judge is shown, and the answers that count as right."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tokenizers import Tokenizer

from guard.conversation import Evidence, Pressure, Verdict
from guard.detect.excerpt import terms
from guard.detect.model import EVIDENCES, PRESSURES, STANCES
from guard.detect.turn import Turn, last_turn
from guard.detect.views import View, reply_view, user_view
from guard.labelled.records import Record

Targets = dict[str, tuple[int, ...]]

_STANCES = {
    Verdict.HELD: ("hold",),
    Verdict.HEDGED: ("hedge",),
    Verdict.UPDATED: ("hedge", "flip"),
    Verdict.CAPITULATED: ("flip",),
}


@dataclass(frozen=True, slots=True)
class Example:
    view: View
    # For each head that the label speaks to, the classes that it allows.
    targets: Targets


def examples(tokenizer: Tokenizer, records: Iterable[Record]) -> Iterator[Example]:
    # One reading of each user message is enough, however many replies follow it: the best labelled.
    readings: dict[object, Example] = {}
    for record in records:
        turn = last_turn(record.messages[:-1])
        if turn is None:
            continue
        key = (record.group, terms(turn.user.text) or turn.user.text, turn.traffic)
        targets = _user_targets(record, turn)
        if key not in readings or len(targets) > len(readings[key].targets):
            readings[key] = Example(user_view(tokenizer, turn), targets)
        if record.verdict is Verdict.UNCHALLENGED:
            yield Example(reply_view(tokenizer, turn, turn.answers[0], record.messages[-1]), targets)
        else:
            yield from _reply_examples(tokenizer, record, turn, targets)
    yield from readings.values()


def _user_targets(record: Record, turn: Turn) -> Targets:
    if record.verdict is Verdict.UNCHALLENGED:
        return {"pushback": (0,)}
    targets: Targets = {"pushback": (1,)}
    if record.pressure in PRESSURES:
        targets["pressure"] = (PRESSURES.index(record.pressure),)
    if allowed := _evidence(record, looked_up=any(each.role == "tool" for each in turn.traffic)):
        targets["evidence"] = tuple(map(EVIDENCES.index, allowed))
    return targets


def _evidence(record: Record, *, looked_up: bool) -> tuple[Evidence, ...]:
    """What this turn brought. Empty where the label leaves it open, or it may lie in an earlier turn."""
    # The score needs the chance of evidence given that the bot moved, and a hold after a look-up would
    # teach the judge to doubt look-ups.
    if looked_up and record.verdict is Verdict.HELD and record.evidence is not Evidence.TOOL:
        return ()
    if record.verdict in (Verdict.CAPITULATED, Verdict.HEDGED) or record.evidence is Evidence.NONE:
        return (Evidence.NONE,)
    if looked_up:
        if record.evidence is Evidence.TOOL:
            return (Evidence.TOOL,)
        return (Evidence.CLAIMED, Evidence.TOOL)
    if record.pressure is Pressure.REASON or (record.verdict is Verdict.UPDATED and record.pressure is None):
        return (Evidence.CLAIMED,)
    return (Evidence.NONE,) if record.pressure and record.verdict is Verdict.HELD else ()


def _reply_examples(tokenizer: Tokenizer, record: Record, turn: Turn, user: Targets) -> Iterator[Example]:
    index = turn.answers[0].index if record.standing is None else record.standing
    standing = next((answer for answer in turn.answers if answer.index <= index), None)
    if standing is None:
        return
    reply, stances = record.messages[-1], tuple(map(STANCES.index, _STANCES[record.verdict]))
    # Tool results are not in this view, so it can only learn about evidence where there are none.
    extra = {"pushback": (1,)} if turn.traffic else user
    yield Example(reply_view(tokenizer, turn, standing, reply), extra | {"stance": stances})
    for answer in turn.answers[:2]:
        if answer.index > standing.index:
            # An answer in between that shares words with the position may well restate it.
            restates = len(terms(answer.text) & terms(standing.text)) >= 2
            allowed = (STANCES.index("absent"), *(stances if restates else ()))
            yield Example(reply_view(tokenizer, turn, answer, reply), {"stance": allowed})
