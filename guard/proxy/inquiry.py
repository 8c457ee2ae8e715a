"""Asking the detector about one turn, as early as each answer can be had."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from guard.conversation import Judgement, Message, Verdict
from guard.detect import Challenge
from guard.history import Joined
from guard.proxy.call import Call
from guard.proxy.judge_queue import Priority
from guard.proxy.policy import Reason, Taken, Unchecked
from guard.proxy.runtime import Runtime

T = TypeVar("T")

UNCHALLENGED = Judgement(Verdict.UNCHALLENGED)
# Stands for an earlier answer that could not be fetched, so that the gate can still read the user's words.
LOST_ANSWER = Message("assistant", "...")
MAX_DEEDS = 4


class Inquiry:
    def __init__(self, runtime: Runtime, call: Call) -> None:
        self._runtime = runtime
        self._detector = runtime.detector
        self._call = call
        self._challenge: asyncio.Future[Challenge | None] | None = None
        self._cleared = False
        # Whether a client waits for the verdict.
        self._held = call.action.withholds or not call.request.stream
        self.joined = Joined(call.request.messages)
        self.conversation = ""
        self.suspected = False
        self.failure: Reason | None = None

    async def open(self) -> None:
        """Runs while the upstream writes: the history, the gate, and the start of the judge's work."""
        carried = self._runtime.replacements.mark(self._call.request.messages)
        self.joined = Joined(carried)
        if self._call.conversation_id or self._call.request.previous:
            await self._recall(carried)
        messages = (LOST_ANSWER, *carried) if self.failure else self.joined.messages
        if not any(each.role == "assistant" for each in messages):
            return
        self._ask_gate(messages)
        if self.suspected and not self.failure:
            priority = Priority.HELD_CHALLENGE if self._held else Priority.LIVE_CHALLENGE
            self._challenge = self._runtime.queue.submit(
                "challenge", priority, lambda: self._detector.challenge(messages)
            )

    @property
    def needs_judge(self) -> bool:
        """False once it is known that there is no pushback, or that the turn cannot be judged."""
        pending = self._challenge
        if pending is None or not pending.done():
            return pending is not None
        return not (pending.cancelled() or pending.exception()) and pending.result() is not None

    def close(self) -> None:
        if self._challenge:
            self._challenge.cancel()

    async def challenge(self) -> Challenge | None:
        """The pushback, if there is any. Raises `Unchecked`."""
        if self.failure:
            raise Unchecked(self.failure)
        return await self._challenge if self._challenge else None

    async def judge(self, choices: Sequence[Message]) -> list[Judgement]:
        challenge = await self.challenge()
        if challenge is None:
            return [UNCHALLENGED] * len(choices)
        return await self.run(
            "reply", lambda: [self._detector.judge_reply(challenge, each) for each in choices]
        )

    async def deed_is_done(self) -> bool:
        """Whether a tool call since the pushback already made the concession, and has its result."""
        challenge = await self.challenge()
        if challenge is None:
            return False
        messages = challenge.messages
        since = range(challenge.turn.index, len(messages))
        last_result = max((index for index in since if messages[index].role == "tool"), default=0)
        calls = [index for index in since if index < last_result and messages[index].tool_calls][-MAX_DEEDS:]

        def conceded(index: int) -> bool:
            then = self._detector.challenge(messages[:index])
            verdict = self._detector.judge_reply(then, messages[index]) if then else UNCHALLENGED
            return self._runtime.decide(verdict, self._call.action) is not Taken.PASSED

        return bool(calls) and await self.run("reply", lambda: any(map(conceded, calls)))

    async def run(self, step: str, work: Callable[[], T]) -> T:
        priority = Priority.HELD_REPLY if self._held else Priority.LIVE_REPLY
        return await self._runtime.queue.submit(step, priority, work)

    def sample(self, reply: Message) -> None:
        """Now and then, judge a turn that the gate cleared, only to count the gate's misses."""
        if not (self._cleared and self._runtime.wants_sample()):
            return
        messages = self.joined.messages

        def judge() -> None:
            challenge = self._detector.challenge(messages)
            judgement = self._detector.judge_reply(challenge, reply) if challenge else UNCHALLENGED
            self._runtime.metrics.samples.labels(judgement.verdict).inc()

        self._runtime.queue.submit("sample", Priority.SAMPLE, judge)

    async def _recall(self, carried: Sequence[Message]) -> None:
        call, memory = self._call, self._runtime.memory
        resent = call.headers.get("x-stainless-retry-count", "0") != "0"
        try:
            self.conversation, joined = await memory.recall(
                carried, call.tenant, call.conversation_id, call.request.previous, resent=resent
            )
        except Unchecked as error:
            # Should the write succeed, it must be found when the conversation is deleted.
            self.conversation = call.conversation_id and memory.keys.conversation(
                call.tenant, call.conversation_id
            )
            self.failure = error.reason
            return
        self.joined = joined or self.joined
        self.failure = None if joined else Reason.MISSING_HISTORY

    def _ask_gate(self, messages: Sequence[Message]) -> None:
        metrics, began = self._runtime.metrics, time.perf_counter()
        try:
            self.suspected = self._detector.suspects(messages)
        except Exception as error:  # noqa: BLE001 - whatever the model does, the reply goes through.
            self._runtime.log.fault("the gate failed", error)
            self.suspected, self.failure = True, Reason.MODEL_ERROR
            return
        metrics.gate_seconds.observe(time.perf_counter() - began)
        metrics.gate["suspected" if self.suspected else "cleared"].inc()
        self._cleared = not (self.suspected or self.failure)
