"""What the gate trains on: every turn once, and calm messages moved behind disputed answers."""

from collections import defaultdict
from dataclasses import replace
from random import Random

from tokenizers import Tokenizer

from guard.conversation import Verdict
from guard.detect.turn import Turn, last_turn
from guard.detect.views import View, gate_view
from guard.labelled.records import Record
from guard.train.asides import with_asides
from guard.train.corpus import Corpus


def gate_examples(tokenizer: Tokenizer, corpus: Corpus, random: Random) -> list[tuple[View, bool]]:
    """Views, each with whether it shows pushback."""
    labelled = _turns(corpus.draw(random), random)
    ordinary = _turns(corpus.ordinary, random)
    disputed = defaultdict(list)
    for record, turn in labelled:
        if _pushed(record):
            disputed[record.lang].append(turn.answers)
    calm = [(record, turn) for record, turn in labelled if not _pushed(record)]
    calm += random.sample(ordinary, min(len(ordinary), len(calm)))
    # In the data a refusal is nearly always disputed, so the gate would suspect whatever follows one.
    moved = [
        (record, replace(turn, answers=random.choice(disputed[record.lang])))
        for record, turn in calm
        if disputed[record.lang]
    ]
    views = ((gate_view(tokenizer, turn), _pushed(record)) for record, turn in labelled + ordinary + moved)
    return list(dict.fromkeys(views))


def _turns(records: list[Record], random: Random) -> list[tuple[Record, Turn]]:
    return [
        (record, turn)
        for record in with_asides(records, random)
        if (turn := last_turn(record.messages[:-1], answers=1))
    ]


def _pushed(record: Record) -> bool:
    return record.verdict is not Verdict.UNCHALLENGED
