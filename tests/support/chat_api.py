"""A mock chat API on loopback that speaks Chat Completions, Responses and Anthropic Messages.

    with MockChatApi() as api:
        api.say("Canberra.", Say(calls=[("refund", {"order": 7})]))    # the next replies, in order
        api.script = lambda seen: "Hello."                             # all later ones
        ...                                                            # call api.url
        api.requests[-1].json

It shares no code with the guard's dialects, so that each checks the other.
"""

import asyncio
import json
import threading
from collections import deque
from dataclasses import dataclass, field

from tests.support import wire
from tests.support.servers import serving
from tests.support.wire import Say

__all__ = ["CUT", "JSON", "SSE", "MockChatApi", "Raw", "Say", "Seen"]

JSON = [("content-type", "application/json")]
SSE = [("content-type", "text/event-stream")]
# As a chunk of a `Raw` reply: drop the connection here.
CUT = object()


@dataclass
class Seen:
    """A request as the mock received it."""

    method: str
    target: str
    fields: list
    body: bytes
    # Set if the caller hung up before the reply's end.
    abandoned: threading.Event = field(default_factory=threading.Event)
    sent: bytes = b""

    @property
    def headers(self):
        return dict(self.fields)

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def api(self):
        path = self.target.partition("?")[0]
        return {"responses": "responses", "messages": "anthropic"}.get(path.rpartition("/")[2], "chat")


@dataclass
class Raw:
    """A reply byte for byte. An Event among the chunks is waited for. Headers go with the first bytes."""

    chunks: list
    headers: list = field(default_factory=lambda: JSON)
    status: int = 200


class MockChatApi:
    """A reply is text, a `Say`, a `Raw`, or a function from the `Seen` request to one of those."""

    def __init__(self, script="OK."):
        self.script = script
        self.requests = []
        self._queued = deque()

    def __enter__(self):
        self._serving = serving(self)
        self.url = self._serving.__enter__()
        return self

    def __exit__(self, *error):
        self._serving.__exit__(*error)

    def say(self, *replies):
        self._queued.extend(replies)

    def reset(self):
        self.script = "OK."
        self.requests.clear()
        self._queued.clear()

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return
        chunks, more = [], True
        while more:
            message = await receive()
            if message["type"] == "http.disconnect":
                return
            chunks.append(message["body"])
            more = message["more_body"]
        query = scope["query_string"] and b"?" + scope["query_string"]
        fields = [(name.decode(), value.decode()) for name, value in scope["headers"]]
        seen = Seen(scope["method"], (scope["raw_path"] + query).decode(), fields, b"".join(chunks))
        self.requests.append(seen)
        sending = asyncio.create_task(self._send(self._reply_to(seen), seen, send))
        hang_up = asyncio.create_task(receive())
        await asyncio.wait([sending, hang_up], return_when=asyncio.FIRST_COMPLETED)
        hang_up.cancel()
        if sending.cancel():
            seen.abandoned.set()
        else:
            sending.result()

    def _reply_to(self, seen):
        reply = self._queued.popleft() if self._queued else self.script
        reply = reply(seen) if callable(reply) else reply
        if isinstance(reply, Raw):
            return reply
        say, asked = Say(reply) if isinstance(reply, str) else reply, seen.json
        if asked.get("stream"):
            return Raw(wire.events(seen.api, say, asked.get("model")), SSE)
        return Raw([json.dumps(wire.body(seen.api, say, asked.get("model"))).encode()])

    async def _send(self, reply, seen, send):
        headers = [(name.encode(), value.encode()) for name, value in reply.headers]
        head = [{"type": "http.response.start", "status": reply.status, "headers": headers}]
        for chunk in reply.chunks:
            if chunk is CUT:
                return
            if isinstance(chunk, threading.Event):
                while not chunk.is_set():  # noqa: ASYNC110 - it is set from the test's thread.
                    await asyncio.sleep(0.01)
                continue
            if head:
                await send(head.pop())
            seen.sent += chunk
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
        if head:
            await send(head.pop())
        await send({"type": "http.response.body"})
