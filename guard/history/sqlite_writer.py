"""Group commit for SQLite: rows that arrive together share one statement and one commit."""

import asyncio
import sqlite3
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import closing, suppress
from queue import SimpleQueue

MAX_ROWS = 64

_Write = tuple[Sequence[object], asyncio.Future[None]]


class GroupWriter:
    """Writes in a thread of its own, so that a lock or a slow disk never stops the event loop."""

    def __init__(self, db: sqlite3.Connection, insert: str) -> None:
        self._db = db
        self._insert = insert
        self._waiting: deque[_Write] = deque()
        self._wake: SimpleQueue[bool] = SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="guard-store", daemon=True)
        self._thread.start()

    async def write(self, row: Sequence[object]) -> None:
        """Returns once the row is committed. A write that is cancelled before its turn is dropped."""
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.append((row, done))
        self._wake.put(True)
        await done

    async def close(self) -> None:
        self._wake.put(False)
        await asyncio.to_thread(self._thread.join)

    def _run(self) -> None:
        with closing(self._db):
            while self._wake.get():
                batch: list[_Write] = []
                while self._waiting and len(batch) < MAX_ROWS:
                    if not (write := self._waiting.popleft())[1].cancelled():
                        batch.append(write)
                if batch:
                    self._commit(batch)

    def _commit(self, batch: list[_Write]) -> None:
        # One statement, because the thread has to win back the interpreter's lock after each.
        row = f"({', '.join('?' * len(batch[0][0]))})"
        failure = None
        try:
            values = [value for each, _ in batch for value in each]
            self._db.execute(f"{self._insert} {', '.join([row] * len(batch))}", values)
        except sqlite3.Error as error:
            failure = error
        for loop in {done.get_loop() for _, done in batch}:
            with suppress(RuntimeError):  # The loop has closed, and nobody waits any more.
                loop.call_soon_threadsafe(
                    _settle, [done for _, done in batch if done.get_loop() is loop], failure
                )


def _settle(waiters: list[asyncio.Future[None]], failure: Exception | None) -> None:
    for done in waiters:
        if done.cancelled():
            continue
        if failure:
            done.set_exception(failure)
        else:
            done.set_result(None)
