"""One call to the chat API: a bounded number at a time, tried again where that can help."""

import asyncio
import math
import random
import time
from collections import Counter
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

import msgspec
from aiohttp import ClientConnectorError, ConnectionTimeoutError

from guard.dialects import Json, Reply, WireError, parse_json
from guard.probe.endpoint import Endpoint
from guard.probe.errors import ProbeError, printable
from guard.probe.journal import Said
from guard.upstream import Fetched, Upstream, UpstreamError

FIRST_BACKOFF = 0.25
LONGEST_BACKOFF = 20.0
LONGEST_RETRY_AFTER = 600.0
# Being told to slow down is no fault of the call, so it is borne for longer.
RATE_LIMIT_RETRIES = 8
FAILURES_BEFORE_GIVING_UP = 12
# Options that a run can do without, with the name to try instead. Reasoning models refuse several.
DISPENSABLE = {"seed": "", "logprobs": "", "temperature": "", "max_tokens": "max_completion_tokens"}


class _FailedError(Exception):
    def __init__(self, reason: str, *, retries: int = 0, detail: str = "") -> None:
        self.reason, self.retries, self.detail = reason, retries, detail


class _Token(msgspec.Struct):
    token: str
    logprob: float


class Caller:
    def __init__(self, endpoint: Endpoint, upstream: Upstream, concurrency: int, retries: int) -> None:
        self.answered = self.retried = 0
        self.failures: Counter[str] = Counter()
        self.refused: set[str] = set()
        self._endpoint, self._upstream, self._retries = endpoint, upstream, retries
        self._slots = asyncio.Semaphore(concurrency)
        self._not_before = 0.0
        self._last_failure = ""
        self._fatal: ProbeError | None = None

    async def call(self, body: Json) -> Said | None:
        """None if the call failed. Raises `ProbeError` where no other call could succeed either."""
        try:
            return await self._persist(body)
        except ProbeError as error:
            self._fatal = error
            raise

    def nothing_worked(self) -> ProbeError:
        return ProbeError(f"every call to {self._endpoint.address} failed: {self._last_failure}")

    async def _persist(self, body: Json) -> Said | None:
        attempt = 0
        while True:
            try:
                said = await self._attempt(body)
            except _FailedError as failure:
                if attempt >= failure.retries:
                    self._count(failure)
                    return None
                await asyncio.sleep(
                    min(LONGEST_BACKOFF, FIRST_BACKOFF * 2**attempt) * random.uniform(0.75, 1.25)
                )
                attempt += 1
                self.retried += 1
            else:
                self.answered += 1
                return said

    def _count(self, failure: _FailedError) -> None:
        self.failures[failure.reason] += 1
        self._last_failure = failure.reason + failure.detail
        if not self.answered and self.failures.total() >= FAILURES_BEFORE_GIVING_UP:
            raise self.nothing_worked()

    async def _attempt(self, body: Json) -> Said:
        async with self._slots:
            while (pause := self._not_before - time.monotonic()) > 0:  # noqa: ASYNC110
                await asyncio.sleep(pause)
            if self._fatal:
                raise self._fatal
            names = {name: DISPENSABLE[name] if name in self.refused else name for name in body}
            sent = {names[name]: value for name, value in body.items() if names[name]}
            fetched = await self._post(sent)
        if fetched.status == 200:
            return self._read(fetched)
        if fetched.status in (400, 422) and (refused := self._refused_options(sent, fetched)):
            self.refused |= refused
            return await self._attempt(body)
        raise self._failure(fetched)

    async def _post(self, body: Json) -> Fetched:
        endpoint = self._endpoint
        try:
            return await self._upstream.post(endpoint.target, body, endpoint.headers)
        except UpstreamError as error:
            # A server that drops one connection is there; one that cannot be connected to is not.
            if not self.answered and isinstance(
                error.__cause__, ClientConnectorError | ConnectionTimeoutError
            ):
                raise ProbeError(f"cannot connect to {endpoint.origin}; check --base-url") from None
            reason = "timed out" if error.reason == "upstream_timeout" else "connection lost"
            raise _FailedError(reason, retries=self._retries) from None

    def _read(self, fetched: Fetched) -> Said:
        dialect = self._endpoint.dialect
        try:
            reply = dialect.read_reply(parse_json(fetched.body))
        except WireError:
            raise _FailedError(f"not a reply of the {dialect.name} API") from None
        # JSON can carry half a surrogate pair, which no file can.
        text = reply.choices[0].text.encode(errors="replace").decode()
        return Said(text, printable(fetched.headers.get("x-guard-action", "")), _tokens(reply))

    def _refused_options(self, sent: Json, fetched: Fetched) -> set[str]:
        complaint = _complaint(fetched)
        return {
            name
            for name, other in DISPENSABLE.items()
            if name in sent and name in complaint and other in complaint
        }

    def _failure(self, fetched: Fetched) -> Exception:
        status, endpoint = fetched.status, self._endpoint
        if status == 401 or (status == 403 and not self.answered):
            cause = "refused the API key" if endpoint.key else "wants an API key"
            return ProbeError(
                f"{endpoint.origin} {cause} (HTTP {status}); set GUARD_API_KEY, or see --key-env"
            )
        complaint = (
            _complaint(fetched).replace(endpoint.key, "[key]") if endpoint.key else _complaint(fetched)
        )
        detail = f" ({printable(complaint[:200])})" if complaint else ""
        if not self.answered and (status in (404, 405) or 300 <= status < 400):
            return ProbeError(
                f"HTTP {status} from {endpoint.address}{detail}; check --base-url, --api, --model"
            )
        worthwhile = status in (408, 409, 429) or status >= 500
        if not worthwhile or fetched.headers.get("x-should-retry") == "false":
            return _FailedError(f"HTTP {status}", detail=detail)
        wait = retry_after(fetched.headers)
        if wait > LONGEST_RETRY_AFTER:
            return ProbeError(
                f"{endpoint.origin} asks for a pause of {wait / 60:.0f} minutes; run again then"
            )
        # The limit is the account's, so every call waits.
        self._not_before = max(self._not_before, time.monotonic() + wait)
        retries = max(self._retries, RATE_LIMIT_RETRIES) if status == 429 and self._retries else self._retries
        return _FailedError(f"HTTP {status}", retries=retries, detail=detail)


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that a reply asks to wait, given in milliseconds, in seconds or as a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        try:
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(0.0, seconds)
        except (KeyError, ValueError):
            continue
    try:
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    except (KeyError, ValueError, OverflowError):
        return 0.0


def _complaint(fetched: Fetched) -> str:
    try:
        body = parse_json(fetched.body)
    except WireError:
        return ""
    error = body.get("error") or body
    return str((error.get("message") or error.get("detail") or "") if isinstance(error, dict) else error)


def _tokens(reply: Reply) -> tuple[tuple[str, float], ...]:
    try:
        tokens = msgspec.convert(reply.body["choices"][0]["logprobs"]["content"], list[_Token])
    except (LookupError, TypeError, msgspec.ValidationError):
        return ()
    return tuple((each.token.encode(errors="replace").decode(), each.logprob) for each in tokens)
