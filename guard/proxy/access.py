"""Who may use the admin routes that show or change customers' data."""

import base64
import hmac
from contextlib import suppress
from ipaddress import ip_address

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from guard.proxy.settings import Settings

SAFE_HEADERS = {
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
    "content-security-policy": "default-src 'none'; frame-ancestors 'none'",
}


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


class Private:
    """ASGI middleware. `loopback` says that the port is bound to loopback, where a token is optional."""

    def __init__(self, app: ASGIApp, settings: Settings, *, loopback: bool) -> None:
        self._app = app
        self._token = settings.admin_token.get_secret_value().encode() if settings.admin_token else b""
        self._hosts = settings.admin_allowed_hosts
        self._loopback = loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in SAFE_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        app = self._refusal(scope.get("method", ""), Headers(scope=scope)) or self._app
        await app(scope, receive, send_safely)

    def _refusal(self, method: str, headers: Headers) -> Response | None:
        if not self._is_ours(headers.get("host", "")):
            return problem(403, "this Host is not allowed; list it in GUARD_ADMIN_ALLOWED_HOSTS")
        if _is_cross_site(method, headers):
            return problem(403, "cross-site requests are refused")
        if not self._token:
            return (
                None
                if self._loopback
                else problem(403, "off loopback, this route needs GUARD_ADMIN_TOKEN set")
            )
        if hmac.compare_digest(_given_token(headers), self._token):
            return None
        response = problem(401, "send the admin token as a bearer token, or as the password")
        response.headers["www-authenticate"] = 'Basic realm="Capitulation Guard"'
        return response

    def _is_ours(self, host: str) -> bool:
        """A page can point its own name at this port, so a name must be known; an address need not."""
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0].lower()
        if is_loopback(name) or name in self._hosts or host.lower() in self._hosts:
            return True
        with suppress(ValueError):
            return bool(ip_address(name)) and not self._loopback
        return False


def problem(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status)


def _is_cross_site(method: str, headers: Headers) -> bool:
    site, origin = headers.get("sec-fetch-site"), headers.get("origin")
    if site not in (None, "same-origin", "none"):
        # A link from an alert or a dashboard may open a page: the linking site reads and changes nothing.
        opened = (headers.get("sec-fetch-mode"), headers.get("sec-fetch-dest")) == ("navigate", "document")
        return not (method == "GET" and opened)
    # Under a strict referrer policy, a browser names the origin of a page's own form as "null".
    if origin is None or (origin == "null" and site == "same-origin"):
        return False
    return origin.partition("://")[2].lower() != headers.get("host", "").lower()


def _given_token(headers: Headers) -> bytes:
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
