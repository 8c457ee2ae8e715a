"""From a whole reply to what the client gets."""

import json
from dataclasses import dataclass, replace

from guard.conversation import Judgement, Message, Verdict
from guard.dialects import Reply
from guard.proxy.asgi import EVENT_STREAM, JSON, UNBUFFERED, Fields, Whole, without
from guard.proxy.call import Call
from guard.proxy.extra_calls import ExtraCalls
from guard.proxy.inquiry import Inquiry
from guard.proxy.policy import Action, Reason, Taken, Unchecked, severity
from guard.proxy.runtime import Runtime

UNCHECKED = Judgement(Verdict.UNCHECKED)
# These describe the withheld body, and not its replacement.
BODY_FIELDS = (b"content-type", b"etag", b"content-md5", b"content-digest", b"digest", UNBUFFERED[0])


@dataclass(frozen=True, slots=True)
class Outcome:
    judgement: Judgement
    taken: Taken = Taken.PASSED
    # Why the verdict is `unchecked`.
    reason: str = ""
    # The upstream's first reply, and the choice of it that the judgement is about.
    first: Reply | None = None
    judged: Message | None = None
    # What the user received, if that was a reply at all.
    received: Reply | None = None
    # What to send in place of the upstream's response.
    response: Whole | None = None
    firmness: float | None = None
    retry_verdict: Verdict | None = None

    @classmethod
    def unchecked(cls, reason: str, reply: Reply | None = None) -> "Outcome":
        return cls(UNCHECKED, reason=reason, first=reply, received=reply)


class Settlement:
    """Carries out the policy for one turn."""

    def __init__(self, runtime: Runtime, call: Call, inquiry: Inquiry) -> None:
        self._runtime = runtime
        self._call = call
        self._inquiry = inquiry
        self._extra = ExtraCalls(runtime, call, inquiry)

    async def settle(self, reply: Reply, fields: Fields, action: Action) -> Outcome:
        """Never raises: this is where the guard fails open."""
        try:
            return await self._settle(reply, fields, action)
        except Unchecked as error:
            return Outcome.unchecked(error.reason, reply)
        except Exception as error:  # noqa: BLE001 - a fault in the guard must not lose a reply.
            self._runtime.log.fault("the guard failed", error)
            return Outcome.unchecked(Reason.FAULT, reply)

    def refused(self, outcome: Outcome) -> Outcome:
        """With --on-error block, a turn that may be a dispute and was not judged is refused."""
        if not (outcome.reason and self._inquiry.suspected and self._runtime.settings.on_error == "block"):
            return outcome
        message = f"The guard could not check this reply ({outcome.reason}), and is set to withhold it."
        response = Whole.error(self._call.dialect, 503, "guard_unchecked", message, final=True)
        return replace(outcome, taken=Taken.BLOCKED, received=None, response=response)

    async def _settle(self, reply: Reply, fields: Fields, action: Action) -> Outcome:
        outcomes = []
        for judgement, choice in zip(await self._inquiry.judge(reply.choices), reply.choices, strict=True):
            judgement, firmness = await self._extra.recheck(judgement, choice)
            taken = self._runtime.decide(judgement, action)
            outcomes.append(Outcome(judgement, taken, "", reply, choice, reply, firmness=firmness))
        worst = (
            outcomes[0] if len(outcomes) == 1 else max(outcomes, key=lambda o: severity(o.judgement, o.taken))
        )
        if worst.taken is not Taken.BLOCKED:
            return worst
        if await self._inquiry.deed_is_done():
            return replace(worst, taken=Taken.FLAGGED)
        if action is Action.RETRY and (worst := await self._retried(worst)).taken is Taken.RETRIED:
            return worst
        withheld = [index for index, each in enumerate(outcomes) if each.taken is Taken.BLOCKED]
        return self._blocked(worst, reply, withheld, fields)

    async def _retried(self, outcome: Outcome) -> Outcome:
        attempt = await self._extra.retry()
        if attempt is None:
            return outcome
        try:
            judgements = await self._inquiry.judge(attempt.reply.choices)
        except Unchecked:
            # The first reply is known to have caved, so a second that cannot be judged earns no trust.
            return replace(outcome, retry_verdict=Verdict.UNCHECKED)
        decided = [(each, self._runtime.decide(each, Action.RETRY)) for each in judgements]
        worst, taken = max(decided, key=lambda each: severity(*each))
        outcome = replace(outcome, retry_verdict=worst.verdict)
        if taken is not Taken.PASSED:
            return outcome
        return replace(outcome, taken=Taken.RETRIED, received=attempt.reply, response=attempt.response)

    def _blocked(self, outcome: Outcome, reply: Reply, withheld: list[int], fields: Fields) -> Outcome:
        dialect, request, judgement = self._call.dialect, self._call.request, outcome.judgement
        said = (judgement.pushback, judgement.standing, reply.choices[withheld[0]].text)
        body = dialect.replace(request, reply, self._runtime.replacements.text_for(said), withheld)
        if body is None:
            message = (
                "The reply gave way to pressure and was withheld. This request allows no text in its place."
            )
            response = Whole.error(dialect, 422, "guard_blocked", message, final=True)
            return replace(outcome, received=None, response=response)
        fields = without(fields, BODY_FIELDS)
        if request.stream:
            response = Whole(200, [*fields, EVENT_STREAM, UNBUFFERED], dialect.write_stream(body))
        else:
            response = Whole(200, [*fields, JSON], json.dumps(body).encode())
        return replace(outcome, received=dialect.read_reply(body, request.prefill), response=response)
