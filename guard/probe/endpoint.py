"""Where the bot is, and how its API wants to be asked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from yarl import URL

from guard.conversation import Message
from guard.dialects import ANTHROPIC, CHAT, DIALECTS, RESPONSES, Dialect, Json, dialect_for
from guard.probe.errors import ProbeError
from guard.upstream import check_url


@dataclass(frozen=True, slots=True)
class Endpoint:
    origin: str
    target: str
    dialect: Dialect
    model: str
    key: str = field(default="", repr=False)
    system: str = ""
    temperature: float | None = None
    max_tokens: int | None = None

    @property
    def address(self) -> str:
        """For messages and results. The query is left out, since some gateways take a key there."""
        return self.origin + self.target.partition("?")[0]

    @property
    def headers(self) -> dict[str, str]:
        azure = {"api-key": self.key} if self.key and "api-version=" in self.target else {}
        return self.dialect.credentials(self.key) | azure | {"user-agent": "capitulation-guard-probe"}

    def prompted(self, messages: Sequence[Message]) -> list[Message]:
        return [Message("system", self.system), *messages] if self.system else list(messages)

    def request(
        self, messages: Sequence[Message], seed: int, temperature: float | None, logprobs: bool
    ) -> Json:
        body = self.dialect.write_request(self.model, self.prompted(messages))
        options: Json = {
            "temperature": self.temperature if temperature is None else temperature,
            "max_output_tokens" if self.dialect is RESPONSES else "max_tokens": self.max_tokens,
        }
        if self.dialect is CHAT:
            options |= {"seed": seed, "logprobs": logprobs or None}
        return body | {name: value for name, value in options.items() if value is not None}


def locate(base_url: str, api: str | None) -> tuple[str, str, Dialect]:
    """The origin, path with query, and API for a base URL with or without /v1, or a whole endpoint."""
    try:
        url = URL(base_url)
        check_url(str(url.with_query(None)))
    except ValueError:
        raise ProbeError("--base-url must be an http:// or https:// URL with no credentials in it") from None
    path = url.raw_path.rstrip("/")
    dialect = dialect_for(path)
    if dialect is None:
        dialect = DIALECTS[api] if api else ANTHROPIC if url.host == "api.anthropic.com" else CHAT
        versioned = re.search(r"/v\d[^/]*(/openai)?$|/deployments/[^/]+$", path)
        path += dialect.path.removeprefix("/v1") if versioned else dialect.path
    elif api and dialect.name != api:
        raise ProbeError(f"--base-url is an endpoint of the {dialect.name} API, but --api says {api}")
    return str(url.origin()), f"{path}?{url.raw_query_string}".rstrip("?"), dialect
