"""The client's side of an exchange, in ASGI terms."""

import asyncio
import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from starlette.types import Message, Receive, Send

from guard.dialects import Dialect

Fields = list[tuple[bytes, bytes]]

JSON = (b"content-type", b"application/json")
EVENT_STREAM = (b"content-type", b"text/event-stream; charset=utf-8")
# Without it, nginx delivers a stream in one lump.
UNBUFFERED = (b"x-accel-buffering", b"no")


def without(fields: Iterable[tuple[bytes, bytes]], names: Collection[bytes]) -> Fields:
    """Header fields less those named, and less the guard's own, which no peer may set for it."""
    return [
        (name, value)
        for given, value in fields
        if (name := given.lower()) not in names and name[:8] != b"x-guard-"
    ]


def start(status: int, fields: Fields) -> Message:
    return {"type": "http.response.start", "status": status, "headers": fields}


def piece(body: bytes, *, more: bool) -> Message:
    return {"type": "http.response.body", "body": body, "more_body": more}


@dataclass(frozen=True, slots=True)
class Whole:
    """A response that is known to its last byte."""

    status: int
    fields: Fields
    body: bytes

    @classmethod
    def error(cls, dialect: Dialect, status: int, code: str, message: str, *, final: bool = False) -> "Whole":
        """An error in the API's envelope. `final` keeps the SDKs from paying for two more attempts."""
        fields = [JSON, (b"x-should-retry", b"false")] if final else [JSON]
        return cls(status, fields, json.dumps(dialect.write_error(status, code, message)).encode())

    async def send(self, send: Send, extra: Iterable[tuple[bytes, bytes]] = ()) -> None:
        await send(start(self.status, [*self.fields, (b"content-length", b"%d" % len(self.body)), *extra]))
        await send(piece(self.body, more=False))


class Client:
    """Reads a request's body once, and lets each call to the inner app read it again."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._watcher: asyncio.Task[None] | None = None
        self.unread = True
        self.gone = False

    async def read(self, limit: int) -> bytes:
        """The body, or as soon as it passes `limit`, its start."""
        chunks, size = [], 0
        while self.unread and size <= limit:
            message = await self._receive()
            self.gone = message["type"] == "http.disconnect"
            self.unread = message.get("more_body", False)
            chunks.append(message.get("body", b""))
            size += len(chunks[-1])
        return b"".join(chunks)

    def replay(self, body: bytes, *, watched: bool = True) -> Receive:
        """What the inner app receives: the body, and then, if `watched`, the client's hang-up."""
        waiting = [{"type": "http.request", "body": body, "more_body": self.unread}]
        rest_is_to_come = self.unread

        async def receive() -> Message:
            if waiting:
                return waiting.pop()
            if rest_is_to_come:
                message = await self._receive()
                self.gone = message["type"] == "http.disconnect"
                return message
            await (asyncio.shield(self.watch()) if watched else asyncio.Event().wait())
            return {"type": "http.disconnect"}

        return receive

    def watch(self) -> asyncio.Task[None]:
        """Listen for a hang-up. A server reports one only to whoever is listening."""
        self._watcher = self._watcher or asyncio.create_task(self._wait_until_gone())
        return self._watcher

    def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()

    async def _wait_until_gone(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self.gone = True
