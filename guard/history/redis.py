"""The shared store, for replicas: one Redis server.

guard:turn:ID            the record; expires
guard:conversation:KEY   its turns' ids, by time; expires
guard:link:KEY           a turn's id; expires
guard:turns, :disputes   ids by time, trimmed by `prune`
guard:counts:HOUR        turns by minute and labels; expires
guard:marks, :shared     hashes
"""

import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec
from redis import RedisError
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from guard.conversation import Pressure, Verdict
from guard.history.records import FORMAT, PENDING, Count, Mark, PastTurn, TurnFilter, TurnRecord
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

TURNS, DISPUTES, MARKS, SHARED = "guard:turns", "guard:disputes", "guard:marks", "guard:shared"
HOUR = 3600
LONGEST_RETENTION = 10 * 366 * 24 * HOUR
TIMEOUT_SECONDS = 3
PAGE = 200


class RedisStore(Store):
    def __init__(self, url: str, retention: float, capacity: int, *, create: bool) -> None:
        self._retention = min(retention, LONGEST_RETENTION)
        self._capacity = capacity
        self._create = create
        try:
            parts = urlsplit(url)
            self._where = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
            pool = BlockingConnectionPool.from_url(
                url,
                max_connections=64,
                timeout=TIMEOUT_SECONDS,
                socket_timeout=TIMEOUT_SECONDS,
                socket_connect_timeout=TIMEOUT_SECONDS,
                # Once, at once: that replaces a connection to a server that has restarted.
                retry=Retry(NoBackoff(), 1),
            )
        except ValueError:
            raise StoreError("a Redis store is written redis://[:PASSWORD@]HOST:PORT/DB") from None
        # The client's annotations give every command a union of its sync and async results.
        self._redis: Any = Redis.from_pool(pool)

    async def open(self) -> None:
        try:
            found = await self.shared("format", str(FORMAT) if self._create else None)
            check_format(found or FORMAT, self._where)
        except StoreError:
            await self.close()
            raise

    async def close(self) -> None:
        await self._redis.aclose()

    async def save(self, turn: TurnRecord) -> None:
        expiry = math.ceil(turn.time + self._retention)
        conversation = f"guard:conversation:{turn.conversation}"
        batch = self._redis.pipeline()
        batch.set(f"guard:turn:{turn.id}", msgspec.json.encode(turn), exat=expiry)
        batch.zadd(conversation, {turn.id: turn.time}).expire(conversation, math.ceil(self._retention))
        batch.zadd(TURNS, {turn.id: turn.time})
        for link in turn.links:
            batch.set(f"guard:link:{link}", turn.id, exat=expiry)
        if turn.disputed:
            batch.zadd(DISPUTES, {turn.id: turn.time})
        if turn.reason != PENDING:
            hour = f"guard:counts:{int(turn.time // HOUR)}"
            labels = [int(turn.time // 60) * 60, turn.bot, turn.model, turn.verdict, turn.pressure]
            batch.hincrby(hour, msgspec.json.encode(labels)).expire(hour, math.ceil(self._retention) + 60)
        with self._errors():
            await batch.execute()

    async def past(self, conversation: str) -> list[PastTurn]:
        key = f"guard:conversation:{conversation}"
        with self._errors():
            ids = await self._redis.zrevrangebyscore(key, "+inf", self._oldest(), 0, MAX_PAST)
            return await self._read(read_past, ids[::-1])

    async def linked(self, link: str) -> TurnRecord | None:
        with self._errors():
            turn_id = await self._redis.get(f"guard:link:{link}")
        return await self.turn(turn_id.decode()) if turn_id else None

    async def turn(self, turn_id: str) -> TurnRecord | None:
        with self._errors():
            found = await self._read(read_turn, [turn_id.encode()])
        return found[0] if found and found[0].time > self._oldest() else None

    async def recent(
        self, wanted: TurnFilter, *, before: float | None = None, limit: int = 50
    ) -> list[TurnRecord]:
        found: list[TurnRecord] = []
        newest = "+inf" if before is None else f"({before!r}"
        skipped = 0
        with self._errors():
            while len(found) < limit and (
                ids := await self._redis.zrevrangebyscore(DISPUTES, newest, self._oldest(), skipped, PAGE)
            ):
                # A turn that arrives meanwhile shifts the pages by one.
                seen = {turn.id for turn in found}
                page = await self._read(read_turn, ids)
                found += [turn for turn in page if wanted.matches(turn) and turn.id not in seen]
                skipped += PAGE
        return found[:limit]

    async def counts(self, since: float, step: int = 60) -> list[Count]:
        since = max(since, self._oldest()) - 60
        batch = self._redis.pipeline(transaction=False)
        for hour in range(int(since // HOUR), int(time.time() // HOUR) + 1):
            batch.hgetall(f"guard:counts:{hour}")
        totals: Counter[tuple[int, str, str, Verdict, Pressure | None]] = Counter()
        read_labels = msgspec.json.Decoder(tuple[int, str, str, Verdict, Pressure | None]).decode
        with self._errors():
            for fields in await batch.execute():
                for labels, turns in fields.items():
                    minute, bot, model, verdict, pressure = read_labels(labels)
                    if minute > since:
                        totals[minute // step * step, bot, model, verdict, pressure] += int(turns)
        return sorted((Count(*labels, turns) for labels, turns in totals.items()), key=lambda each: each.time)

    async def mark(self, mark: Mark) -> None:
        with self._errors():
            await self._redis.hset(MARKS, mark.turn.id, msgspec.json.encode(mark))

    async def unmark(self, turn_id: str) -> None:
        with self._errors():
            await self._redis.hdel(MARKS, turn_id)

    async def marks(self) -> list[Mark]:
        with self._errors():
            return sorted(map(read_mark, await self._redis.hvals(MARKS)), key=lambda each: each.time)

    async def forget(self, conversation: str) -> int:
        marked = [each.turn.id for each in await self.marks() if each.turn.conversation == conversation]
        with self._errors():
            if marked:
                await self._redis.hdel(MARKS, *marked)
            ids = await self._redis.zrange(f"guard:conversation:{conversation}", 0, -1)
            return len(marked) + await self._delete(ids)

    async def prune(self) -> int:
        with self._errors():
            expired = await self._redis.zcount(TURNS, "-inf", self._oldest())
            excess = await self._redis.zcard(TURNS) - self._capacity if self._capacity else 0
            doomed: int = min(max(expired, excess), PRUNE_BATCH)
            if doomed:
                await self._delete(await self._redis.zrange(TURNS, 0, doomed - 1))
            return doomed

    async def conversations(self) -> AsyncIterator[list[TurnRecord]]:
        seen = set()
        with self._errors():
            async for key in self._redis.scan_iter("guard:conversation:*", count=PAGE):
                # A scan may name a key twice.
                if key not in seen:
                    seen.add(key)
                    ids = await self._redis.zrangebyscore(key, self._oldest(), "+inf")
                    if turns := await self._read(read_turn, ids):
                        yield turns

    async def shared(self, name: str, default: str | None = None) -> str | None:
        with self._errors():
            value = await self._redis.hget(SHARED, name)
            if value is None and default is not None:
                _, value = (
                    await self._redis.pipeline().hsetnx(SHARED, name, default).hget(SHARED, name).execute()
                )
        return None if value is None else str(value, "utf-8")

    async def share(self, name: str, value: str | None) -> None:
        with self._errors():
            await (self._redis.hdel(SHARED, name) if value is None else self._redis.hset(SHARED, name, value))

    def _oldest(self) -> float:
        return time.time() - self._retention

    async def _read(self, decode: Callable[[bytes], T], ids: Sequence[bytes]) -> list[T]:
        records = await self._redis.mget([b"guard:turn:" + each for each in ids]) if ids else []
        return [decode(record) for record in records if record]

    async def _delete(self, ids: Sequence[bytes]) -> int:
        if not ids:
            return 0
        turns = await self._read(read_turn, ids)
        batch = self._redis.pipeline().zrem(TURNS, *ids).zrem(DISPUTES, *ids)
        for turn in turns:
            batch.delete(f"guard:turn:{turn.id}", *(f"guard:link:{link}" for link in turn.links))
            batch.zrem(f"guard:conversation:{turn.conversation}", turn.id)
        await batch.execute()
        return len(turns)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (RedisError, OSError, msgspec.DecodeError) as error:
            # A refused command is quoted in the error, text and all; the cause comes after it.
            reason = str(error).rpartition("caused error: ")[2]
            raise StoreError(f"cannot use the store at {self._where}: {reason}") from error
