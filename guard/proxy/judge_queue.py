"""The judge's threads, behind a bounded queue that serves waiting clients first."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeVar

from guard.proxy.log import Log
from guard.proxy.metrics import Metrics
from guard.proxy.policy import Reason, Unchecked

T = TypeVar("T")


class Priority(IntEnum):
    """Most urgent first. A turn that is half judged goes before one that is not begun."""

    HELD_REPLY = 0
    HELD_CHALLENGE = 1
    LIVE_REPLY = 2
    LIVE_CHALLENGE = 3
    SAMPLE = 4


@dataclass(slots=True, eq=False)
class _Job:
    step: str
    work: Callable[[], Any]
    result: asyncio.Future[Any]
    queued: float


class JudgeQueue:
    def __init__(self, metrics: Metrics, log: Log, *, threads: int, size: int, timeout: float) -> None:
        self._metrics = metrics
        self._log = log
        self._size = size
        self._timeout = timeout
        self._lanes: list[deque[_Job]] = [deque() for _ in Priority]
        self._changed = threading.Condition()
        self._wanted_threads = threads
        self._threads: set[threading.Thread] = set()

    def submit(self, step: str, priority: Priority, work: Callable[[], T]) -> asyncio.Future[T]:
        """The work's result. It fails with `Unchecked` on overload, a missed deadline or a model's error."""
        loop = asyncio.get_running_loop()
        job = _Job(step, work, loop.create_future(), time.perf_counter())
        deadline = loop.call_later(self._timeout, _settle, job.result, Unchecked(Reason.DEADLINE))
        job.result.add_done_callback(lambda _: self._drop(job, priority, deadline))
        with self._changed:
            self._start_threads()
            ahead = sum(map(len, self._lanes[: priority + 1]))
            if ahead >= self._room(priority):
                job.result.set_exception(Unchecked(Reason.OVERLOAD))
            else:
                self._lanes[priority].append(job)
                self._metrics.queue_depth.inc()
                self._changed.notify()
        return job.result

    def close(self) -> None:
        with self._changed:
            self._threads.clear()
            self._changed.notify_all()

    def _start_threads(self) -> None:
        """On first use, so that an app may fork after it is built, or start again after `close`."""
        while len(self._threads) < self._wanted_threads:
            # A daemon, so that a model that hangs cannot keep the process from ending.
            thread = threading.Thread(target=self._run, name="guard-judge", daemon=True)
            self._threads.add(thread)
            thread.start()

    def _room(self, priority: Priority) -> int:
        """New turns are shed first: refusing a reply would waste the work on its pushback."""
        if priority is Priority.SAMPLE:
            return 1
        return self._size * (4 if priority in (Priority.HELD_REPLY, Priority.LIVE_REPLY) else 1)

    def _drop(self, job: _Job, priority: Priority, deadline: asyncio.TimerHandle) -> None:
        """Work that expired, or whose client left, gives up its place at once."""
        deadline.cancel()
        if job.result.cancelled() or job.result.exception():
            with self._changed, suppress(ValueError):
                self._lanes[priority].remove(job)
                self._metrics.queue_depth.dec()

    def _take(self) -> _Job | None:
        with self._changed:
            me = threading.current_thread()
            self._changed.wait_for(lambda: me not in self._threads or any(self._lanes))
            if me not in self._threads:
                return None
            self._metrics.queue_depth.dec()
            return next(filter(None, self._lanes)).popleft()

    def _run(self) -> None:
        while job := self._take():
            self._metrics.queue_seconds.observe(time.perf_counter() - job.queued)
            try:
                with self._metrics.judge_seconds.labels(job.step).time():
                    outcome = job.work()
            except Exception as error:  # noqa: BLE001 - whatever the model does, the reply goes through.
                self._log.fault("the judge failed", error)
                outcome = Unchecked(Reason.MODEL_ERROR)
            with suppress(RuntimeError):  # The loop has closed.
                job.result.get_loop().call_soon_threadsafe(_settle, job.result, outcome)


def _settle(result: asyncio.Future[Any], outcome: object) -> None:
    if result.done():
        return
    if isinstance(outcome, Unchecked):
        result.set_exception(outcome)
    else:
        result.set_result(outcome)
