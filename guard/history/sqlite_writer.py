"""Group commit for SQLite: the rows of one pass of the event loop share one statement and one commit."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

MAX_ROWS = 64
RETRY_SECONDS = 0.002
ROWS_PER_CHECKPOINT = 1000

_Write = tuple[Sequence[object], asyncio.Future[None]]


class GroupWriter:
    """Commits on the event loop, which costs a fraction of a hop to a thread.

    A commit only appends to the write-ahead log in the page cache. What can take long never blocks the loop:
    a lock is polled, and checkpoints, which wait for the disk, run in a thread.
    """

    def __init__(
        self, connect: Callable[[float], sqlite3.Connection], insert: str, lock_seconds: float
    ) -> None:
        self._connect = connect
        self._insert = insert
        self._lock_seconds = lock_seconds
        self._db = connect(0)
        self._db.execute("PRAGMA wal_autocheckpoint = 0")
        self._waiting: list[_Write] = []
        self._scheduled_on: asyncio.AbstractEventLoop | None = None
        self._rows = 0
        self._checkpoint: threading.Thread | None = None

    async def write(self, row: Sequence[object]) -> None:
        """Returns once the row is committed. A write that is cancelled before its turn is dropped."""
        loop = asyncio.get_running_loop()
        done: asyncio.Future[None] = loop.create_future()
        self._waiting.append((row, done))
        if self._scheduled_on is not loop:
            self._scheduled_on = loop
            loop.call_soon(self._flush, loop, loop.time() + self._lock_seconds)
        await done

    async def close(self) -> None:
        if self._checkpoint:
            await asyncio.to_thread(self._checkpoint.join)
        self._db.close()

    def _flush(self, loop: asyncio.AbstractEventLoop, give_up: float) -> None:
        self._waiting = [write for write in self._waiting if not write[1].cancelled()]
        while batch := self._waiting[:MAX_ROWS]:
            failure = self._commit([row for row, _ in batch])
            if failure and _is_lock(failure) and loop.time() < give_up:
                loop.call_later(RETRY_SECONDS, self._flush, loop, give_up)
                return
            del self._waiting[:MAX_ROWS]
            for _, done in batch:
                if failure:
                    done.set_exception(failure)
                else:
                    done.set_result(None)
        self._scheduled_on = None
        if self._rows >= ROWS_PER_CHECKPOINT and not (self._checkpoint and self._checkpoint.is_alive()):
            self._rows = 0
            self._checkpoint = threading.Thread(target=self._empty_log, name="guard-checkpoint", daemon=True)
            self._checkpoint.start()

    def _commit(self, rows: list[Sequence[object]]) -> sqlite3.Error | None:
        slots = ", ".join([f"({', '.join('?' * len(rows[0]))})"] * len(rows))
        try:
            self._db.execute(f"{self._insert} {slots}", [value for row in rows for value in row])
        except sqlite3.Error as error:
            return error
        self._rows += len(rows)
        return None

    def _empty_log(self) -> None:
        # One that fails, as behind a long read, is made up for by the next.
        with suppress(sqlite3.Error), closing(self._connect(0.02)) as db:
            # The bulk is copied while writes go on. They wait only for the rest, so the log can start over.
            db.execute("PRAGMA wal_checkpoint(PASSIVE)")
            db.execute("PRAGMA wal_checkpoint(RESTART)")


def _is_lock(error: sqlite3.Error) -> bool:
    # The low byte is the primary code.
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
