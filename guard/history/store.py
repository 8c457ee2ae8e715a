"""The contract that both stores keep."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from typing import Self

import msgspec

from guard.history.records import FORMAT, Count, Mark, PastTurn, TurnFilter, TurnRecord

# The most turns of one conversation that are read back for a request.
MAX_PAST = 100
PRUNE_BATCH = 2000

read_turn = msgspec.json.Decoder(TurnRecord).decode
read_past = msgspec.json.Decoder(PastTurn).decode
read_mark = msgspec.json.Decoder(Mark).decode


class StoreError(Exception):
    """The store cannot be used. The message is one line, with no conversation text and no password."""


def check_format(found: object, where: str) -> None:
    if str(found) != str(FORMAT):
        raise StoreError(f"the store at {where} has format {found}; this release reads format {FORMAT}")


class Store(ABC):
    """Every method raises `StoreError` when it fails. Turns older than the retention are never returned."""

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @abstractmethod
    async def open(self) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def save(self, turn: TurnRecord) -> None:
        """Returns once the turn would outlive this process. A pending turn is saved again when judged."""

    @abstractmethod
    async def past(self, conversation: str) -> list[PastTurn]:
        """The conversation's latest `MAX_PAST` turns, oldest first."""

    @abstractmethod
    async def linked(self, link: str) -> TurnRecord | None: ...

    @abstractmethod
    async def turn(self, turn_id: str) -> TurnRecord | None: ...

    @abstractmethod
    async def recent(
        self, wanted: TurnFilter, *, before: float | None = None, limit: int = 50
    ) -> list[TurnRecord]:
        """Turns with pushback, newest first. For the next page, pass the last one's time as `before`."""

    @abstractmethod
    async def counts(self, since: float, step: int = 60) -> list[Count]:
        """Turns of every verdict per interval of `step` seconds (whole minutes), oldest first."""

    @abstractmethod
    async def mark(self, mark: Mark) -> None:
        """Replaces any earlier mark of the same turn."""

    @abstractmethod
    async def unmark(self, turn_id: str) -> None: ...

    @abstractmethod
    async def marks(self) -> list[Mark]:
        """Oldest first."""

    @abstractmethod
    async def forget(self, conversation: str) -> int:
        """Delete a conversation's turns and marks, and say how many there were. Counts stay."""

    @abstractmethod
    async def prune(self) -> int:
        """Delete up to `PRUNE_BATCH` turns that are too old or beyond the capacity, and say how many."""

    @abstractmethod
    def conversations(self) -> AsyncIterator[list[TurnRecord]]:
        """Each conversation's turns, oldest first."""

    @abstractmethod
    async def shared(self, name: str, default: str | None = None) -> str | None:
        """A value that all processes on this store see. If there is none, `default` becomes the value."""

    @abstractmethod
    async def share(self, name: str, value: str | None) -> None:
        """Set a shared value, or with None remove it."""
