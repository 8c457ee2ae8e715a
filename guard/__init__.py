"""Capitulation Guard: catches a chatbot giving up its answer because the user pushed."""

from typing import TYPE_CHECKING

from guard.conversation import Judgement, Verdict
from guard.detect import Detector

if TYPE_CHECKING:
    from guard.proxy import GuardMiddleware

__all__ = ["Detector", "GuardMiddleware", "Judgement", "Verdict"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that `import guard` loads no web stack.
    if name == "GuardMiddleware":
        from guard.proxy import GuardMiddleware

        return GuardMiddleware
    raise AttributeError(f"module 'guard' has no attribute {name!r}")
