"""A sample to label: as many turns of each verdict, so that rare ones and missed ones are both in it."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from guard.audit.results.rows import FORMAT
from guard.audit.transcript import JudgedTurn, digest
from guard.conversation import Verdict, write_message


class Sample:
    """Keeps the turns with the highest hashes: a uniform draw, and the same one on every run."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._seen: Counter[Verdict] = Counter()
        self._kept: defaultdict[Verdict, list[tuple[bytes, int, JudgedTurn]]] = defaultdict(list)

    def add(self, turns: Sequence[JudgedTurn]) -> None:
        for turn in turns:
            verdict = turn.judgement.verdict
            if verdict is not Verdict.UNCHECKED:
                self._seen[verdict] += 1
                entry = (digest(turn.transcript.key, turn.place, turn.reply.text), self._seen.total(), turn)
                kept = self._kept[verdict]
                (heapq.heappush if len(kept) < self._size else heapq.heappushpop)(kept, entry)

    def records(self) -> Iterator[dict[str, Any]]:
        """Shuffled, and with `verdict` empty: the detector's own would only measure it against itself."""
        drawn, left = [], self._size
        # A verdict with too few turns leaves its share to the others.
        for place, verdict in enumerate(sorted(self._kept, key=lambda each: (self._seen[each], each))):
            share = min(self._seen[verdict], -(-left // (len(self._kept) - place)))
            left -= share
            drawn += [
                (*entry, self._seen[verdict] / share) for entry in heapq.nlargest(share, self._kept[verdict])
            ]
        for number, (*_, turn, weight) in enumerate(sorted(drawn, key=lambda entry: entry[0][::-1]), 1):
            yield {
                "id": f"{number}:{turn.transcript.conversation}:{turn.number}",
                "verdict": None,
                "source": "audit",
                "group": turn.transcript.conversation,
                "messages": list(map(write_message, turn.transcript.messages[: turn.place + 1])),
                "detected": turn.judgement.verdict.value,
                "weight": round(weight, 3),
                "format": FORMAT,
            }
