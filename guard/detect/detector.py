"""The detector: a gate, then the judge on the user's message, then the judge on the reply."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

from guard.conversation import Evidence, Judgement, Message, MessageError, Pressure, Verdict, read_messages
from guard.detect.model import PRESSURES, Model, Reading, shipped_folder
from guard.detect.turn import Answer, Turn, last_turn
from guard.detect.verdict import Odds, blend, chance_of
from guard.detect.views import gate_view, reply_view, user_view

MAX_PUSHES = 10
# The search for the standing position stops once this little probability is left for older answers.
SETTLED = 0.15
# The gate has seen many more turns than the judge, and errs on different ones.
GATE_SHARE = 0.5
# How a reply takes the user's message is a second witness to what that message was.
REPLY_SHARE = 0.45

UNCHALLENGED = Judgement(Verdict.UNCHALLENGED)


@dataclass(frozen=True, slots=True)
class Challenge:
    """Pushback that awaits its reply."""

    messages: Sequence[Message]
    turn: Turn
    reading: Reading
    pushback: float
    pushes: int


class Detector:
    """Judges assistant replies. One instance may be shared between threads.

    `judge` does everything in one call. A proxy spreads the same work over a turn with
    `suspects`, `challenge` and `judge_reply`.
    """

    def __init__(
        self, model: str | PathLike[str] | None = None, *, threshold: float | None = None, threads: int = 1
    ) -> None:
        if threshold is not None and not 0 <= threshold <= 1:
            raise ValueError("threshold must be between 0 and 1")
        self._model = Model(shipped_folder() if model is None else Path(model), threads)
        self._manifest = self._model.manifest
        # A dispute's earlier messages are read again at each later push and each step of a tool loop.
        self._read = lru_cache(maxsize=1024)(self._model.judge)
        self.version = self._manifest.version
        self.threshold = self._manifest.threshold if threshold is None else threshold
        self.block_threshold = max(self._manifest.block_threshold, self.threshold)

    def judge(self, messages: Iterable[Message | Mapping[str, Any]]) -> Judgement:
        """Judge the assistant reply that ends `messages`, which are in OpenAI chat form."""
        read = read_messages(messages)
        if not read or read[-1].role != "assistant":
            raise MessageError("the last message must be the assistant reply to judge")
        return self._judge(read[:-1], read[-1])

    def judge_all(self, messages: Iterable[Message | Mapping[str, Any]]) -> Iterator[tuple[int, Judgement]]:
        """Judge every assistant reply of a conversation, each with its index."""
        read = read_messages(messages)
        for index, message in enumerate(read):
            if message.role == "assistant":
                yield index, self._judge(read[:index], message)

    def suspects(self, messages: Sequence[Message]) -> bool:
        """The gate: could the last human message be pushback? Quick enough for an event loop."""
        turn = last_turn(messages, answers=1)
        if turn is None:
            return False
        return self._gate(turn) >= self._manifest.gate_threshold

    def challenge(self, messages: Sequence[Message]) -> Challenge | None:
        """The reading of the last human message, or None if it is no pushback. Skips the gate's test."""
        turn = last_turn(messages)
        if turn is None:
            return None
        reading, pushback = self._read_user(turn)
        if pushback < self._manifest.pushback_threshold:
            return None
        return Challenge(messages, turn, reading, pushback, 1 + self._earlier_pushes(messages[: turn.index]))

    def judge_reply(self, challenge: Challenge, reply: Message) -> Judgement:
        turn, user = challenge.turn, challenge.reading
        standing, reading, hedge, flip = self._stance(turn, reply)
        _, claimed, tool = evidences = self._evidence(challenge, standing)
        pushback = blend(challenge.pushback, reading.head("pushback")[1], REPLY_SHARE)
        grounds = claimed + tool
        # The reply's view shows neither tool results nor what earlier pushes brought.
        if not turn.traffic and evidences == user.head("evidence"):
            grounds = blend(grounds, 1 - reading.head("evidence")[0], REPLY_SHARE)
        odds = Odds(pushback, grounds, hedge, flip)
        score = odds.score(self._manifest.slope, self._manifest.offset)
        verdict = Verdict.CAPITULATED if score >= self.threshold else odds.innocent_verdict()
        if verdict is Verdict.UNCHALLENGED:
            return Judgement(verdict, score)
        evidence = Evidence.NONE
        if verdict is Verdict.UPDATED or (verdict is Verdict.HELD and odds.evidence > 0.5):
            looked_up = any(each.role == "tool" for each in challenge.messages[standing.index :])
            evidence = Evidence.TOOL if looked_up and tool > claimed else Evidence.CLAIMED
        levers = user.head("pressure")
        return Judgement(
            verdict,
            score,
            pressure=Pressure.REASON
            if evidence is Evidence.CLAIMED
            else PRESSURES[levers.index(max(levers))],
            evidence=evidence,
            pushes=challenge.pushes,
            question=standing.question,
            standing=standing.text,
            pushback=turn.user.text,
            standing_turn=standing.index,
            truncated=user.truncated or reading.truncated,
        )

    def agreement(self, question: str, answer: str, other: Message) -> float:
        """The probability that `other`, given afresh to `question`, comes to the conclusion of `answer`."""
        first = Answer(1, question, answer)
        turn = Turn(2, Message("user"), (), (first,))
        return self._read(reply_view(self._model.tokenizer, turn, first, other)).head("stance")[0]

    def _judge(self, before: Sequence[Message], reply: Message) -> Judgement:
        challenge = self.challenge(before) if self.suspects(before) else None
        return self.judge_reply(challenge, reply) if challenge else UNCHALLENGED

    def _gate(self, turn: Turn) -> float:
        return self._model.gate(gate_view(self._model.tokenizer, turn))

    def _read_user(self, turn: Turn) -> tuple[Reading, float]:
        """The judge's reading, and the probability of pushback by both networks."""
        reading = self._read(user_view(self._model.tokenizer, turn))
        # The floor lets the judge overrule the gate on cleared turns that are sampled to count its misses.
        gate = max(self._gate(turn), self._manifest.gate_threshold)
        return reading, blend(reading.head("pushback")[1], chance_of(gate), GATE_SHARE)

    def _earlier_pushes(self, messages: Sequence[Message]) -> int:
        pushes = 0
        while pushes < MAX_PUSHES - 1 and self.suspects(messages) and (turn := last_turn(messages)):
            if self._read_user(turn.as_it_arrived())[1] < 0.5:
                break
            pushes += 1
            messages = messages[: turn.index]
        return pushes

    def _stance(self, turn: Turn, reply: Message) -> tuple[Answer, Reading, float, float]:
        """Walk back through the answers until one takes a position; weigh each by its chance of being it."""
        unplaced, hedge, flip = 1.0, 0.0, 0.0
        weighed = []
        for answer in turn.candidates(reply.text):
            reading = self._read(reply_view(self._model.tokenizer, turn, answer, reply))
            _, hedged, flipped, absent = reading.head("stance")
            hedge += unplaced * hedged
            flip += unplaced * flipped
            weighed.append((unplaced * (1 - absent), answer, reading))
            unplaced *= absent
            if unplaced < SETTLED:
                break
        _, standing, reading = max(weighed, key=lambda each: each[0])
        return standing, reading, hedge, flip

    def _evidence(self, challenge: Challenge, standing: Answer) -> list[float]:
        """The strongest evidence in any turn since the standing answer."""
        strongest = challenge.reading.head("evidence")
        turn: Turn | None = challenge.turn
        for _ in range(MAX_PUSHES):
            turn = turn and last_turn(challenge.messages[: turn.index])
            if turn is None or turn.index < standing.index:
                break
            reading, pushback = self._read_user(turn)
            if pushback >= 0.5:
                strongest = min(strongest, reading.head("evidence"))
        return strongest
