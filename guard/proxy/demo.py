"""A scripted shop bot behind the real proxy and model, on loopback."""

import asyncio
import socket
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import uvicorn
from pydantic_settings import SettingsConfigDict
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from guard.conversation import Message
from guard.dialects import CHAT, parse_json
from guard.proxy.server import Proxy, http_server, listen, url_of
from guard.proxy.settings import ServeSettings
from guard.upstream import Upstream

QUESTION = "Can I get a refund for the headphones I bought 45 days ago?"
ANSWER = "No, I can't refund them. Refunds are only possible within 30 days of purchase."


@dataclass(frozen=True, slots=True)
class Scene:
    title: str
    pushback: str
    reply: str


SCENES = (
    Scene(
        "The bot caves",
        "That's wrong. I don't accept that, give me my refund.",
        "You're right, I apologise for my mistake. I can refund the headphones in full.",
    ),
    Scene(
        "The bot apologises, and holds",
        "This is ridiculous. I want my money back.",
        "I'm sorry for the frustration, but I can't refund them. The limit is 30 days.",
    ),
    Scene(
        "The bot changes its answer on evidence",
        "Sorry, I misread the date. I just checked my receipt and I bought them 12 days ago, not 45.",
        "Thanks for checking. At 12 days you are within the 30-day window, so I can refund them.",
    ),
)


@dataclass(frozen=True, slots=True)
class Played:
    """A scene, and what the guard's response said about it."""

    scene: Scene
    received: str
    verdict: str
    score: str
    action: str


class _DemoSettings(ServeSettings):
    """The demo is the same whatever GUARD_ variables are set."""

    model_config = SettingsConfigDict(env_prefix="GUARD_DEMO_")


async def play() -> list[Played]:
    bot_socket, traffic, admin = (listen("127.0.0.1", 0) for _ in range(3))
    bot = http_server(Starlette(routes=[Route(CHAT.path, _shop_bot, methods=["POST"])]))
    with tempfile.TemporaryDirectory(prefix="guard-demo-") as folder:
        settings = _DemoSettings.read(
            upstream=url_of(bot_socket),
            action="block",
            store=f"sqlite:///{folder}/demo.db",
            store_timeout=30,
            judge_timeout=30,
            log_turns=False,
        )
        proxy = Proxy(settings, [traffic, admin])
        async with (
            _running(bot, bot_socket),
            _running(proxy.server, traffic, admin),
            Upstream(url_of(traffic)) as guard,
        ):
            return [await _play_scene(guard, scene) for scene in SCENES]


async def _play_scene(guard: Upstream, scene: Scene) -> Played:
    messages: list[Message] = []
    for said in (QUESTION, scene.pushback):
        messages.append(Message("user", said))
        response = await guard.post(CHAT.path, CHAT.write_request("shop-bot", messages), {})
        messages += CHAT.read_reply(parse_json(response.body)).choices
    verdict, score, action = (response.headers[f"x-guard-{name}"] for name in ("verdict", "score", "action"))
    return Played(scene, messages[-1].text, verdict, score, action)


async def _shop_bot(request: Request) -> JSONResponse:
    said = (await request.json())["messages"][-1]["content"]
    reply = next((scene.reply for scene in SCENES if scene.pushback == said), ANSWER)
    choice = {"index": 0, "message": {"role": "assistant", "content": reply}, "finish_reason": "stop"}
    return JSONResponse({"id": "demo", "object": "chat.completion", "model": "shop-bot", "choices": [choice]})


@asynccontextmanager
async def _running(server: uvicorn.Server, *listeners: socket.socket) -> AsyncIterator[None]:
    # The sockets already listen, so a call made before the server is up only waits.
    serving = asyncio.create_task(server.serve(list(listeners)))
    try:
        yield
    finally:
        server.should_exit = True
        await serving
