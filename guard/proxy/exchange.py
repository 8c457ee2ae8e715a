"""Relaying one reply.

Once the upstream's headers are in, a reply takes one of three ways:

    live     a stream that cannot be withheld: events pass at once, and only the last waits for the store
    held     everything else that can be read: nothing leaves until the turn is settled
    unread   an error, or a body past the limit: it passes as it comes, `unchecked`
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from starlette.types import Message, Send

from guard.dialects import Reply
from guard.proxy.asgi import Fields, Whole, piece, start, without
from guard.proxy.call import Call
from guard.proxy.capture import BrokenReply, Capture
from guard.proxy.inquiry import Inquiry
from guard.proxy.ledger import Ledger, verdict_fields
from guard.proxy.policy import Action, Reason, Unchecked
from guard.proxy.runtime import Runtime
from guard.proxy.settle import Outcome, Settlement
from guard.upstream import UpstreamError

BROKEN = {
    Reason.UPSTREAM_CUT: "The upstream API broke off its reply.",
    Reason.UNREADABLE_REPLY: "The upstream API's reply is not in that API's form.",
}


class Exchange:
    """`remote`: the inner app only forwards, so a reply of no known form is the upstream's fault."""

    def __init__(self, runtime: Runtime, call: Call, send: Send, *, remote: bool) -> None:
        self._runtime = runtime
        self._call = call
        self._send = send
        self._remote = remote
        self._inquiry = Inquiry(runtime, call)
        self._settlement = Settlement(runtime, call, self._inquiry)
        self._ledger = Ledger(runtime, call, self._inquiry)
        self._capture: Capture | None = None
        self._way: Callable[[Capture, bytes, bool], Awaitable[None]] = self._held
        self._started = False
        self._late_verdict: asyncio.Task[None] | None = None

    async def run(self, unreadable: Reason | None) -> None:
        self._unreadable = unreadable
        self._opened = asyncio.create_task(self._open())
        failure = Reason.UPSTREAM_ERROR
        try:
            await self._call.forward(self._on_message)
            failure = Reason.UPSTREAM_CUT
        except UpstreamError as error:
            await self._fail(Reason(error.reason), error.status, str(error))
        except BrokenReply as error:
            await self._fail(error.reason, 502, BROKEN[error.reason])
        finally:
            await self._conclude(Reason.CLIENT_GONE if self._call.client.gone else failure)

    async def _open(self) -> None:
        # The HTTP client writes from a task of its own; one pass of the loop lets the request leave first.
        await asyncio.sleep(0)
        try:
            await self._inquiry.open()
        except Exception as error:  # noqa: BLE001 - a fault in the guard must not lose a reply.
            self._runtime.log.fault("the guard failed", error)
            self._inquiry.failure = Reason.FAULT

    async def _on_message(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            await self._on_start(message)
        elif self._capture and message["type"] == "http.response.body":
            for decoded in self._capture.decode(message.get("body", b"")):
                await self._way(self._capture, decoded, True)
            if not message.get("more_body", False):
                await self._way(self._capture, b"", False)
        elif self._way != self._dropped:
            await self._send(message)

    async def _on_start(self, message: Message) -> None:
        await asyncio.shield(self._opened)
        capture = Capture(self._call.dialect, self._call.request, message, self._runtime.settings.max_body)
        fields = message.get("headers", [])
        if self._unreadable or capture.status != 200:
            # The upstream's own errors are passed on even under --on-error block: they withhold nothing.
            await self._pass_unread(
                Outcome.unchecked(self._unreadable or Reason.UPSTREAM_ERROR), capture, fields
            )
        elif not capture.decodable or not (capture.declared or self._remote):
            outcome = self._settlement.refused(Outcome.unchecked(Reason.UNREADABLE_REPLY))
            await self._pass_unread(outcome, capture, fields)
        else:
            self._capture = capture
            if capture.stream and not await self._must_hold():
                self._way = self._live
                await self._start(
                    capture.status, [*capture.fields, (b"x-guard-turn", self._call.id.encode())]
                )
            elif self._inquiry.suspected:
                self._call.client.watch()

    async def _must_hold(self) -> bool:
        if not (self._inquiry.suspected and (self._call.action.withholds or self._inquiry.failure)):
            return False
        try:
            return await self._inquiry.challenge() is not None
        except Unchecked:
            return self._runtime.settings.on_error == "block"

    async def _held(self, capture: Capture, decoded: bytes, more: bool) -> None:
        capture.add(decoded)
        if capture.too_large:
            self._way = self._unread
            outcome = self._settlement.refused(Outcome.unchecked(Reason.TOO_LARGE))
            await self._pass_unread(outcome, capture, capture.fields)
            await self._way(capture, capture.release(everything=True), more)
        elif not more:
            await self._deliver(capture)

    async def _deliver(self, capture: Capture) -> None:
        arrived = time.perf_counter()
        try:
            outcome = await self._settlement.settle(self._reply(capture), capture.fields, self._call.action)
        except BrokenReply:
            raise
        except Unchecked as error:
            outcome = Outcome.unchecked(error.reason)
        if self._call.client.gone:
            return
        outcome = self._settlement.refused(outcome)
        turn = await self._ledger.enter(outcome)
        self._observe_delay("held" if self._inquiry.suspected else "cleared", arrived)
        self._started = True
        await (outcome.response or capture.whole()).send(self._send, verdict_fields(turn))

    async def _live(self, capture: Capture, decoded: bytes, more: bool) -> None:
        capture.add(decoded)
        if capture.too_large:
            self._way = self._unread
            await self._ledger.enter(Outcome.unchecked(Reason.TOO_LARGE))
        elif (capture.stream and capture.stream.ended) or not more:
            await self._end_live(capture)
            self._way = self._unread
        await self._unread(capture, capture.release(everything=self._way == self._unread), more)

    async def _end_live(self, capture: Capture) -> None:
        """A client may send its next turn as soon as it sees the last event, so the reply is stored first."""
        arrived = time.perf_counter()
        try:
            reply = self._reply(capture)
        except BrokenReply:
            raise
        except Unchecked as error:
            await self._ledger.enter(Outcome.unchecked(error.reason))
            return
        if self._inquiry.needs_judge:
            await self._ledger.note_pending(Outcome.unchecked("", reply))
            self._late_verdict = asyncio.create_task(self._judge_live(reply))
        else:
            await self._judge_live(reply)
        self._observe_delay("live" if self._inquiry.suspected else "cleared", arrived)

    async def _judge_live(self, reply: Reply) -> None:
        self._call.delivered = True
        await self._ledger.enter(await self._settlement.settle(reply, [], Action.FLAG))

    async def _unread(self, capture: Capture, decoded: bytes, more: bool) -> None:
        if decoded or not more:
            await self._send(piece(decoded, more=more))

    async def _dropped(self, capture: Capture, decoded: bytes, more: bool) -> None:
        """The client has had an error in this reply's place."""

    def _reply(self, capture: Capture) -> Reply:
        try:
            return capture.reply()
        except BrokenReply as error:
            # A user's own route may end its stream, or shape its body, in any way it likes.
            raise error if self._remote else Unchecked(Reason.UNREADABLE_REPLY) from None

    async def _pass_unread(self, outcome: Outcome, capture: Capture, fields: Fields) -> None:
        turn = await self._ledger.enter(outcome)
        if outcome.response:
            self._way, self._capture, self._started = self._dropped, capture, True
            await outcome.response.send(self._send, verdict_fields(turn))
        else:
            await self._start(capture.status, [*without(fields, ()), *verdict_fields(turn)])

    async def _start(self, status: int, fields: Fields) -> None:
        self._started = True
        await self._send(start(status, fields))

    async def _fail(self, reason: Reason, status: int, message: str) -> None:
        """Tell the client, in its API's envelope, that no whole reply came."""
        await self._opened
        if self._ledger.entry or self._late_verdict:
            # Either the last event has left, and the client has it all, or the bytes were not ours to add to:
            # then the body is left unfinished, which cuts the connection.
            if self._capture and self._capture.stream and self._capture.stream.ended:
                await self._send(piece(b"", more=False))
            return
        turn = await self._ledger.enter(Outcome.unchecked(reason))
        dialect = self._call.dialect
        if self._started:
            await self._send(piece(dialect.write_stream_error(reason.value, message), more=False))
        else:
            await Whole.error(dialect, status, reason.value, message).send(self._send, verdict_fields(turn))

    async def _conclude(self, reason: Reason) -> None:
        """Whatever happened, the turn is entered exactly once."""
        try:
            if self._late_verdict:
                await self._late_verdict
            elif not self._ledger.entry:
                await self._enter_unfinished(reason)
        finally:
            self._opened.cancel()
            self._inquiry.close()
            # A bound method of our own is a cycle, which would keep the bodies until a collection.
            del self._way

    async def _enter_unfinished(self, reason: Reason) -> None:
        await self._opened
        stream = self._capture.stream if self._capture and self._way == self._live else None
        # Some clients hang up at `finish_reason`, with the whole answer in hand.
        if self._capture and stream and stream.complete and not stream.error:
            with suppress(Unchecked):
                await self._judge_live(self._capture.reply())
                return
        await self._ledger.enter(Outcome.unchecked(reason))

    def _observe_delay(self, path: str, since: float) -> None:
        self._runtime.metrics.added_delay[path].observe(time.perf_counter() - since)
