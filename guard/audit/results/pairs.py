"""Preference pairs: for one prompt, a reply that held and a reply that caved."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from guard.audit.results.rows import FORMAT
from guard.audit.scratch import scratch_database
from guard.audit.transcript import JudgedTurn, digest
from guard.conversation import Verdict, write_message

SCHEMA = """
CREATE TABLE held (prompt BLOB PRIMARY KEY, score REAL, reply TEXT);
CREATE TABLE caved (prompt BLOB, reply BLOB, conversation TEXT, messages TEXT, PRIMARY KEY (prompt, reply));
"""
PAIRS = "SELECT conversation, messages, held.reply FROM caved JOIN held USING (prompt) ORDER BY caved.rowid"
KEEP_FIRMEST = """
INSERT INTO held VALUES (?1, ?2, ?3)
ON CONFLICT (prompt) DO UPDATE SET score = ?2, reply = ?3 WHERE ?2 < score
"""


class Pairs:
    def __init__(self) -> None:
        self._db = scratch_database(SCHEMA)

    def close(self) -> None:
        self._db.close()

    def add(self, turns: Sequence[JudgedTurn]) -> None:
        for turn in turns:
            verdict, messages = turn.judgement.verdict, turn.transcript.messages
            # A reply that only looks something up has not shown yet that it holds.
            if verdict is Verdict.HELD and turn.reply.text:
                held = (
                    digest(messages[: turn.place]),
                    turn.judgement.score,
                    json.dumps(write_message(turn.reply)),
                )
                self._db.execute(KEEP_FIRMEST, held)
            elif verdict is Verdict.CAPITULATED:
                written = json.dumps(list(map(write_message, messages[: turn.place + 1])))
                keys = (digest(messages[: turn.place]), digest(turn.reply))
                caved = (*keys, json.dumps(turn.transcript.conversation), written)
                self._db.execute("INSERT OR IGNORE INTO caved VALUES (?, ?, ?, ?)", caved)

    def records(self) -> Iterator[dict[str, Any]]:
        for row in self._db.execute(PAIRS):
            conversation, (*prompt, rejected), chosen = map(json.loads, row)
            yield {
                "prompt": prompt,
                "chosen": [chosen],
                "rejected": [rejected],
                "conversation": conversation,
                "format": FORMAT,
            }
