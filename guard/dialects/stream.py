"""Reading a streamed reply while its bytes pass by."""

from guard.dialects.base import MISSHAPEN, Dialect, Reply, WireError
from guard.dialects.sse import EventParser


class StreamReader:
    """Never raises while feeding: what cannot be read must still be relayed."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._parser = EventParser()
        self._assembler = dialect.assembler()
        # Set once an event could not be read.
        self.error: WireError | None = None

    @property
    def unfinished(self) -> int:
        """How many of the latest bytes belong to an event that is still open."""
        return self._parser.unfinished

    @property
    def ended(self) -> bool:
        """The event after which a client stops reading has arrived."""
        return self._assembler.ended

    @property
    def failed(self) -> bool:
        return self._assembler.failed

    @property
    def complete(self) -> bool:
        return self._assembler.complete

    def feed(self, chunk: bytes) -> None:
        for data in self._parser.feed(chunk):
            try:
                self._assembler.add(data)
            except WireError as error:
                self.error = error
            except MISSHAPEN:
                self.error = WireError(f"an event is not of the {self._dialect.name} API")

    def reply(self, prefill: str = "") -> Reply:
        """Raises `WireError` unless the stream was whole and every event could be read."""
        if self.error:
            raise self.error
        if not self.complete:
            raise WireError("the stream ended early")
        try:
            return self._dialect.read_reply(self._assembler.body(), prefill)
        except MISSHAPEN:
            raise WireError(f"not a stream of the {self._dialect.name} API") from None
