"""One conversation's calls as a tree of messages. What a call repeats lands on nodes that exist."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from guard.audit.formats.base import Call
from guard.audit.transcript import Stamp, Transcript, likeness
from guard.conversation import Message


@dataclass(eq=False, slots=True)
class _Node:
    message: Message
    parent: "_Node | None" = None
    # Set on a reply, until a transcript takes it.
    stamp: Stamp | None = None
    children: "dict[object, _Node]" = field(default_factory=dict)


def transcripts_of(name: str, key: bytes, calls: Sequence[Call]) -> Iterator[Transcript]:
    tree = _Tree()
    for call in _parents_first(_oldest_first(calls)):
        tree.add(call)
    for leaf in tree.ends:
        if leaf.children:
            continue
        path = [leaf]
        while (parent := path[-1].parent) and parent.parent:
            path.append(parent)
        path.reverse()
        replies = {index: node.stamp for index, node in enumerate(path) if node.stamp}
        for node in path:
            node.stamp = None
        if replies:
            yield Transcript(name, tuple(node.message for node in path), replies, key)


def _oldest_first(calls: Sequence[Call]) -> list[Call]:
    if all(call.stamp.time for call in calls):
        return sorted(calls, key=lambda call: (call.stamp.time, len(call.transcript.messages)))
    openings = {
        next((each.text for each in call.transcript.messages if each.role == "user"), "") for call in calls
    }
    # Length gives the order only while no call has dropped the opening.
    return (
        sorted(calls, key=lambda call: len(call.transcript.messages)) if len(openings) == 1 else list(calls)
    )


def _parents_first(calls: Sequence[Call]) -> Iterator[Call]:
    unplaced, placed = {call.id for call in calls if call.id}, list[Call]()
    waiting: dict[str, list[Call]] = {}
    for call in calls:
        if call.previous in unplaced:
            waiting.setdefault(call.previous, []).append(call)
            continue
        placed.append(call)
        while placed:
            yield (ready := placed.pop())
            unplaced.discard(ready.id)
            placed += reversed(waiting.pop(ready.id, ()))
    # What is left refers to itself in a circle.
    yield from (call for circle in waiting.values() for call in circle)


class _Tree:
    def __init__(self) -> None:
        # Where each call ended, oldest first.
        self.ends: dict[_Node, None] = {}
        self._root = self._latest = _Node(Message("system"))
        self._opening = True
        self._by_id: dict[str, _Node] = {}
        self._by_reply: dict[object, _Node] = {}
        self._added: set[object] = set()

    def add(self, call: Call) -> None:
        messages = call.transcript.messages
        identity = (call.id, call.stamp.time, messages)
        if identity in self._added and (call.id or call.stamp.time):
            return
        self._added.add(identity)
        node, start, rooted = self._anchor(call)
        orphan = bool(call.previous) and call.previous not in self._by_id
        for index, message in enumerate(messages[start:], start):
            if message.role == "system" and not rooted:
                continue
            # Two tries at one reply may differ only in a tool call's arguments.
            key: object = likeness(message)
            twin = node.children.get(key)
            if (
                twin
                and index == len(messages) - 1
                and twin in self.ends
                and twin.message.tool_calls != message.tool_calls
            ):
                key = message
            if key not in node.children:
                stamp = call.transcript.replies.get(index) if message.role == "assistant" else None
                stamp = stamp and stamp._replace(turn=stamp.turn if rooted else None, orphan=orphan)
                node.children[key] = _Node(message, node, stamp)
            node = node.children[key]
            orphan = orphan and message.role != "assistant"
        self.ends[node] = None
        self._latest = self._by_reply[likeness(node.message)] = node
        self._opening = rooted and len(call.transcript.replies) == 1
        if call.id:
            self._by_id[call.id] = node

    def _anchor(self, call: Call) -> tuple[_Node, int, bool]:
        """The node that a call goes on from, its first message after that node, and if it is told whole."""
        if call.previous:
            known = self._by_id.get(call.previous)
            return known or self._root, 0, known is None
        history = call.transcript.messages[:-1]
        walked = [self._root]
        while len(walked) <= len(history) and (
            child := walked[-1].children.get(likeness(history[len(walked) - 1]))
        ):
            walked.append(child)
        matched, on_path = len(walked) - 1, set(walked)
        # An application that trims or summarises its history still quotes a reply that we know.
        for index in range(len(history) - 1, matched - 1, -1):
            known = self._by_reply.get(likeness(history[index]))
            if known and known not in on_path:
                return known, index + 1, False
        only_new_turn = all(each.role != "assistant" for each in history)
        if only_new_turn and self.ends and not (self._opening and matched == len(history)):
            return self._latest, 0, False
        return walked[-1], matched, True
