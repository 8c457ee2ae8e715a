"""What all turns of one process share."""

import asyncio
import random
import time
from collections.abc import Coroutine
from itertools import count
from typing import Any

from guard.conversation import Judgement
from guard.detect import Detector
from guard.dialects import Replacements
from guard.history import StoreError
from guard.history.store import PRUNE_BATCH
from guard.proxy.allowance import Allowance, FreshAnswers
from guard.proxy.judge_queue import JudgeQueue
from guard.proxy.log import Log
from guard.proxy.memory import Memory
from guard.proxy.metrics import Metrics
from guard.proxy.policy import Action, Taken, decide
from guard.proxy.settings import Settings

SYNC_SECONDS = 0.25
SYNCS_PER_PRUNE = 20
SAMPLES_PER_MINUTE = 60


class Runtime:
    def __init__(self, settings: Settings, detector: Detector | None = None) -> None:
        self.settings = settings
        self.detector = detector or load_detector(settings)
        given = settings.block_threshold
        self.block_threshold = self.detector.block_threshold if given is None else given
        self.metrics = Metrics(settings, self.detector.version)
        self.log = Log(self.metrics.dropped_lines.inc)
        self.memory = Memory(settings, self.metrics, self.log)
        self.store = self.memory.store
        self.replacements = Replacements(settings.replacement)
        self.queue = JudgeQueue(
            self.metrics,
            self.log,
            threads=settings.threads,
            size=settings.queue_size,
            timeout=settings.judge_timeout,
        )
        self.extra_calls = Allowance(settings.extra_calls, burst=settings.extra_calls)
        self.fresh_answers = FreshAnswers()
        self._samples = Allowance(SAMPLES_PER_MINUTE, burst=2)
        self._upkeep: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._adopt(None)

    async def start(self) -> None:
        """Raises `StoreError` if the store cannot be used now."""
        await self._sync()
        if self.action is not self.settings.action:
            self.log.warn("a switch through /action overrides the configured action", action=self.action)
        self.wake()

    def wake(self) -> None:
        """Keep the upkeep running, also under a server that sends no lifespan events."""
        if self._upkeep is None or self._upkeep.done():
            self._upkeep = self.spawn(self._keep_up())

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self.queue.close()
        await self.memory.close()
        self.log.close()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def decide(self, judgement: Judgement, action: Action) -> Taken:
        return decide(judgement, action, self.settings.act_on, self.block_threshold)

    def wants_sample(self) -> bool:
        return random.random() < self.settings.gate_sample and self._samples.take(1)

    async def switch(self, action: Action | None) -> None:
        """Set the action for every process on this store; None returns each to its configured one."""
        await self.memory.open()
        await self.store.share("action", action and action.value)
        self._adopt(action)

    def _adopt(self, switched: str | None) -> None:
        self.switched = switched in tuple(Action)
        self.action = Action(switched) if switched and self.switched else self.settings.action
        self.metrics.show_action(self.action)

    async def _sync(self) -> None:
        await self.memory.open()
        await self.memory.agree_on_secret()
        self._adopt(await self.store.shared("action"))

    async def _keep_up(self) -> None:
        for tick in count():
            try:
                await self._sync()
                if tick % SYNCS_PER_PRUNE == 0:
                    await self._prune()
            except StoreError as error:
                self.metrics.store_errors.labels("upkeep").inc()
                self.log.warn("the store failed", error=str(error))
            await asyncio.sleep(SYNC_SECONDS)

    async def _prune(self) -> None:
        """Work off a backlog for a second at most, so that a switch of action is not kept waiting."""
        until = time.monotonic() + 1
        deleted = PRUNE_BATCH
        while deleted == PRUNE_BATCH and time.monotonic() < until:
            deleted = await self.store.prune()


def load_detector(settings: Settings) -> Detector:
    detector = Detector(settings.model, threshold=settings.threshold)
    if settings.threshold is None and settings.block_threshold is not None:
        # Only a capitulation is blocked, so a lower bar for blocking lowers the bar for the verdict too.
        detector.threshold = min(detector.threshold, settings.block_threshold)
    return detector
