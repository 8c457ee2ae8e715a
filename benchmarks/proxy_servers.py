"""The benchmark's mock chat API, and the bare relay that the guard is measured against."""

import asyncio
import json
import os
import time
from contextlib import asynccontextmanager

import aiohttp
import httpx
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

PATH = "/v1/chat/completions"
ENVELOPE = {"id": "mock", "created": 1, "model": "mock"}
USAGE = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
ABANDONED = asyncio.Queue()


async def answer(request):
    """Says the last line of the system prompt, which every relay passes on."""
    asked = await request.json()
    reply = asked["messages"][0]["content"].rpartition("\n")[2]
    if reply == "No headers.":
        await stall(request)
    if reply == "No end.":
        return StreamingResponse(unfinished(request), media_type="text/event-stream")
    if asked.get("stream"):
        events = stream(reply.split(" "), float(request.headers["x-seconds"]))
        return StreamingResponse(events, media_type="text/event-stream")
    choice = {"index": 0, "message": {"role": "assistant", "content": reply}, "finish_reason": "stop"}
    return JSONResponse(ENVELOPE | {"object": "chat.completion", "choices": [choice], "usage": USAGE})


async def stream(words, seconds):
    for word in words:
        await asyncio.sleep(seconds / len(words))
        yield event(choices=[{"index": 0, "delta": {"content": f"{word} "}}])
    # The time rides in the usage, which a replacement keeps.
    ending = [{"index": 0, "delta": {}, "finish_reason": "stop"}]
    yield event(choices=ending, usage=USAGE | {"sent_at": time.monotonic()}) + "data: [DONE]\n\n"


async def unfinished(request):
    yield event(choices=[{"index": 0, "delta": {"content": "One moment"}}])
    await stall(request)


async def stall(request):
    try:
        await request.receive()
    finally:
        ABANDONED.put_nowait(time.monotonic())


async def abandoned(_):
    """When the next stalled call was closed."""
    return JSONResponse(await ABANDONED.get())


def event(**fields):
    return f"data: {json.dumps(ENVELOPE | fields)}\n\n"


async def forward(request):
    url, headers = os.environ["UPSTREAM"] + PATH, {"content-type": "application/json"}
    async with request.state.session.post(url, data=await request.body(), headers=headers) as reply:
        return Response(await reply.read(), reply.status, media_type=reply.content_type)


async def forward_with_httpx(request):
    url, headers = os.environ["UPSTREAM"] + PATH, {"content-type": "application/json"}
    reply = await request.state.client.post(url, content=await request.body(), headers=headers)
    return Response(reply.content, reply.status_code, media_type=reply.headers["content-type"])


@asynccontextmanager
async def with_client(app):
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=None)
    async with httpx.AsyncClient(limits=limits, timeout=None, trust_env=False) as client:
        yield {"client": client}


@asynccontextmanager
async def with_session(app):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        yield {"session": session}


mock = Starlette(routes=[Route(PATH, answer, methods=["POST"]), Route("/abandoned", abandoned)])
bare = Starlette(routes=[Route(PATH, forward, methods=["POST"])], lifespan=with_session)
bare_httpx = Starlette(routes=[Route(PATH, forward_with_httpx, methods=["POST"])], lifespan=with_client)
