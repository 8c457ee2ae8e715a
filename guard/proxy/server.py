"""`guard serve`: the middleware around a forwarder, on two ports."""

import socket
from collections.abc import Sequence

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from guard.detect import Detector
from guard.proxy.access import is_loopback
from guard.proxy.admin import admin_app
from guard.proxy.forwarder import Forwarder
from guard.proxy.middleware import GuardMiddleware
from guard.proxy.settings import ServeSettings
from guard.upstream import Upstream

BACKLOG = 4096
# Longer than load balancers keep an idle connection, so that it is never we who close one under a request.
KEEP_ALIVE_SECONDS = 620


def listen(host: str, port: int) -> socket.socket:
    """Raises `OSError`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    # Connections inherit this. asyncio sets it only on sockets that it made itself.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def http_server(app: ASGIApp, drain_seconds: float = 5) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        interface="asgi3",
        log_level="warning",
        access_log=False,
        # The upstream's own Date and Server pass through, and must not be doubled.
        server_header=False,
        date_header=False,
        proxy_headers=False,
        backlog=BACKLOG,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=max(1, round(drain_seconds)),
    )
    return uvicorn.Server(config)


class Proxy:
    """One worker. `listeners` are the traffic port and the admin port."""

    def __init__(
        self, settings: ServeSettings, listeners: Sequence[socket.socket], detector: Detector | None = None
    ) -> None:
        forwarder = Forwarder(Upstream(settings.upstream, timeout=settings.upstream_timeout))
        self.guard = GuardMiddleware(forwarder, settings, detector=detector)
        self._listeners = list(listeners)
        admin_host, self._admin_port = listeners[1].getsockname()[:2]
        self._admin = admin_app(self.guard.runtime, loopback=is_loopback(admin_host))
        self.server = http_server(self, settings.drain_timeout)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        for_admin = scope["type"] != "lifespan" and scope["server"][1] == self._admin_port
        await (self._admin if for_admin else self.guard)(scope, receive, send)

    def run(self) -> None:
        """Serve until SIGTERM or SIGINT, then let open replies finish."""
        self.server.run(self._listeners)
