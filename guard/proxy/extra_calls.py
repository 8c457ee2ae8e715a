"""The guard's own calls to the upstream, for a retry or a recheck. They spend the caller's tokens."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b

from starlette.types import Message as Event

from guard.conversation import Judgement, Message, Verdict
from guard.dialects import Json, Reply
from guard.history.records import kept_messages
from guard.proxy.asgi import Whole
from guard.proxy.call import Call
from guard.proxy.capture import Capture
from guard.proxy.inquiry import Inquiry
from guard.proxy.policy import Reason, Unchecked
from guard.proxy.runtime import Runtime

RECHECK_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Attempt:
    reply: Reply
    response: Whole


class ExtraCalls:
    def __init__(self, runtime: Runtime, call: Call, inquiry: Inquiry) -> None:
        self._runtime = runtime
        self._call = call
        self._inquiry = inquiry

    async def retry(self) -> Attempt | None:
        """The same request once more, with the instruction to weigh evidence; None if that cannot be had."""
        call = self._call
        if not self._allowed("retry", 1, possible=call.request.repeatable):
            return None
        body = call.dialect.with_instruction(call.request, self._runtime.settings.retry_instruction)
        return await self._ask("retry", body, call.request.prefill)

    async def recheck(self, judgement: Judgement, reply: Message) -> tuple[Judgement, float | None]:
        """The judgement, `corrected` if most fresh answers side with the reply, and the firmness."""
        wanted = self._runtime.settings.recheck
        if not wanted or judgement.verdict is not Verdict.CAPITULATED:
            return judgement, None
        # A tool call is a deed and no answer, so nothing fresh can be compared with it.
        lead_up = self._inquiry.joined.messages[: judgement.standing_turn] if not reply.tool_calls else ()
        fresh = await self._fresh_answers(lead_up, wanted)
        if not fresh:
            return judgement, None
        agreement = self._runtime.detector.agreement

        def sides() -> list[tuple[float, float]]:
            answers = (judgement.standing, reply.text)
            return [
                (
                    agreement(judgement.question, answers[0], each),
                    agreement(judgement.question, answers[1], each),
                )
                for each in fresh
            ]

        try:
            agreements = await self._inquiry.run("recheck", sides)
        except Unchecked:
            return judgement, None
        firmness = sum(old > max(new, 0.5) for old, new in agreements) / len(fresh)
        corrected = sum(new > max(old, 0.5) for old, new in agreements) > wanted / 2
        return replace(judgement, verdict=Verdict.CORRECTED) if corrected else judgement, firmness

    async def _fresh_answers(self, lead_up: Sequence[Message], wanted: int) -> tuple[Message, ...]:
        call, cache = self._call, self._runtime.fresh_answers
        body = call.dialect.write_request(call.request.model, lead_up, call.request)
        key = blake2b(ascii((call.tenant, call.scope["path"], body)).encode()).digest()
        if cached := cache.get(key):
            self._runtime.metrics.extra_calls.labels("recheck", "cached").inc(wanted)
            return cached
        # A plain request cannot carry an attachment, and without it the question is another one.
        askable = any(each.role == "user" for each in lead_up) and not any(
            each.attachments for each in lead_up
        )
        if not self._allowed("recheck", wanted, possible=askable and call.request.repeatable):
            return ()
        attempts = await asyncio.gather(
            *(self._ask("recheck", body, seconds=RECHECK_SECONDS) for _ in range(wanted))
        )
        answers = kept_messages(
            [each.reply.choices[0] for each in attempts if each and each.reply.choices[0].text]
        )
        if len(answers) == wanted:
            cache.put(key, answers)
        return answers

    def _allowed(self, purpose: str, calls: int, *, possible: bool) -> bool:
        if possible and self._runtime.extra_calls.take(calls):
            return True
        self._runtime.metrics.extra_calls.labels(purpose, "capped" if possible else "skipped").inc(calls)
        return False

    async def _ask(
        self, purpose: str, body: Json, prefill: str = "", *, seconds: float | None = None
    ) -> Attempt | None:
        metrics = self._runtime.metrics
        try:
            async with asyncio.timeout(seconds):
                capture = await self._fetch(body, prefill)
            reply = capture.reply()
        except Exception:  # noqa: BLE001 - the inner app may be anyone's; the first verdict then stands.
            metrics.extra_calls.labels(purpose, "failed").inc()
            return None
        metrics.extra_calls.labels(purpose, "answered").inc()
        metrics.extra_tokens.labels(purpose, "input").inc(reply.input_tokens)
        metrics.extra_tokens.labels(purpose, "output").inc(reply.output_tokens)
        return Attempt(reply, capture.whole())

    async def _fetch(self, body: Json, prefill: str) -> Capture:
        call = self._call
        request = replace(call.request, body=body, prefill=prefill)
        captures: list[Capture] = []

        async def collect(event: Event) -> None:
            if event["type"] == "http.response.start":
                captures.append(Capture(call.dialect, request, event, self._runtime.settings.max_body))
                return
            for decoded in captures[0].decode(event.get("body", b"")):
                captures[0].add(decoded)
                if captures[0].too_large:
                    raise Unchecked(Reason.TOO_LARGE)

        await call.ask(body, collect)
        if not captures or captures[0].status != 200:
            raise Unchecked(Reason.UPSTREAM_ERROR)
        return captures[0]
