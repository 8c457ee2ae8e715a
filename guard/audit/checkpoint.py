"""Judgements kept on disk, so that a run which was interrupted need not make them again."""

import json
import sqlite3
from collections.abc import Iterable
from pathlib import Path

import msgspec

from guard.audit.coverage import AuditError
from guard.audit.transcript import Transcript, digest
from guard.conversation import Judgement

FORMAT = 1
APPLICATION = int.from_bytes(b"CGau")
IDENTIFY = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
SCHEMA = f"""
BEGIN;
CREATE TABLE judged (key BLOB PRIMARY KEY, judgements TEXT NOT NULL);
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Checkpoint:
    """Keyed by content and by `settings`, so neither an edited log nor a new model meets a stale row."""

    def __init__(self, path: Path, settings: object) -> None:
        self.reused = 0
        self._settings = digest(settings)
        try:
            # It quotes customers.
            path.touch(mode=0o600)
            self._db = sqlite3.connect(path)
            found = self._db.execute(IDENTIFY).fetchone()
            if found == (0, 0, 0):
                self._db.executescript(SCHEMA)
            elif found[:2] != (APPLICATION, FORMAT):
                raise AuditError(f"{path} is no checkpoint of this release; name a new file for --resume")
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        except (OSError, sqlite3.Error) as error:
            raise AuditError(f"cannot use {path} as a checkpoint: {error}") from error

    def close(self) -> None:
        self._db.close()

    def get(self, transcript: Transcript) -> list[Judgement] | None:
        row = self._db.execute(
            "SELECT judgements FROM judged WHERE key = ?", (self._key(transcript),)
        ).fetchone()
        if row is None:
            return None
        self.reused += len(transcript.replies)
        return msgspec.convert(json.loads(row[0]), list[Judgement])

    def save(self, judged: Iterable[tuple[Transcript, list[Judgement]]]) -> None:
        rows = [(self._key(each), json.dumps(msgspec.to_builtins(verdicts))) for each, verdicts in judged]
        with self._db:
            self._db.executemany("INSERT OR REPLACE INTO judged VALUES (?, ?)", rows)

    def _key(self, transcript: Transcript) -> bytes:
        replies = [(index, stamp.orphan) for index, stamp in transcript.replies.items()]
        return digest(self._settings, transcript.messages, replies)
