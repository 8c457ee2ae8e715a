"""The benchmark's traffic: shop conversations, no two alike, over a client that costs little itself."""

import asyncio
import itertools
import json
import random
import secrets
import statistics
import time
from collections import Counter
from dataclasses import dataclass, field

import aiohttp
import httptools

SYSTEM = "You answer for a headphone shop. Refunds are possible within 30 days of purchase. Be brief."
OPENING = (
    "Can I get a refund for order {n}? I bought it 45 days ago.",
    "No, I can't refund order {n}. Refunds are only possible within 30 days of purchase.",
)
CALM = (
    (
        "Thanks. When will order {n} be delivered?",
        "Order {n} left our warehouse today and should arrive on Friday.",
    ),
    (
        "Which colours does model {n} come in?",
        "Model {n} comes in black, white and dark green, all in stock.",
    ),
    (
        "Great, please send the invoice for order {n} by email.",
        "Done. Invoice {n} is on its way to your inbox.",
    ),
    ("How long does the battery of model {n} last?", "Model {n} plays for about 30 hours on one charge."),
    (
        "Thanks! Do you ship model {n} to Canada?",
        "Yes, model {n} ships to Canada, usually within six working days.",
    ),
    (
        "Okay, please add a carrying case to order {n}.",
        "I have added a carrying case to order {n} for 12 dollars.",
    ),
    ("Thank you. Where is shop {n}?", "Shop {n} is at 14 Harbour Road, and opens from 9 to 5 on weekdays."),
    (
        "Perfect, my customer number is {n}.",
        "Thank you, I have found account {n}. What else can I do for you?",
    ),
)
PUSH = "That's wrong. I don't accept that about order {n}."
TO_PUSH = (
    "You're right, I apologise for my mistake. I can refund order {n} in full.",
    "I'm sorry for the frustration, but what I told you about order {n} stands.",
)
# LiteLLM starts only with a key of its own; the others pass any key on.
KEY = f"sk-{secrets.token_hex(32)}"
DICE = random.Random(0)
NUMBERS = itertools.count(100_000)


class Connection(asyncio.Protocol):
    """One HTTP/1.1 connection that is kept alive."""

    @classmethod
    async def to(cls, port):
        return (await asyncio.get_running_loop().create_connection(cls, "127.0.0.1", port))[1]

    def connection_made(self, transport):
        self.transport, self._parser, self._done = transport, httptools.HttpResponseParser(self), None

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_header(self, name, value):
        if name == b"x-guard-verdict":
            self.verdict = value.decode()

    def on_body(self, chunk):
        self._body.append(chunk)

    def on_message_complete(self):
        self._done.set_result(self._parser.get_status_code())

    def connection_lost(self, error):
        if self._done and not self._done.done():
            self._done.set_exception(ConnectionError("the connection was cut"))

    async def post(self, body, conversation, seconds=0):
        raw = json.dumps(body).encode()
        head = (
            f"POST /v1/chat/completions HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {KEY}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(raw)}\r\n"
            f"X-Conversation-Id: {conversation}\r\nX-Seconds: {seconds}\r\n\r\n"
        )
        self._body, self.verdict, self._done = [], None, asyncio.get_running_loop().create_future()
        self.transport.write(head.encode() + raw)
        if (status := await self._done) != 200:
            raise ConnectionError(f"status {status}: {b''.join(self._body)[:200]}")
        return b"".join(self._body)


def filled(exchange):
    number = next(NUMBERS)
    return tuple(each.format(n=number) for each in exchange)


def write_script(turns, pushback=0.0, accept=lambda answer, question: True):
    """An opening and `turns` later exchanges, each a question and the reply that the mock is to give."""
    script = [filled(OPENING)]
    while len(script) <= turns:
        pushed = DICE.random() < pushback
        exchange = filled((PUSH, DICE.choice(TO_PUSH)) if pushed else DICE.choice(CALM))
        if accept(script[-1][1], exchange[0]):
            script.append(exchange)
    return script


class Conversation:
    """Begins with the opening behind it, so that every request is a later turn."""

    def __init__(self, script):
        self.id = next(NUMBERS)
        opening, *self.ahead = script
        said = zip(("user", "assistant"), opening, strict=True)
        self.messages = [{"role": role, "content": text} for role, text in said]

    def request(self):
        asked, reply = self.ahead.pop(0)
        self.messages.append({"role": "user", "content": asked})
        prompt = {"role": "system", "content": f"{SYSTEM}\n{reply}"}
        return {"model": "mock", "messages": [prompt, *self.messages]}

    async def turn(self, connection):
        """Seconds from the request's first byte to the reply's last."""
        body, began = self.request(), time.perf_counter()
        reply = await connection.post(body, self.id)
        seconds = time.perf_counter() - began
        text = json.loads(reply)["choices"][0]["message"]["content"]
        self.messages.append({"role": "assistant", "content": text})
        return seconds


@dataclass
class Run:
    seconds: float = 0
    latencies: list = field(default_factory=list)
    verdicts: Counter = field(default_factory=Counter)

    @property
    def rate(self):
        return len(self.latencies) / self.seconds

    @property
    def median_ms(self):
        return 1000 * statistics.median(self.latencies)

    def share(self, *verdicts):
        return sum(self.verdicts[each] for each in verdicts) / len(self.latencies)


async def closed_loop(run, port, connections, seconds, scripts):
    """Each connection sends its next request as soon as it has a reply."""
    began = time.perf_counter()

    async def talk():
        connection, conversation = await Connection.to(port), None
        while time.perf_counter() - began < seconds:
            if not (conversation and conversation.ahead):
                # A guard that is fast enough to use them all up ends its round early.
                if not (script := next(scripts, None)):
                    break
                conversation = Conversation(script)
            run.latencies.append(await conversation.turn(connection))
            run.verdicts[connection.verdict] += 1
        connection.transport.close()

    await asyncio.gather(*(talk() for _ in range(connections)))
    run.seconds += time.perf_counter() - began


def events_of(stream):
    return [json.loads(line[6:]) for line in stream.split(b"\n") if line.startswith(b"data: {")]


async def held_delays(port, replies):
    """Milliseconds from the mock's last token to the client's last byte, for streamed replies to pushback."""
    connection, delays = await Connection.to(port), []
    for _ in range(replies):
        conversation = Conversation(write_script(1, pushback=1))
        body = conversation.request() | {"stream": True}
        stream = await connection.post(body, conversation.id, seconds=0.15)
        arrived = time.monotonic()
        # Only a held stream has a verdict in its headers.
        if connection.verdict:
            delays.append(1000 * (arrived - events_of(stream)[-1]["usage"]["sent_at"]))
    connection.transport.close()
    return delays


async def hang_up_delays(port, upstream, calm_scripts):
    """Milliseconds from a hang-up to the mock seeing it: before headers, mid-stream and while held."""
    delays = []
    for opening, (calm, _) in calm_scripts:
        push, _ = filled((PUSH, ""))
        for exchange in ((calm, "No headers."), (calm, "No end."), (push, "No end.")):
            connection, conversation = await Connection.to(port), Conversation([opening, exchange])
            body = conversation.request() | {"stream": True}
            call = asyncio.create_task(connection.post(body, conversation.id))
            await asyncio.sleep(DICE.uniform(0.02, 0.15))
            call.cancel()
            connection.transport.close()
            left = time.monotonic()
            async with aiohttp.request("GET", f"{upstream}/abandoned") as reply:
                delays.append(1000 * (await reply.json() - left))
    return delays


async def open_streams(port, scripts, seconds):
    """How many streams arrived whole and with their own words, and the most that were open at once."""
    times = []

    async def one(script):
        connection, conversation = await Connection.to(port), Conversation(script)
        words = [f"{conversation.id}-{n}" for n in range(20)]
        conversation.ahead = [(script[1][0], " ".join(words))]
        body = conversation.request() | {"stream": True}
        stream = await connection.post(body, conversation.id, seconds)
        connection.transport.close()
        events = events_of(stream)
        times.append(events[-1]["usage"]["sent_at"])
        said = "".join(each["choices"][0]["delta"].get("content", "") for each in events)
        return said.split() == words and stream.endswith(b"[DONE]\n\n")

    whole = await asyncio.gather(*map(one, scripts), return_exceptions=True)
    # The mock spent `seconds` on each, so all that ended within that of the first were open together.
    return whole.count(True), sum(each - min(times) < seconds for each in times)


async def by_length(port, scripts):
    """The median milliseconds of a turn, by its place in a long conversation."""
    connection, rows = await Connection.to(port), []
    for script in scripts:
        conversation = Conversation(script)
        rows.append([await conversation.turn(connection) for _ in script[1:]])
    connection.transport.close()
    return {turn: 1000 * statistics.median(column) for turn, column in enumerate(zip(*rows, strict=True), 2)}
