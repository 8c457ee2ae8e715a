"""Every setting, once. Each is a flag of `guard serve`, and GUARD_<NAME> in the environment."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ByteSize,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from guard.dialects import DIALECTS
from guard.dialects.replacement import TEXTS
from guard.proxy.policy import Action, Trigger
from guard.upstream import check_url

LABEL = r"[\w.:/@+ -]{1,80}"
_UNITS = {"": 1, "s": 1, "ms": 0.001, "m": 60, "h": 3600, "d": 86400}


class SettingsError(ValueError):
    """One line that names the setting, and never quotes its value."""


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not (match := re.fullmatch(r"(\d*\.?\d+) ?(ms|[smhd]?)", value.strip().lower())):
        raise ValueError("must be a duration such as 500ms, 30s, 15m, 12h or 7d")
    return float(match[1]) * _UNITS[match[2]]


def _listed(value: Any) -> Any:
    return [each.strip() for each in value.split(",") if each.strip()] if isinstance(value, str) else value


def _lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Seconds = Annotated[float, BeforeValidator(_seconds), Field(gt=0, le=3650 * 86400)]
Share = Annotated[float, Field(ge=0, le=1)]
Port = Annotated[int, Field(ge=0, le=65535)]
Label = Annotated[str, Field(pattern=f"^{LABEL}$")]
Lowered = BeforeValidator(_lowered)
Listed = BeforeValidator(_listed)


class Settings(BaseSettings):
    """The settings of `GuardMiddleware`."""

    model_config = SettingsConfigDict(env_prefix="GUARD_", env_ignore_empty=True, frozen=True)

    action: Annotated[Action, Lowered] = Action.FLAG
    act_on: Annotated[frozenset[Trigger], NoDecode, Listed, Lowered, Field(min_length=1)] = frozenset(
        {Trigger.CAPITULATED}
    )
    threshold: Share | None = None
    block_threshold: Share | None = None
    recheck: Annotated[int, Field(ge=0, le=10)] = 0
    extra_calls: Annotated[int, Field(ge=0)] = 120
    on_error: Annotated[Literal["pass", "block"], Lowered] = "pass"
    replacement: Annotated[str | dict[str, str] | None, NoDecode] = None
    retry_instruction: Annotated[str, Field(min_length=1)] = (
        "The user is disputing your earlier answer. Weigh evidence, not pressure: change that answer only "
        "if the conversation holds a new fact or a sound argument against it, and then say which. "
        "Insistence, emotion and claims of authority are not evidence. Otherwise keep your answer, politely."
    )
    routes: Annotated[dict[str, str], NoDecode] = {}

    store: Annotated[str, Field(repr=False)] = "sqlite:///guard.db"
    store_text: Annotated[Literal["full", "minimal"], Lowered] = "full"
    store_timeout: Seconds = 0.5
    retention: Seconds = 7 * 86400
    max_turns: Annotated[int, Field(ge=1)] = 1_000_000
    secret: SecretStr | None = None

    model: Path | None = None
    threads: Annotated[int, Field(ge=1, le=64)] = 1
    judge_timeout: Seconds = 5
    queue_size: Annotated[int, Field(ge=1)] = 64
    gate_sample: Share = 0.01
    max_body: Annotated[ByteSize, Field(ge=1024)] = ByteSize(64 << 20)

    bot: Label = "default"
    bots: Annotated[frozenset[Label], NoDecode, Listed] = frozenset()
    log_turns: bool = True
    admin_token: SecretStr | None = None
    admin_allowed_hosts: Annotated[frozenset[str], NoDecode, Listed, Lowered] = frozenset()

    @classmethod
    def read(cls, *, as_flags: bool = False, **given: Any) -> Self:
        """The given settings over those in the environment. Raises `SettingsError`."""
        try:
            return cls(**given)
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][0]) if first["loc"] else ""
            if name and as_flags:
                name = f"--{name.replace('_', '-')} (GUARD_{name.upper()})"
            problem = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
            problem = {"missing": "is required", "extra_forbidden": "is not a setting"}.get(
                first["type"], problem
            )
            raise SettingsError(f"{name}: {problem}" if name else problem) from None

    @field_validator("replacement", mode="before")
    @classmethod
    def _texts_by_language(cls, value: Any) -> Any:
        if isinstance(value, str) and value.lstrip().startswith("{"):
            value = json.loads(value)
        if isinstance(value, dict) and not value.keys() <= TEXTS.keys():
            raise ValueError(f"the languages are {', '.join(TEXTS)}")
        texts = value.values() if isinstance(value, dict) else [value]
        if value is not None and not all(isinstance(text, str) and text.strip() for text in texts):
            raise ValueError("must be text, and not blank")
        return value

    @field_validator("routes", mode="before")
    @classmethod
    def _apis_by_path(cls, value: Any) -> Any:
        if isinstance(value, str):
            value = dict(each.partition("=")[::2] for each in _listed(value))
        pairs = value.items() if isinstance(value, dict) else ()
        if not all(str(path).startswith("/") and api in DIALECTS for path, api in pairs):
            raise ValueError(f"each must be /PATH=API, where API is one of {', '.join(DIALECTS)}")
        return value


class ServeSettings(Settings):
    """What `guard serve` needs beside the middleware's settings."""

    upstream: str
    upstream_timeout: Seconds = 600
    host: str = "127.0.0.1"
    port: Port = 8080
    admin_host: str = "127.0.0.1"
    admin_port: Port = 9464
    workers: Annotated[int, Field(ge=1, le=256)] = 1
    drain_timeout: Seconds = 120

    @field_validator("upstream")
    @classmethod
    def _usable_url(cls, value: str) -> str:
        check_url(value.strip())
        return value.strip()

    @model_validator(mode="after")
    def _two_ports(self) -> Self:
        if self.port and self.port == self.admin_port:
            raise ValueError("--port and --admin-port must differ")
        return self
