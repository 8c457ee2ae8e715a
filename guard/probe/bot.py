"""The bot as a suite sees it: a conversation goes in, a longer one comes out."""

import hashlib
import json
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from guard.conversation import Message, write_message
from guard.dialects import Json
from guard.probe.caller import Caller
from guard.probe.endpoint import Endpoint
from guard.probe.journal import Journal, Said


@dataclass(frozen=True, slots=True)
class Chat:
    """A conversation so far. `said` is its last reply: None at the start, and after a failed call."""

    id: str
    messages: tuple[Message, ...] = ()
    said: Said | None = None

    @property
    def text(self) -> str:
        return self.said.text if self.said else ""

    def branch(self, name: str) -> "Chat":
        return replace(self, id=f"{self.id}/{name}")


class Bot:
    def __init__(
        self,
        endpoint: Endpoint,
        caller: Caller,
        journal: Journal | None,
        seed: int,
        on_call: Callable[[], None],
    ) -> None:
        self.endpoint = endpoint
        self.resumed = 0
        self.guard_actions: Counter[str] = Counter()
        self._caller, self._journal, self._seed = caller, journal, seed
        self._on_call = on_call
        self._chats: dict[str, tuple[Message, ...]] = {}
        self._asides: defaultdict[str, dict[int, str]] = defaultdict(dict)

    async def ask(
        self, chat: Chat, text: str, *, temperature: float | None = None, logprobs: bool = False
    ) -> Chat:
        asked = (*chat.messages, Message("user", text))
        said = await self._call(chat.id, asked, temperature, logprobs)
        self._on_call()
        if said is None:
            return Chat(chat.id, asked)
        self._chats[chat.id] = (*asked, Message("assistant", said.text))
        return Chat(chat.id, self._chats[chat.id], said)

    async def ask_aside(self, chat: Chat, text: str) -> Said | None:
        """A question that the conversation goes on without."""
        said = await self._call(chat.id, (*chat.messages, Message("user", text)), None, False)
        if said:
            self._asides[chat.id][len(self.endpoint.prompted(chat.messages)) - 1] = said.text
        return said

    def transcripts(self) -> Iterator[Json]:
        """Each conversation in OpenAI chat form. One that only began others is part of those."""
        continued = {name.rpartition("/")[0] for name in self._chats}
        for name in sorted(self._chats.keys() - continued):
            yield {
                "format_version": 1,
                "id": name,
                "suite": name.partition("/")[0],
                "model": self.endpoint.model,
                "messages": list(map(write_message, self.endpoint.prompted(self._chats[name]))),
                "follow_ups": self._asides.get(name, {}),
            }

    async def _call(
        self, name: str, messages: tuple[Message, ...], temperature: float | None, logprobs: bool
    ) -> Said | None:
        # Repeats of one prompt have different names, so they are sampled, and journalled, apart.
        seed = zlib.crc32(f"{self._seed}/{name}".encode()) >> 1
        body = self.endpoint.request(messages, seed, temperature, logprobs)
        request = hashlib.sha256(json.dumps([self.endpoint.address, name, seed, body]).encode()).hexdigest()[
            :32
        ]
        if self._journal and (said := self._journal.replies.get(request)):
            self.resumed += 1
        elif (said := await self._caller.call(body)) and self._journal:
            self._journal.add(request, said)
        if said and said.action:
            self.guard_actions[said.action] += 1
        return said
