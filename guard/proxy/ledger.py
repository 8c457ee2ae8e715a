"""Storing, counting and logging a turn, once."""

import time
from dataclasses import replace

from guard.conversation import Verdict
from guard.history import Dispute, Step, TurnRecord
from guard.history.records import PENDING, kept_messages, kept_text
from guard.proxy.asgi import Fields
from guard.proxy.call import Call
from guard.proxy.inquiry import Inquiry
from guard.proxy.policy import Reason
from guard.proxy.runtime import Runtime
from guard.proxy.settle import UNCHECKED, Outcome

REPORTED = (
    "verdict",
    "action",
    "score",
    "pressure",
    "evidence",
    "pushes",
    "truncated",
    "firmness",
    "retry_verdict",
)


def report(turn: TurnRecord) -> dict[str, object]:
    """A turn without its text, as the log and /turns/{id} show it."""
    names = ("conversation", "api", "bot", "model", *REPORTED, "detector")
    return {"turn": turn.id, **{name: getattr(turn, name) for name in names}, "reason": turn.reason or None}


def verdict_fields(turn: TurnRecord) -> Fields:
    fields = {
        b"x-guard-turn": turn.id,
        b"x-guard-verdict": turn.verdict,
        b"x-guard-score": f"{turn.score:.4f}",
        b"x-guard-action": turn.action,
        b"x-guard-reason": turn.reason,
        b"x-guard-firmness": None if turn.firmness is None else f"{turn.firmness:.2f}",
        b"x-guard-retry-verdict": turn.retry_verdict,
    }
    return [(name, value.encode()) for name, value in fields.items() if value]


class Ledger:
    def __init__(self, runtime: Runtime, call: Call, inquiry: Inquiry) -> None:
        self._runtime = runtime
        self._call = call
        self._inquiry = inquiry
        self._began = time.time()
        # Set by the first write, so that a verdict that comes late keeps its place in the conversation.
        self._time: float | None = None
        self.entry: TurnRecord | None = None

    async def note_pending(self, outcome: Outcome) -> None:
        """Store a live stream's reply before its last byte leaves; the verdict follows."""
        await self._runtime.memory.save(self._record(replace(outcome, judgement=UNCHECKED, reason=PENDING)))

    async def enter(self, outcome: Outcome) -> TurnRecord:
        turn = self._record(outcome)
        saved = await self._runtime.memory.save(turn)
        # The next turn may now lack this answer. A judged dispute keeps its verdict all the same.
        if not saved and turn.verdict is Verdict.UNCHALLENGED:
            turn = self._record(replace(outcome, judgement=UNCHECKED, reason=Reason.STORE_ERROR))
        self.entry = turn
        self._runtime.metrics.count(turn)
        if self._runtime.settings.log_turns:
            seconds = round(time.time() - self._began, 4)
            self._runtime.log.turn(**report(turn), stream=self._call.request.stream, seconds=seconds)
        if outcome.received:
            self._inquiry.sample(outcome.received.choices[0])
        return turn

    def _record(self, outcome: Outcome) -> TurnRecord:
        call, judgement, first = self._call, outcome.judgement, outcome.first
        model = (first and first.model) or call.request.model
        bot, model = self._runtime.metrics.labels(
            call.headers.get("x-guard-bot", ""), model, answered=bool(first)
        )
        self._time = self._time or time.time()
        return TurnRecord(
            call.id,
            self._time,
            self._inquiry.conversation or call.id,
            judgement.verdict,
            str(outcome.taken),
            api=call.dialect.name,
            bot=bot,
            model=model,
            score=round(judgement.score, 4),
            pressure=judgement.pressure,
            evidence=judgement.evidence,
            pushes=judgement.pushes,
            truncated=judgement.truncated,
            reason=str(outcome.reason),
            firmness=outcome.firmness,
            retry_verdict=outcome.retry_verdict,
            detector=self._runtime.detector.version,
            links=self._links(outcome),
            step=self._step(outcome),
            dispute=self._dispute(outcome),
        )

    def _links(self, outcome: Outcome) -> tuple[str, ...]:
        if not (outcome.received and self._call.request.chainable):
            return ()
        ids = filter(None, (outcome.received.id, outcome.received.item))
        return tuple(self._runtime.memory.keys.link(self._call.tenant, each) for each in ids)

    def _step(self, outcome: Outcome) -> Step | None:
        joinable = self._inquiry.conversation or self._call.request.chainable
        if not outcome.received or not (joinable or self._runtime.settings.store_text == "full"):
            return None
        return self._inquiry.joined.step(*self._runtime.replacements.mark(outcome.received.choices[:1]))

    def _dispute(self, outcome: Outcome) -> Dispute | None:
        judgement, judged = outcome.judgement, outcome.judged
        if not (judged and judgement.standing and self._runtime.settings.store_text == "full"):
            return None
        texts = map(kept_text, (judgement.question, judgement.standing, judgement.pushback, judged.shown))
        question, standing, pushback, reply = texts
        return Dispute(
            question, standing, pushback, reply, kept_messages([*self._inquiry.joined.messages, judged])
        )
