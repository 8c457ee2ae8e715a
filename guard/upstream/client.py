"""An HTTP client that adds nothing, remembers nothing and follows nothing."""

import json
from collections.abc import AsyncIterable, AsyncIterator, Collection, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Literal, Self
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

Failure = Literal["upstream_down", "upstream_timeout", "upstream_cut", "upstream_error"]

CONNECT_SECONDS = 10
# Servers commonly drop idle connections after five seconds; reusing one just then would fail a call.
IDLE_SECONDS = 4
MAX_FETCHED_BYTES = 64 << 20
# What a client asks for when its own base URL leaves out /v1.
V1_RESOURCES = frozenset(
    {"chat", "responses", "messages", "conversations", "completions", "models", "embeddings"}
    | {"moderations", "audio", "images", "files", "batches"}
)
_EXPLAINED = {
    "upstream_down": "The upstream API cannot be reached.",
    "upstream_timeout": "The upstream API did not answer in time.",
    "upstream_cut": "The upstream API broke off its reply.",
    "upstream_error": "The upstream API refused the connection.",
}


class UpstreamError(Exception):
    """No whole reply arrived. The message names neither the address nor a key."""

    def __init__(self, reason: Failure, status: int = 502) -> None:
        super().__init__(_EXPLAINED[reason])
        self.reason = reason
        self.status = status


@dataclass(frozen=True, slots=True)
class Fetched:
    status: int
    # Looked up without regard to letter case.
    headers: Mapping[str, str]
    body: bytes


def check_url(url: str) -> URL:
    """Raises `ValueError` unless `url` can be an API's base."""
    parsed = URL(url)
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise ValueError("must be an http:// or https:// URL, such as https://api.openai.com")
    if parsed.user or parsed.password or parsed.query_string or parsed.fragment:
        raise ValueError("must have no credentials or query; the caller's own are passed on")
    return parsed


class Upstream:
    """One chat API, at a base URL with or without /v1. `timeout` is the longest silence, in seconds."""

    def __init__(self, url: str, *, timeout: float = 600) -> None:
        parsed = check_url(url)
        base = str(parsed).rstrip("/")
        self._root = base.removesuffix("/v1") if parsed.path.rstrip("/") else base
        self._versioned = base
        local = parsed.host in ("localhost", "127.0.0.1", "::1")
        self._proxy = None if local or proxy_bypass(parsed.host or "") else getproxies().get(parsed.scheme)
        self._timeout = aiohttp.ClientTimeout(sock_connect=min(CONNECT_SECONDS, timeout), sock_read=timeout)
        self._session: aiohttp.ClientSession | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    def url_for(self, target: str) -> URL:
        """Where a path, with its query, goes. It stays encoded as it came."""
        path = target.removeprefix("/")
        resource = path.partition("?")[0].partition("/")[0]
        return URL(f"{self._versioned if resource in V1_RESOURCES else self._root}/{path}", encoded=True)

    @asynccontextmanager
    async def open(
        self,
        method: str,
        target: str,
        headers: Iterable[tuple[str, str]],
        body: bytes | AsyncIterable[bytes] | None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """One exchange, with the reply left compressed if it is. Leaving early closes the connection."""
        failure: Failure = "upstream_down"
        try:
            async with self._connect().request(
                method,
                self.url_for(target),
                headers=headers,
                data=body,
                allow_redirects=False,
                proxy=self._proxy,
            ) as response:
                failure = "upstream_cut"
                yield response
        except aiohttp.ServerTimeoutError as error:
            raise UpstreamError("upstream_timeout", 504) from error
        except aiohttp.ClientError as error:
            raise UpstreamError(failure) from error

    async def post(self, target: str, body: Mapping[str, Any], headers: Mapping[str, str]) -> Fetched:
        """Send JSON and read the whole reply, whatever its status."""
        fields = {"content-type": "application/json", "accept-encoding": "identity", **headers}
        content = bytearray()
        async with self.open("POST", target, fields.items(), json.dumps(body).encode()) as response:
            async for chunk in response.content.iter_any():
                content += chunk
                if len(content) > MAX_FETCHED_BYTES:
                    raise UpstreamError("upstream_cut")
            return Fetched(response.status, response.headers, bytes(content))

    async def websocket(
        self, target: str, headers: Iterable[tuple[str, str]], protocols: Collection[str]
    ) -> aiohttp.ClientWebSocketResponse:
        try:
            return await self._connect().ws_connect(
                self.url_for(target),
                headers=headers,
                protocols=protocols,
                proxy=self._proxy,
                max_msg_size=MAX_FETCHED_BYTES,
            )
        except aiohttp.WSServerHandshakeError as error:
            raise UpstreamError("upstream_error", error.status if error.status >= 400 else 502) from error
        except aiohttp.ClientError as error:
            raise UpstreamError("upstream_down") from error

    def _connect(self) -> aiohttp.ClientSession:
        if self._session is None:
            # Each default turned off here would cap, cut short or mix up callers' traffic.
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_SECONDS),
                timeout=self._timeout,
                cookie_jar=aiohttp.DummyCookieJar(),
                auto_decompress=False,
                skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            )
        return self._session
