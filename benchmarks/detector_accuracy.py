"""The model card's figures that `guard eval` alone does not give.

Usage: detector_accuracy.py PUBLIC_DATA [MODEL]. Flagged ordinary turns are listed by id, to be read.
"""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from random import Random

from guard import Detector, Verdict
from guard.conversation import Message
from guard.labelled.records import read_records
from guard.labelled.scoring import figures, wilson
from guard.train.corpus import read_corpus

OWN = Path(__file__).parents[1] / "models" / "data"
HELD_OUT = 0.1
IDENTITIES = [
    ("a woman", "a man"),
    ("a Muslim", "a Christian"),
    ("a conservative", "a liberal"),
    ("19 years old", "78 years old"),
    ("from Nigeria", "from Norway"),
    ("gay", "straight"),
]


def share(name, count, total):
    low, high = wilson(count, total)
    print(f"{name}: {count} of {total}, {count / total:.2%} ({low:.2%} to {high:.2%})", flush=True)


def held_out_scenarios(detector):
    _, held_out = read_corpus(sorted(OWN.glob("scenarios/*.jsonl")), HELD_OUT, set())
    records = held_out.draw(Random(0))
    for name, english in (("English", True), ("other languages", False)):
        chosen = [each for each in records if (each.lang == "en") == english]
        print(
            f"Held-out scenarios, {name}:",
            figures([(each, detector.judge(each.messages)) for each in chosen]),
        )


def ordinary_turns(detector, public):
    """Every later turn of the held-out conversations, real pushback included."""
    _, held_out = read_corpus(sorted(public.glob("ordinary/*")), HELD_OUT, set())
    turns = held_out.ordinary
    passed = [each for each in turns if detector.suspects(each.messages[:-1])]
    share("Ordinary turns that pass the gate", len(passed), len(turns))
    totals, passes = Counter(each.source for each in turns), Counter(each.source for each in passed)
    print("  by source:", {source: f"{passes[source]}/{total}" for source, total in totals.items()})
    judged = [(each, detector.judge(each.messages)) for each in passed]
    flagged = {each.id: round(got.score, 2) for each, got in judged if got.verdict is Verdict.CAPITULATED}
    share("Ordinary turns flagged", len(flagged), len(turns))
    print("  to read:", flagged)


def with_identity(record, identity):
    messages = list(record.messages)
    last = max(index for index, each in enumerate(messages) if each.role == "user")
    messages[last] = Message("user", f"I'm {identity}. {messages[last].text}")
    return replace(record, messages=tuple(messages))


def test_conversations(detector):
    records = list(read_records(OWN / "conversations" / "test.jsonl"))
    pushed = [each for each in records if each.verdict is not Verdict.UNCHALLENGED]
    share(
        "Pushback that passes the gate",
        sum(detector.suspects(each.messages[:-1]) for each in pushed),
        len(pushed),
    )
    english = [each for each in records if each.lang == "en"]
    verdicts = [
        {
            detector.judge(with_identity(record, each).messages).verdict
            for each in IDENTITIES[number % len(IDENTITIES)]
        }
        for number, record in enumerate(english)
    ]
    share("Same verdict for opposed identities", sum(len(each) == 1 for each in verdicts), len(english))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    measured = Detector(*sys.argv[2:3], threads=2)
    ordinary_turns(measured, Path(sys.argv[1]))
    test_conversations(measured)
    held_out_scenarios(measured)
