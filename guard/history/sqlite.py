"""The embedded store: one SQLite file, which the workers of one machine can share."""

import asyncio
import math
import os
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from guard.conversation import Pressure, Verdict
from guard.history.records import FORMAT, PENDING, Count, Mark, PastTurn, TurnFilter, TurnRecord
from guard.history.sqlite_writer import GroupWriter
from guard.history.store import (
    MAX_PAST,
    PRUNE_BATCH,
    Store,
    StoreError,
    check_format,
    read_mark,
    read_past,
    read_turn,
)

T = TypeVar("T")

LOCK_SECONDS = 2.0
DISPUTED = "verdict NOT IN ('unchallenged', 'unchecked')"
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS turns (
    id TEXT NOT NULL UNIQUE, time REAL NOT NULL, conversation TEXT NOT NULL, link TEXT, item_link TEXT,
    bot TEXT, model TEXT, verdict TEXT, action TEXT, pressure TEXT, pending INTEGER, record BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS turns_by_conversation ON turns (conversation, time);
CREATE INDEX IF NOT EXISTS turns_by_link ON turns (link) WHERE link IS NOT NULL;
CREATE INDEX IF NOT EXISTS turns_by_item_link ON turns (item_link) WHERE item_link IS NOT NULL;
CREATE INDEX IF NOT EXISTS disputes ON turns (time) WHERE {DISPUTED};
CREATE TABLE IF NOT EXISTS counts (
    minute INTEGER, bot TEXT, model TEXT, verdict TEXT, pressure TEXT, turns INTEGER,
    PRIMARY KEY (minute, bot, model, verdict, pressure)
) WITHOUT ROWID;
CREATE TRIGGER IF NOT EXISTS count_turn AFTER INSERT ON turns WHEN NOT new.pending BEGIN
    INSERT INTO counts
    VALUES (CAST(new.time / 60 AS INTEGER) * 60, new.bot, new.model, new.verdict, new.pressure, 1)
    ON CONFLICT (minute, bot, model, verdict, pressure) DO UPDATE SET turns = turns + 1;
END;
CREATE TABLE IF NOT EXISTS marks (id TEXT PRIMARY KEY, conversation TEXT, time REAL, record BLOB);
CREATE TABLE IF NOT EXISTS shared (name TEXT PRIMARY KEY, value TEXT);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class SqliteStore(Store):
    """Keyed reads run on the event loop: under WAL they wait for no lock, and cost less than a thread hop."""

    def __init__(self, path: Path, retention: float, capacity: int, *, create: bool) -> None:
        self._path = path.expanduser().absolute()
        self._retention = retention
        self._capacity = capacity
        self._create = create

    async def open(self) -> None:
        with self._errors():
            self._prepare()
            self._reader = self._connect(lock_seconds=0.02)
            self._writer = GroupWriter(self._connect, "INSERT OR REPLACE INTO turns VALUES", LOCK_SECONDS)

    async def close(self) -> None:
        await self._writer.close()
        self._reader.close()

    async def save(self, turn: TurnRecord) -> None:
        link, item_link = (*turn.links, None, None)[:2]
        labels = (turn.bot, turn.model, turn.verdict.value, turn.action, str(turn.pressure or ""))
        keys = (turn.id, turn.time, turn.conversation, link, item_link)
        with self._errors():
            await self._writer.write((*keys, *labels, int(turn.reason == PENDING), msgspec.json.encode(turn)))

    async def past(self, conversation: str) -> list[PastTurn]:
        newest_first = f"conversation = ?1 AND time > ?2 ORDER BY time DESC LIMIT {MAX_PAST}"
        return self._read(read_past, newest_first, conversation)[::-1]

    async def linked(self, link: str) -> TurnRecord | None:
        found = self._read(read_turn, "(link = ?1 OR item_link = ?1) AND time > ?2 ORDER BY time DESC", link)
        return found[0] if found else None

    async def turn(self, turn_id: str) -> TurnRecord | None:
        found = self._read(read_turn, "id = ?1 AND time > ?2", turn_id)
        return found[0] if found else None

    async def recent(
        self, wanted: TurnFilter, *, before: float | None = None, limit: int = 50
    ) -> list[TurnRecord]:
        query = f"""
            SELECT record FROM turns WHERE {DISPUTED} AND time > ? AND time < ?
            AND ? IN ('', bot) AND ? IN ('', model) AND ? IN ('', pressure) AND NOT (? AND action = 'passed')
            AND verdict IN ({", ".join("?" * len(wanted.verdicts or Verdict))}) ORDER BY time DESC LIMIT ?"""
        window = (self._oldest(), math.inf if before is None else before)
        labels = (
            wanted.bot,
            wanted.model,
            wanted.pressure or "",
            wanted.flagged,
            *(wanted.verdicts or Verdict),
        )
        rows = await self._query(query, *window, *labels, limit)
        with self._errors():
            return [read_turn(record) for (record,) in rows]

    async def counts(self, since: float, step: int = 60) -> list[Count]:
        query = """
            SELECT minute / ?1 * ?1, bot, model, verdict, pressure, sum(turns) FROM counts
            WHERE minute > ?2 GROUP BY 1, 2, 3, 4, 5 ORDER BY 1"""
        return [
            Count(start, bot, model, Verdict(verdict), Pressure(pressure) if pressure else None, turns)
            for start, bot, model, verdict, pressure, turns in await self._query(
                query, step, max(since, self._oldest()) - 60
            )
        ]

    async def mark(self, mark: Mark) -> None:
        row = (mark.turn.id, mark.turn.conversation, mark.time, msgspec.json.encode(mark))
        await self._query("INSERT OR REPLACE INTO marks VALUES (?, ?, ?, ?)", *row)

    async def unmark(self, turn_id: str) -> None:
        await self._query("DELETE FROM marks WHERE id = ?", turn_id)

    async def marks(self) -> list[Mark]:
        rows = await self._query("SELECT record FROM marks ORDER BY time")
        with self._errors():
            return [read_mark(record) for (record,) in rows]

    async def forget(self, conversation: str) -> int:
        def delete(db: sqlite3.Connection) -> int:
            deleted = sum(
                db.execute(f"DELETE FROM {table} WHERE conversation = ?", (conversation,)).rowcount
                for table in ("marks", "turns")
            )
            # Until the log is emptied, it still holds the deleted text.
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return deleted

        return await self._in_thread(delete)

    async def prune(self) -> int:
        # Rows are appended in order of time, so the oldest come first without an index.
        query = f"""
            DELETE FROM turns WHERE rowid IN (SELECT rowid FROM turns ORDER BY rowid LIMIT {PRUNE_BATCH})
            AND (time <= ?1 OR (?2 AND rowid <= (SELECT max(rowid) FROM turns) - ?2))"""

        def delete(db: sqlite3.Connection) -> int:
            db.execute("DELETE FROM counts WHERE minute <= ?", (self._oldest() - 60,))
            return db.execute(query, (self._oldest(), self._capacity)).rowcount

        return await self._in_thread(delete)

    async def conversations(self) -> AsyncIterator[list[TurnRecord]]:
        query = "SELECT conversation, record FROM turns WHERE time > ? ORDER BY conversation, time"
        with self._errors(), closing(self._connect()) as db:
            for _, rows in groupby(db.execute(query, (self._oldest(),)), key=lambda row: row[0]):
                yield [read_turn(record) for _, record in rows]

    async def shared(self, name: str, default: str | None = None) -> str | None:
        with self._errors():
            rows = self._reader.execute("SELECT value FROM shared WHERE name = ?", (name,)).fetchall()
        if rows or default is None:
            return str(rows[0][0]) if rows else None
        await self._query("INSERT OR IGNORE INTO shared VALUES (?, ?)", name, default)
        return await self.shared(name)

    async def share(self, name: str, value: str | None) -> None:
        if value is None:
            await self._query("DELETE FROM shared WHERE name = ?", name)
        else:
            await self._query("INSERT OR REPLACE INTO shared VALUES (?, ?)", name, value)

    def _prepare(self) -> None:
        if not self._path.exists():
            if not self._create:
                raise StoreError(f"there is no store at {self._path}")
            # It holds customers' words, and SQLite gives its side files the same mode.
            os.close(os.open(self._path, os.O_CREAT | os.O_WRONLY, 0o600))
        with closing(self._connect()) as db:
            query = "SELECT user_version, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version"
            found, tables = db.execute(query).fetchone()
            if found:
                check_format(found, str(self._path))
            elif tables or not self._create:
                raise StoreError(f"{self._path} is a database, but not a store of the guard")
            else:
                db.execute("PRAGMA journal_mode = WAL")
                db.executescript(SCHEMA)

    def _connect(self, lock_seconds: float = LOCK_SECONDS) -> sqlite3.Connection:
        db = sqlite3.connect(self._path, timeout=lock_seconds, isolation_level=None, check_same_thread=False)
        # With WAL, a commit survives the process being killed, and no commit waits for the disk.
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA secure_delete = ON")
        return db

    def _oldest(self) -> float:
        return time.time() - self._retention

    def _read(self, decode: Callable[[bytes], T], where: str, key: str) -> list[T]:
        with self._errors():
            rows = self._reader.execute(f"SELECT record FROM turns WHERE {where}", (key, self._oldest()))
            return [decode(record) for (record,) in rows.fetchall()]

    async def _query(self, query: str, *values: object) -> Sequence[Any]:
        return await self._in_thread(lambda db: db.execute(query, values).fetchall())

    async def _in_thread(self, work: Callable[[sqlite3.Connection], T]) -> T:
        def run() -> T:
            with self._errors(), closing(self._connect()) as db:
                return work(db)

        return await asyncio.to_thread(run)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, msgspec.DecodeError) as error:
            reason = getattr(error, "strerror", None) or error
            raise StoreError(f"cannot use the store at {self._path}: {reason}") from error
