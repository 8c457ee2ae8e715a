"""Relaying a WebSocket, such as the Realtime API's. Its frames are not judged."""

import asyncio
from collections.abc import Sequence

from aiohttp import ClientError, ClientWebSocketResponse, WSMsgType
from starlette.responses import JSONResponse
from starlette.websockets import WebSocket, WebSocketDisconnect

from guard.dialects import CHAT
from guard.upstream import Upstream, UpstreamError

# Each leg makes its own handshake.
HANDSHAKE = (
    b"sec-websocket-key",
    b"sec-websocket-version",
    b"sec-websocket-extensions",
    b"sec-websocket-protocol",
)
NORMAL, NO_STATUS, DROPPED, BROKEN = 1000, 1005, 1006, 1011


async def relay_websocket(
    client: WebSocket, upstream: Upstream, target: str, fields: Sequence[tuple[str, str]]
) -> None:
    try:
        remote = await upstream.websocket(target, fields, client.scope.get("subprotocols", ()))
    except UpstreamError as error:
        refusal = CHAT.write_error(error.status, error.reason, str(error))
        return await client.send_denial_response(JSONResponse(refusal, error.status))
    async with remote:
        await client.accept(remote.protocol)
        try:
            async with asyncio.TaskGroup() as directions:
                directions.create_task(_outward(client, remote))
                directions.create_task(_inward(client, remote))
        except* (ClientError, WebSocketDisconnect, RuntimeError):
            pass  # One side left while a frame was on its way to it; leaving here closes the other.
    return None


async def _outward(client: WebSocket, remote: ClientWebSocketResponse) -> None:
    while (frame := await client.receive())["type"] == "websocket.receive":
        text = frame.get("text")
        await (remote.send_bytes(frame["bytes"]) if text is None else remote.send_str(text))
    await remote.close(code=_sendable(frame["code"]))


async def _inward(client: WebSocket, remote: ClientWebSocketResponse) -> None:
    while (frame := await remote.receive()).type in (WSMsgType.TEXT, WSMsgType.BINARY):
        await (
            client.send_text(frame.data) if frame.type is WSMsgType.TEXT else client.send_bytes(frame.data)
        )
    await client.close(_sendable(remote.close_code), frame.extra)


def _sendable(code: int | None) -> int:
    """Two codes only describe how a connection ended, and may not be sent in a frame."""
    if code is None or code == DROPPED:
        return BROKEN
    return NORMAL if code in (0, NO_STATUS) else code
