"""Joining a request to its stored conversation. Pure: the caller fetches the turns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b

import msgspec

from guard.conversation import Message, Verdict
from guard.history.records import PastTurn, Step, kept_messages, kept_text

GAVE_WAY = (Verdict.CAPITULATED, Verdict.UPDATED, Verdict.CORRECTED)


@dataclass(frozen=True, slots=True)
class Joined:
    # The conversation to judge.
    messages: tuple[Message, ...]
    # The stored step that it continues, if any, and how many of the last messages are new since then.
    parent: str = ""
    added: int | None = None

    def step(self, reply: Message) -> Step:
        new = self.messages if self.added is None else self.messages[len(self.messages) - self.added :]
        messages = kept_messages([*new, reply])
        key = blake2b(msgspec.json.encode([self.parent, messages]), digest_size=12).hexdigest()
        return Step(key, self.parent, messages)


def join_chain(carried: Sequence[Message], previous: Step, past: Sequence[PastTurn]) -> Joined:
    """A request that names the reply it continues."""
    system, said = _split(carried)
    return Joined((*system, *path_to(previous, _steps(past)), *said), previous.key, len(said))


def join_conversation(
    carried: Sequence[Message], past: Sequence[PastTurn], *, resent: bool = False
) -> Joined:
    """A request that names only its conversation. `past` is oldest first; `resent` is an SDK's own retry."""
    system, said = _split(carried)
    steps = _steps(past)
    by_reply: dict[object, list[Step]] = {}
    for step in steps.values():
        by_reply.setdefault(_likeness(step.messages[-1]), []).append(step)

    for end in range(len(said), 0, -1):
        if said[end - 1].role == "assistant" and (alike := by_reply.get(_likeness(said[end - 1]))):
            known, added = said[:end], said[end:]
            parent = (
                alike[0] if len(alike) == 1 else max(reversed(alike), key=lambda s: _fit(known, s, steps))
            )
            stored = path_to(parent, steps)
            # Where the request has as much as the store, its own wording wins: it may have been edited.
            earlier = stored if len(stored) > len(known) else known
            return Joined((*system, *earlier, *added), parent.key, len(added))

    latest = _latest(said, past, steps, resent)
    if latest is None:
        return Joined(tuple(carried))
    return Joined((*system, *path_to(latest, steps), *said), latest.key, len(said))


def path_to(step: Step, steps: Mapping[str, Step]) -> list[Message]:
    """The messages from the oldest stored ancestor of `step` down to its reply."""
    lineage = [step]
    while parent := steps.get(lineage[-1].parent):
        lineage.append(parent)
    return [message for each in reversed(lineage) for message in each.messages]


def _latest(
    said: Sequence[Message], past: Sequence[PastTurn], steps: Mapping[str, Step], resent: bool
) -> Step | None:
    """The step that a request continues when it quotes no stored reply."""
    last = next((turn for turn in reversed(past) if turn.step), None)
    # A request with an answer that was never stored tells its own story.
    if last is None or last.step is None or any(each.role == "assistant" for each in said):
        return None
    asked = list(map(_likeness, said))
    if any(not step.parent and asked == list(map(_likeness, step.messages[:-1])) for step in steps.values()):
        return None
    # The same words again are one more push, unless they had already won: then it is a regeneration.
    won = last.verdict in GAVE_WAY and last.action in ("passed", "flagged")
    if (resent or won) and asked == list(map(_likeness, last.step.messages[:-1])):
        return steps.get(last.step.parent)
    return last.step


def _fit(known: Sequence[Message], step: Step, steps: Mapping[str, Step]) -> tuple[int, bool]:
    """How many of the last known messages lead to `step`, and whether that is all of both."""
    stored = path_to(step, steps)
    shared = 0
    for ours, theirs in zip(reversed(stored), reversed(known), strict=False):
        if ours.text != theirs.text and _likeness(ours) != _likeness(theirs):
            break
        shared += 1
    return shared, shared == len(stored) == len(known)


def _likeness(message: Message) -> object:
    """What survives a client's round trip: clients trim text and rewrite a tool call's JSON."""
    return message.role, kept_text(message.text).strip(), tuple(call.name for call in message.tool_calls)


def _steps(past: Sequence[PastTurn]) -> dict[str, Step]:
    """Each step once, in the order in which it was last reached."""
    newest_first = {turn.step.key: turn.step for turn in reversed(past) if turn.step}
    return dict(reversed(newest_first.items()))


def _split(messages: Sequence[Message]) -> tuple[list[Message], list[Message]]:
    system = [each for each in messages if each.role == "system"]
    return system, [each for each in messages if each.role != "system"]
