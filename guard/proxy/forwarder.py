"""An ASGI app that passes every request to the upstream, and its response back, unchanged."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from urllib.parse import quote

from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket

from guard.proxy.asgi import Fields, piece, start, without
from guard.proxy.websocket import HANDSHAKE, relay_websocket
from guard.upstream import Upstream

HOP_BY_HOP = frozenset(
    {b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade"}
    | {b"proxy-authenticate", b"proxy-authorization", b"proxy-connection"}
)
# Listening for a hang-up costs a task, which an exchange that is over by then is spared.
WATCH_AFTER_SECONDS = 0.05


def end_to_end(fields: Iterable[tuple[bytes, bytes]], *dropped: bytes) -> Fields:
    listed = [value for name, value in fields if name.lower() == b"connection"]
    named = [each.strip() for value in listed for each in value.lower().split(b",")]
    return without(fields, HOP_BY_HOP.union(named, dropped))


def target_of(scope: Scope) -> str:
    path = scope["raw_path"].decode("latin-1") if scope.get("raw_path") else quote(scope["path"])
    return f"{path}?{scope['query_string'].decode('latin-1')}" if scope["query_string"] else path


def request_fields(scope: Scope, *dropped: bytes) -> list[tuple[str, str]]:
    fields = end_to_end(scope["headers"], b"host", b"expect", *dropped)
    return [(name.decode("latin-1"), value.decode(errors="replace")) for name, value in fields]


class Forwarder:
    """Raises `UpstreamError` where no whole response came. If the client hangs up, so does it."""

    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._http(scope, receive, send)
        elif scope["type"] == "websocket":
            fields = request_fields(scope, *HANDSHAKE)
            await relay_websocket(WebSocket(scope, receive, send), self._upstream, target_of(scope), fields)
        else:
            await receive()
            await send({"type": "lifespan.startup.complete"})
            await receive()
            await self._upstream.close()
            await send({"type": "lifespan.shutdown.complete"})

    async def _http(self, scope: Scope, receive: Receive, send: Send) -> None:
        hang_up = asyncio.timeout(None)
        try:
            async with hang_up:
                request = _Request(receive, hang_up)
                try:
                    await self._relay(scope, await request.body(), send)
                finally:
                    request.close()
        except TimeoutError:
            if not hang_up.expired():
                raise

    async def _relay(self, scope: Scope, body: bytes | AsyncIterator[bytes], send: Send) -> None:
        call = self._upstream.open(scope["method"], target_of(scope), request_fields(scope), body or None)
        async with call as response:
            await send(start(response.status, end_to_end(response.raw_headers)))
            more = True
            while more:
                chunk = await response.content.readany()
                more = not response.content.at_eof()
                await send(piece(chunk, more=more))


class _Request:
    """The request's body, and after it the watch for a hang-up, which ends the `hang_up` scope."""

    def __init__(self, receive: Receive, hang_up: asyncio.Timeout) -> None:
        self._receive = receive
        self._hang_up = hang_up
        self._watch: asyncio.TimerHandle | asyncio.Task[None] | None = None
        self._closed = False

    async def body(self) -> bytes | AsyncIterator[bytes]:
        chunk, more = await self._next()
        return self._rest(chunk) if more else chunk

    def close(self) -> None:
        self._closed = True
        if self._watch:
            self._watch.cancel()

    async def _rest(self, chunk: bytes) -> AsyncIterator[bytes]:
        yield chunk
        more = True
        while more:
            chunk, more = await self._next()
            yield chunk

    async def _next(self) -> tuple[bytes, bool]:
        message = await self._receive()
        if message["type"] == "http.disconnect":
            self._give_up()
            # Cancelled from here, so that half a body is never passed off as a whole one.
            await asyncio.Event().wait()
        if not message.get("more_body") and not self._closed:
            self._watch = asyncio.get_running_loop().call_later(WATCH_AFTER_SECONDS, self._start_watching)
        return message.get("body", b""), message.get("more_body", False)

    def _start_watching(self) -> None:
        self._watch = asyncio.create_task(self._wait_for_hang_up())

    async def _wait_for_hang_up(self) -> None:
        await self._receive()
        self._give_up()

    def _give_up(self) -> None:
        if not self._closed:
            self._hang_up.reschedule(0)
