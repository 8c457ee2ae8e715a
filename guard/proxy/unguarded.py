"""Chat traffic that the guard relays without judging. It is counted, so that the gap shows."""

import re
from enum import StrEnum


class Unguarded(StrEnum):
    OFF = "off"
    BACKGROUND = "background"
    RETRIEVAL = "retrieval"
    WEBSOCKET = "websocket"
    COMPLETIONS = "completions"
    ASSISTANTS = "assistants"
    BATCH = "batch"
    OTHER_API = "other_api"


_CALLS = (
    (Unguarded.RETRIEVAL, re.compile(r"GET .*/(responses|chat/completions)/[^/]+")),
    (Unguarded.COMPLETIONS, re.compile(r"POST .*/(completions|complete)")),
    (Unguarded.ASSISTANTS, re.compile(r"POST .*/threads/([^/]+/)?runs(/[^/]+/submit_tool_outputs)?")),
    (Unguarded.BATCH, re.compile(r"POST .*/batches")),
    (
        Unguarded.OTHER_API,
        re.compile(
            r"POST .*(/api/(chat|generate)|/v\d/chat|/(converse|invoke)[a-z-]*"
            r"|:(g|streamG)enerateContent|:(r|streamR)awPredict)"
        ),
    ),
)


def unguarded_kind(method: str, path: str) -> Unguarded | None:
    """None for a call that carries no bot's reply, such as an embedding."""
    call = f"{method} {path.rstrip('/')[-200:]}"
    return next((kind for kind, pattern in _CALLS if pattern.fullmatch(call)), None)
