"""One reply of the upstream, read as it arrives."""

import zlib
from collections.abc import Iterator

from starlette.types import Message

from guard.dialects import ChatRequest, Dialect, Reply, StreamReader, TooLargeError, WireError, parse_json
from guard.proxy.asgi import UNBUFFERED, Whole, without
from guard.proxy.call import INFLATED, Inflater
from guard.proxy.policy import Reason, Unchecked


class BrokenReply(Unchecked):
    """What arrived is no answer that a client could use, so the client is told that the call failed."""


class Capture:
    def __init__(self, dialect: Dialect, request: ChatRequest, start: Message, limit: int) -> None:
        self._dialect = dialect
        self._request = request
        self._limit = limit
        self._size = 0
        self._held = bytearray()
        self.status: int = start["status"]
        named = {name.lower(): value for name, value in start.get("headers", ())}
        encoding = named.get(b"content-encoding", b"identity").decode("latin-1").lower()
        self._inflater = Inflater() if encoding in INFLATED else None
        self.decodable = bool(self._inflater) or encoding == "identity"

        kind = named.get(b"content-type", b"").partition(b";")[0].strip().lower()
        self.declared = kind in (b"application/json", b"text/event-stream")
        # The reply's own type decides, whatever was asked for; some servers give a stream none.
        streamed = kind == b"text/event-stream" or (
            request.stream and kind not in (b"application/json", b"text/html")
        )
        self.stream = StreamReader(dialect) if streamed else None
        self.fields = without(
            start.get("headers", ()), (b"content-length", b"content-encoding", UNBUFFERED[0])
        )
        if streamed:
            self.fields.append(UNBUFFERED)

    @property
    def too_large(self) -> bool:
        return self._size > self._limit

    def decode(self, chunk: bytes) -> Iterator[bytes]:
        try:
            yield from self._inflater.feed(chunk) if self._inflater else (chunk,)
        except zlib.error:
            raise BrokenReply(Reason.UNREADABLE_REPLY) from None

    def add(self, decoded: bytes) -> None:
        self._size += len(decoded)
        self._held += decoded
        if self.stream and not self.too_large:
            self.stream.feed(decoded)

    def release(self, *, everything: bool = False) -> bytes:
        """The held bytes, up to the last whole event: an error event could not follow half of one."""
        end = len(self._held) - (0 if everything or not self.stream else self.stream.unfinished)
        released = bytes(self._held[: max(end, 0)])
        del self._held[: len(released)]
        return released

    def whole(self) -> Whole:
        return Whole(self.status, self.fields, bytes(self._held))

    def reply(self) -> Reply:
        """Raises `Unchecked`, or `BrokenReply` where the bytes are not worth relaying."""
        try:
            return self._streamed(self.stream) if self.stream else self._unstreamed()
        except TooLargeError:
            raise Unchecked(Reason.TOO_LARGE) from None
        except WireError:
            raise Unchecked(Reason.UNREADABLE_REPLY) from None

    def _streamed(self, stream: StreamReader) -> Reply:
        if stream.failed:
            raise Unchecked(Reason.UPSTREAM_ERROR)
        # An event that could not be read for its size may well have been the last.
        if not stream.complete and not isinstance(stream.error, TooLargeError):
            raise BrokenReply(Reason.UNREADABLE_REPLY if stream.error else Reason.UPSTREAM_CUT)
        return stream.reply(self._request.prefill)

    def _unstreamed(self) -> Reply:
        try:
            body = parse_json(bytes(self._held))
        except TooLargeError:
            raise
        except WireError:
            raise BrokenReply(Reason.UNREADABLE_REPLY) from None
        if body.get("error"):
            raise Unchecked(Reason.UPSTREAM_ERROR)
        return self._dialect.read_reply(body, self._request.prefill)
