"""One chat request, as it arrived."""

import json
import os
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from starlette.types import ASGIApp, Scope, Send

from guard.dialects import ChatRequest, Dialect, Json, TooLargeError, WireError, parse_json
from guard.proxy.asgi import Client, Fields
from guard.proxy.memory import tenant_of
from guard.proxy.policy import Action, Reason, Unchecked

INFLATED = ("gzip", "x-gzip", "deflate")
PIECE_BYTES = 1 << 20
UNREAD = ChatRequest((), {})


class Inflater:
    """Undoes gzip or deflate in pieces of bounded size, however far the input expands."""

    def __init__(self) -> None:
        self._stream = self._member()

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Raises `zlib.error`."""
        while True:
            piece = self._stream.decompress(data, PIECE_BYTES)
            yield piece
            data = self._stream.unconsumed_tail
            # Some servers compress each event as a member of its own.
            if self._stream.eof:
                data, self._stream = self._stream.unused_data, self._member()
            if not data and len(piece) < PIECE_BYTES:
                return

    @staticmethod
    def _member() -> "zlib._Decompress":
        return zlib.decompressobj(zlib.MAX_WBITS | 32)


@dataclass(slots=True)
class Call:
    app: ASGIApp
    scope: Scope
    client: Client
    dialect: Dialect
    action: Action
    raw: bytes
    # Starts with the time, so that new ids land together in the store's index.
    id: str = field(default_factory=lambda: f"{time.time_ns() // 1_000_000:011x}{os.urandom(10).hex()}")
    request: ChatRequest = UNREAD
    # The client has the reply, so its leaving is no reason to drop a recheck.
    delivered: bool = False
    headers: dict[str, str] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.headers = {
            name.decode("latin-1"): value.decode("latin-1") for name, value in self.scope["headers"]
        }

    @property
    def tenant(self) -> str:
        return tenant_of(self.headers)

    @property
    def conversation_id(self) -> str:
        return self.headers.get("x-conversation-id") or self.request.conversation

    def read(self, limit: int) -> None:
        """Parse the body. Raises `Unchecked`."""
        try:
            self.request = self.dialect.read_request(parse_json(self._decoded(limit)))
        except TooLargeError:
            raise Unchecked(Reason.TOO_LARGE) from None
        except (WireError, zlib.error):
            raise Unchecked(Reason.UNREADABLE_REQUEST) from None

    async def forward(self, send: Send) -> None:
        """Pass the request on as it came, except that a reply we mean to read must not be compressed."""
        fields = self.scope["headers"] if self.request is UNREAD else self._fields()
        await self.app({**self.scope, "headers": fields}, self.client.replay(self.raw), send)

    async def ask(self, body: Json, send: Send) -> None:
        """A request of the guard's own, to the same address and with the caller's credentials."""
        raw = json.dumps(body).encode()
        # With the caller's idempotency key, a gateway would answer with the first reply again.
        fields = self._fields(
            b"content-length", b"content-encoding", b"transfer-encoding", b"idempotency-key"
        )
        fields.append((b"content-length", b"%d" % len(raw)))
        await self.app(
            {**self.scope, "headers": fields}, self.client.replay(raw, watched=not self.delivered), send
        )

    def _fields(self, *dropped: bytes) -> Fields:
        kept = [
            each for each in self.scope["headers"] if each[0] != b"accept-encoding" and each[0] not in dropped
        ]
        return [*kept, (b"accept-encoding", b"identity")]

    def _decoded(self, limit: int) -> bytes:
        if len(self.raw) > limit:
            raise TooLargeError
        if self.headers.get("content-encoding", "").lower() not in INFLATED:
            return self.raw
        body = bytearray()
        for piece in Inflater().feed(self.raw):
            body += piece
            if len(body) > limit:
                raise TooLargeError
        return bytes(body)
