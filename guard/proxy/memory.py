"""The store as a turn sees it: keyed by tenant, under a deadline, and never fatal."""

import asyncio
import secrets
from collections.abc import Coroutine, Mapping, Sequence
from typing import Any, TypeVar

from guard.conversation import Message
from guard.history import Joined, Keys, StoreError, TurnRecord, join_chain, join_conversation, open_store
from guard.proxy.log import Log
from guard.proxy.metrics import Metrics
from guard.proxy.policy import Reason, Unchecked
from guard.proxy.settings import Settings

T = TypeVar("T")


def tenant_of(headers: Mapping[str, str]) -> str:
    """Whose conversations a caller may join. Callers with neither a tenant nor a credential share one."""
    if named := headers.get("x-guard-tenant"):
        return f"tenant {named}"
    given = headers.get("api-key") or headers.get("x-api-key") or headers.get("authorization") or ""
    return f"key {given.rpartition(' ')[2]} {headers.get('anthropic-workspace-id', '')}"


class Memory:
    def __init__(self, settings: Settings, metrics: Metrics, log: Log) -> None:
        self.store = open_store(settings.store, retention=settings.retention, capacity=settings.max_turns)
        self._settings = settings
        self._metrics = metrics
        self._log = log
        self._secret = settings.secret.get_secret_value() if settings.secret else secrets.token_hex(32)
        self.keys = Keys(self._secret)
        self._opening = asyncio.Lock()
        self._opened = self._ready = False

    async def open(self) -> None:
        """Raises `StoreError`."""
        async with self._opening:
            if not self._opened:
                await self.store.open()
                self._opened = True
            if not self._ready:
                await self.agree_on_secret()
                self._ready = True

    async def close(self) -> None:
        if self._opened:
            self._opened = self._ready = False
            await self.store.close()

    async def agree_on_secret(self) -> None:
        """Without GUARD_SECRET the store keeps one. A Redis that restarted empty gets it back from here."""
        if not self._settings.secret:
            self._secret = await self.store.shared("secret", self._secret) or self._secret
            self.keys = Keys(self._secret)

    async def recall(
        self, carried: Sequence[Message], tenant: str, named: str, previous: str, *, resent: bool
    ) -> tuple[str, Joined | None]:
        """The conversation's key, and the request joined to it: None if the reply it continues is unknown."""
        return await self._attempt("read", self._recall(carried, tenant, named, previous, resent))

    async def save(self, turn: TurnRecord) -> bool:
        try:
            await self._attempt("write", self.store.save(turn))
        except Unchecked:
            return False
        return True

    async def _recall(
        self, carried: Sequence[Message], tenant: str, named: str, previous: str, resent: bool
    ) -> tuple[str, Joined | None]:
        key = self.keys.conversation(tenant, named) if named else ""
        if not previous:
            return key, join_conversation(carried, await self.store.past(key), resent=resent)
        earlier = await self.store.linked(self.keys.link(tenant, previous))
        if earlier is None or earlier.step is None:
            return key, None
        joined = join_chain(carried, earlier.step, await self.store.past(earlier.conversation))
        if key in ("", earlier.conversation):
            return earlier.conversation, joined
        # The chain goes on under a new name, which must hold all of it to be deleted by that name.
        return key, Joined(joined.messages)

    async def _attempt(self, operation: str, work: Coroutine[Any, Any, T]) -> T:
        try:
            async with asyncio.timeout(self._settings.store_timeout):
                if not self._ready:
                    await self.open()
                return await work
        except (StoreError, TimeoutError) as error:
            self._metrics.store_errors.labels(operation).inc()
            self._log.warn("the store failed", error=str(error) or "it did not answer in time")
            raise Unchecked(Reason.STORE_ERROR) from error
        finally:
            work.close()
