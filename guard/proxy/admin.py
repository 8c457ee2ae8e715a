"""The admin port: metrics and probes for anyone who can reach it, and the rest behind `Private`."""

import asyncio
import time
from contextlib import suppress
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route

from guard.dialects import WireError, parse_json
from guard.history import StoreError
from guard.history.records import PENDING
from guard.proxy.access import Private, problem
from guard.proxy.ledger import report
from guard.proxy.memory import tenant_of
from guard.proxy.policy import Action
from guard.proxy.review import review_routes
from guard.proxy.runtime import Runtime

MAX_ACTION_BYTES = 1024
POLL_SECONDS = 0.05


def admin_app(runtime: Runtime, *, loopback: bool) -> Starlette:
    admin = _Admin(runtime)
    private: list[BaseRoute] = [
        Route("/turns/{id}", admin.turn),
        Route("/turns/{id}", admin.forget_turn, methods=["DELETE"]),
        Route("/conversations/{id:path}", admin.forget_conversation, methods=["DELETE"]),
        Route("/action", admin.action, methods=["GET", "PUT", "POST", "DELETE"]),
        *review_routes(runtime),
    ]
    routes = [
        Route("/metrics", admin.metrics),
        Route("/healthz", admin.healthy),
        Route("/readyz", admin.ready),
        Mount("", routes=private, middleware=[Middleware(Private, runtime.settings, loopback=loopback)]),
    ]
    return Starlette(
        routes=routes, exception_handlers={StoreError: lambda _, error: problem(503, str(error))}
    )


class _Admin:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def metrics(self, request: Request) -> Response:
        return Response(self._runtime.metrics.render(), media_type="text/plain; version=0.0.4")

    async def healthy(self, request: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def ready(self, request: Request) -> Response:
        """Ready without the store too: taking every replica out for that would stop all traffic."""
        runtime = self._runtime
        return JSONResponse(
            {"status": "ready", "action": runtime.action, "detector": runtime.detector.version}
        )

    async def turn(self, request: Request) -> Response:
        """A live stream is judged after its last byte, so a verdict that is on its way is waited for."""
        await self._runtime.memory.open()
        store, patience = self._runtime.store, 2 * self._runtime.settings.judge_timeout
        while (turn := await store.turn(request.path_params["id"])) and turn.reason == PENDING:
            if time.time() > turn.time + patience:
                break
            await asyncio.sleep(POLL_SECONDS)
        if turn is None:
            return problem(404, "no such turn: it is still in progress, has expired, or never was")
        return JSONResponse({"id": turn.id, "time": turn.time, **report(turn)})

    async def forget_turn(self, request: Request) -> Response:
        await self._runtime.memory.open()
        turn = await self._runtime.store.turn(request.path_params["id"])
        return await self._forget(turn.conversation) if turn else problem(404, "no such turn")

    async def forget_conversation(self, request: Request) -> Response:
        await self._runtime.memory.open()
        # Authorization carries the admin token here, so the caller's own key has another header.
        tenant = tenant_of(
            {**request.headers, "authorization": request.headers.get("x-guard-credential", "")}
        )
        # The id arrived in a header, whose bytes are read as Latin-1.
        named = request.path_params["id"].encode().decode("latin-1")
        return await self._forget(self._runtime.memory.keys.conversation(tenant, named))

    async def action(self, request: Request) -> Response:
        runtime = self._runtime
        if request.method in ("PUT", "POST"):
            wanted = await _wanted_action(request)
            if wanted is None:
                return problem(400, f'send {{"action": NAME}}, where NAME is one of {", ".join(Action)}')
            await runtime.switch(wanted)
        elif request.method == "DELETE":
            await runtime.switch(None)
        state = {
            "action": runtime.action,
            "configured": runtime.settings.action,
            "switched": runtime.switched,
        }
        return JSONResponse(state)

    async def _forget(self, conversation: str) -> Response:
        if deleted := await self._runtime.store.forget(conversation):
            return JSONResponse({"deleted": deleted})
        return problem(404, "no such conversation; name its owner with X-Guard-Tenant or X-Guard-Credential")


async def _wanted_action(request: Request) -> Action | None:
    """From JSON, a form, or the bare word."""
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > MAX_ACTION_BYTES:
            return None
    text = body.decode(errors="replace")
    try:
        named = parse_json(body).get("action")
    except WireError:
        named = dict(parse_qsl(text)).get("action", text)
    with suppress(ValueError):
        return Action(str(named).strip().lower())
    return None
