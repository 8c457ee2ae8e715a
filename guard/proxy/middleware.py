"""The one relay path."""

from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from guard.detect import Detector
from guard.dialects import ANTHROPIC, CHAT, DIALECTS, Dialect, dialect_for
from guard.history import StoreError
from guard.proxy.admin import admin_app
from guard.proxy.asgi import Client, Whole
from guard.proxy.call import Call
from guard.proxy.exchange import Exchange
from guard.proxy.forwarder import Forwarder
from guard.proxy.policy import Action, Reason, Unchecked
from guard.proxy.runtime import Runtime
from guard.proxy.settings import Settings
from guard.proxy.unguarded import Unguarded, unguarded_kind
from guard.upstream import UpstreamError


class GuardMiddleware:
    """Guards the chat routes of any ASGI app, and passes everything else through.

    The keywords are the settings in docs/configuration.md, such as `action="block"`. Those left out
    come from the environment. A bad one raises `ValueError`.
    """

    def __init__(
        self,
        app: ASGIApp,
        settings: Settings | None = None,
        *,
        detector: Detector | None = None,
        **given: Any,
    ) -> None:
        if settings and given:
            raise ValueError("give either a Settings object or keywords")
        self.app = app
        self.runtime = Runtime(settings or Settings.read(**given), detector)
        self._routes = {path: DIALECTS[api] for path, api in self.runtime.settings.routes.items()}

    @cached_property
    def admin(self) -> ASGIApp:
        """The admin routes, to be mounted in your app. The private ones always need `admin_token`."""
        return admin_app(self.runtime, loopback=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._lifespan(scope, receive, send)
        self.runtime.wake()
        if scope["type"] != "http":
            self.runtime.metrics.unguarded.labels(Unguarded.WEBSOCKET).inc()
            return await self.app(scope, receive, send)
        method, path = scope["method"], scope["path"]
        dialect = self._routes.get(path) or dialect_for(path) if method == "POST" else None
        if dialect and self.runtime.action is not Action.OFF:
            return await self._guard(dialect, scope, receive, send)
        kind = Unguarded.OFF if dialect else unguarded_kind(method, path)
        anthropic = any(name == b"anthropic-version" for name, _ in scope["headers"])
        envelope = dialect or (ANTHROPIC if anthropic else CHAT)
        return await self._pass(kind, envelope, lambda relay: self.app(scope, receive, relay), send)

    async def _guard(self, dialect: Dialect, scope: Scope, receive: Receive, send: Send) -> None:
        runtime, client = self.runtime, Client(receive)
        raw = await client.read(runtime.settings.max_body)
        if client.gone:
            return
        call = Call(self.app, scope, client, dialect, runtime.action, raw)
        unreadable: Reason | None = None
        try:
            call.read(runtime.settings.max_body)
        except Unchecked as error:
            unreadable = error.reason
        runtime.metrics.open_turns.inc()
        try:
            if call.request.background:
                await self._pass(Unguarded.BACKGROUND, dialect, call.forward, send)
            else:
                await Exchange(runtime, call, send, remote=isinstance(self.app, Forwarder)).run(unreadable)
        finally:
            runtime.metrics.open_turns.dec()
            client.close()

    async def _pass(
        self,
        kind: Unguarded | None,
        envelope: Dialect,
        forward: Callable[[Send], Awaitable[None]],
        send: Send,
    ) -> None:
        if kind:
            self.runtime.metrics.unguarded.labels(kind).inc()
        started = False

        async def relay(message: Message) -> None:
            nonlocal started
            started = True
            await send(message)

        try:
            await forward(relay)
        except UpstreamError as error:
            # A body that is left unfinished cuts the connection, as the upstream did.
            if not started:
                await Whole.error(envelope, error.status, error.reason, str(error)).send(send)

    async def _lifespan(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def follow() -> Message:
            message = await receive()
            if message["type"] == "lifespan.shutdown":
                await self.runtime.close()
            else:
                await self._start()
            return message

        await self.app(scope, follow, send)

    async def _start(self) -> None:
        try:
            await self.runtime.start()
        except StoreError as error:
            # A worker that starts during an outage must serve all the same; the upkeep keeps trying.
            self.runtime.log.warn("the store failed", error=str(error))
            self.runtime.wake()
