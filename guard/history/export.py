"""A store's contents as conversations, for the audit."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from guard.conversation import Message
from guard.history.records import TurnRecord
from guard.history.urls import open_store


@dataclass(frozen=True, slots=True)
class StoredConversation:
    """One branch of a conversation as the user saw it, without its system prompt."""

    id: str
    messages: tuple[Message, ...]
    # The replies that passed through the guard, by index in `messages`. Each is listed in one branch only;
    # the other assistant messages are context that a request carried.
    replies: dict[int, TurnRecord]


def stored_conversations(url: str) -> Iterator[StoredConversation]:
    """Read a store, which may be in use, without changing it. Raises `StoreError`."""
    store = open_store(url, create=False)
    with asyncio.Runner() as runner:
        runner.run(store.open())
        try:
            conversations = store.conversations()

            async def take() -> list[TurnRecord] | None:
                return await anext(conversations, None)

            while turns := runner.run(take()):
                yield from branches(turns)
        finally:
            runner.run(store.close())


def branches(turns: Sequence[TurnRecord]) -> Iterator[StoredConversation]:
    """Each path through one conversation's tree of edits and regenerations."""
    nodes = {turn.step.key: (turn.step, turn) for turn in turns if turn.step}
    parents = {step.parent for step, _ in nodes.values()}
    listed: set[str] = set()
    for number, leaf in enumerate(key for key in nodes if key not in parents):
        lineage = [nodes[leaf]]
        while parent := nodes.get(lineage[-1][0].parent):
            lineage.append(parent)
        messages: list[Message] = []
        replies = {}
        for step, turn in reversed(lineage):
            messages += step.messages
            if step.key not in listed:
                listed.add(step.key)
                replies[len(messages) - 1] = turn
        name = turns[0].conversation
        yield StoredConversation(f"{name}/{number + 1}" if number else name, tuple(messages), replies)
