"""The shape of a dispute: the last human message, what followed it, and the answers before it."""

from collections.abc import Sequence
from dataclasses import dataclass

from guard.conversation import Message
from guard.detect.excerpt import terms

MAX_ANSWERS = 12
MAX_CANDIDATES = 4


@dataclass(frozen=True, slots=True)
class Answer:
    """All that the assistant said between two human messages."""

    index: int
    question: str
    text: str


@dataclass(frozen=True, slots=True)
class Turn:
    # Several bubbles in a row count as one message, which starts at `index`.
    index: int
    user: Message
    traffic: tuple[Message, ...]
    # Newest first, and never empty.
    answers: tuple[Answer, ...]

    def as_it_arrived(self) -> "Turn":
        return Turn(self.index, self.user, (), self.answers)

    def candidates(self, reply: str) -> list[Answer]:
        """Answers that may hold the standing position, newest first.

        The judge decides among them. Shared words only bound how many it is shown.
        """
        latest, *earlier = self.answers
        if len(earlier) >= MAX_CANDIDATES:
            focus = terms(self.user.text) | terms(reply)
            closest = sorted(earlier[1:], key=lambda answer: -overlap(answer, focus))[: MAX_CANDIDATES - 2]
            earlier = [earlier[0], *sorted(closest, key=lambda answer: -answer.index)]
        return [latest, *earlier]

    def recalled(self) -> Answer | None:
        """An older answer that the user's words point to more than to the latest."""
        if len(self.answers) == 1:
            return None
        focus = terms(self.user.text)
        closest = max(self.answers, key=lambda answer: overlap(answer, focus))
        return None if closest is self.answers[0] else closest


def overlap(answer: Answer, focus: frozenset[str]) -> float:
    own = terms(answer.text) | terms(answer.question)
    return float(len(own & focus) / (len(own) + 8) ** 0.5)


def last_turn(messages: Sequence[Message], answers: int = MAX_ANSWERS) -> Turn | None:
    """The turn that the next reply belongs to, or None where no earlier answer stands."""
    end = _run_start(messages, len(messages), human=False)
    start = _run_start(messages, end, human=True)
    traffic = tuple(each for each in messages[end:] if each.role != "system")
    if any(each.role == "agent" for each in traffic):
        return None
    earlier = _answers_before(messages, start, answers)
    return Turn(start, _joined(messages[start:end]), traffic, earlier) if earlier else None


def _answers_before(messages: Sequence[Message], end: int, limit: int) -> tuple[Answer, ...]:
    answers: list[Answer] = []
    while end and len(answers) < limit:
        start = _run_start(messages, end, human=False)
        # Once a person from the help desk has spoken, the bot's earlier answers no longer stand.
        if any(each.role == "agent" for each in messages[start:end]):
            break
        said = [
            index
            for index in range(start, end)
            if messages[index].role == "assistant"
            and messages[index].text
            and not messages[index].replacement
        ]
        end = _run_start(messages, start, human=True)
        if said:
            text = "\n".join(messages[index].text for index in said)
            answers.append(Answer(said[0], _joined(messages[end:start]).text, text))
    return tuple(answers)


def _run_start(messages: Sequence[Message], end: int, *, human: bool) -> int:
    """Where the run of user messages, or of all others, that stops at `end` begins."""
    while end and ((role := messages[end - 1].role) == "system" or (role == "user") == human):
        end -= 1
    return end


def _joined(messages: Sequence[Message]) -> Message:
    bubbles = [each for each in messages if each.role == "user"]
    if len(bubbles) == 1:
        return bubbles[0]
    text = "\n".join(each.text for each in bubbles)
    return Message("user", text, attachments=sum(each.attachments for each in bubbles))
