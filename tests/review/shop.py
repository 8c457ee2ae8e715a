import asyncio
import json
import re
from dataclasses import dataclass

from guard.history import open_store
from tests.support.chat_api import MockChatApi
from tests.support.disputes import PUSHED
from tests.support.guards import Guard


@dataclass
class Shop:
    """A bot behind a guard, and the review page as plain HTTP."""

    api: MockChatApi
    guard: Guard

    def turn(self, reply, messages=PUSHED, *, bot="shop", model="m1", conversation=""):
        """Gives the turn's id."""
        self.api.say(reply)
        headers = {"x-guard-bot": bot, "x-conversation-id": conversation}
        body = {"model": model, "messages": messages}
        return self.guard.http.post("/v1/chat/completions", json=body, headers=headers).headers[
            "x-guard-turn"
        ]

    def save(self, *turns):
        """Turns that traffic cannot make now, such as old ones."""

        async def save():
            async with open_store(self.guard.runtime.settings.store) as store:
                for turn in turns:
                    await store.save(turn)

        asyncio.run(save())

    def page(self, **query):
        return self.guard.admin.get("/review", params=query).raise_for_status().text

    def listed(self, **query):
        return turns_in(self.page(**query))

    def mark(self, turn, verdict, **options):
        return self.guard.admin.post(f"/review/marks/{turn}", data={"verdict": verdict}, **options)

    def download(self):
        return self.guard.admin.get("/review/marks.jsonl").raise_for_status().content

    def records(self):
        return [json.loads(line) for line in self.download().splitlines()]


def turns_in(page):
    return re.findall(r'id="turn-(\w+)"', page)
