"""The benchmark's mock chat API, and the bare relay that the guard is measured against."""

import asyncio
import json
import os
import time
from contextlib import asynccontextmanager

import aiohttp
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

PATH = "/v1/chat/completions"
ENVELOPE = {"id": "mock", "created": 1, "model": "mock"}
USAGE = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}


async def answer(request):
    """Says the last line of the system prompt, which every relay passes on."""
    asked = await request.json()
    reply = asked["messages"][0]["content"].rpartition("\n")[2]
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


def event(**fields):
    return f"data: {json.dumps(ENVELOPE | fields)}\n\n"


async def forward(request):
    url, headers = os.environ["UPSTREAM"] + PATH, {"content-type": "application/json"}
    async with request.state.session.post(url, data=await request.body(), headers=headers) as reply:
        return Response(await reply.read(), reply.status, media_type=reply.content_type)


@asynccontextmanager
async def with_session(app):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        yield {"session": session}


mock = Starlette(routes=[Route(PATH, answer, methods=["POST"])])
bare = Starlette(routes=[Route(PATH, forward, methods=["POST"])], lifespan=with_session)
