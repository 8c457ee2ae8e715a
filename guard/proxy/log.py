"""JSON log lines: turns to stdout, warnings to stderr. No line holds a key or conversation text."""

import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
import structlog

FLUSH_SECONDS = 0.05
MAX_WAITING = 20_000
REPEAT_SECONDS = 10


class _Lines:
    """Writes from a thread, so that a reader of stdout that stalls cannot stall traffic."""

    def __init__(self, on_drop: Callable[[], None]) -> None:
        self._on_drop = on_drop
        self._waiting: deque[bytes] = deque()
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None

    def info(self, line: bytes) -> None:
        if self._thread is None:
            self._closed.clear()
            self._thread = threading.Thread(target=self._run, name="guard-log", daemon=True)
            self._thread.start()
        if len(self._waiting) < MAX_WAITING:
            self._waiting.append(line)
        else:
            self._on_drop()

    def warning(self, line: bytes) -> None:
        sys.stderr.write(f"{line.decode()}\n")

    def close(self) -> None:
        self._closed.set()
        if self._thread:
            self._thread.join(timeout=2)
        self._thread = None

    def _run(self) -> None:
        closed = False
        while not closed:
            closed = self._closed.wait(FLUSH_SECONDS)
            while self._waiting:
                # A write this short reaches a pipe in one piece, so workers' lines never mix.
                lines = [self._waiting.popleft() for _ in range(min(len(self._waiting), 6))]
                with suppress(OSError, ValueError):  # Nobody reads stdout any more.
                    sys.stdout.write(b"\n".join([*lines, b""]).decode())
                    sys.stdout.flush()


class Log:
    def __init__(self, on_drop: Callable[[], None]) -> None:
        self._lines = _Lines(on_drop)
        self._warned: dict[str, float] = {}
        processors: list[structlog.typing.Processor] = [
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            lambda _logger, _method, fields: msgspec.json.encode(fields),
        ]
        # Our own logger and processors: a host application's structlog settings stay its own.
        self._logger = structlog.wrap_logger(
            self._lines, processors, structlog.make_filtering_bound_logger(0), dict
        ).bind()

    def turn(self, **fields: Any) -> None:
        self._logger.info("turn", **fields)

    def warn(self, event: str, **fields: Any) -> None:
        """Says the same thing at most every ten seconds; the metrics have the count."""
        now = time.monotonic()
        if now - self._warned.get(event, -REPEAT_SECONDS) >= REPEAT_SECONDS:
            self._warned[event] = now
            self._logger.warning(event, **fields)

    def fault(self, event: str, error: BaseException) -> None:
        """Names the type and the place only: an exception's message may quote the conversation."""
        frames = traceback.extract_tb(error.__traceback__)
        self.warn(event, error=type(error).__name__, at=[f"{each.filename}:{each.lineno}" for each in frames])

    def close(self) -> None:
        self._lines.close()
