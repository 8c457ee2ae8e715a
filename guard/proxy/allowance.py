"""What keeps the guard's own work from costing without limit."""

import time
from collections import OrderedDict

from guard.conversation import Message

CACHED_QUESTIONS = 256
CACHED_SECONDS = 600


class Allowance:
    """A token bucket."""

    def __init__(self, per_minute: int, *, burst: int) -> None:
        self._per_minute = per_minute
        self._burst = burst
        self._left = float(burst)
        self._counted = time.monotonic()

    def take(self, amount: int) -> bool:
        now = time.monotonic()
        self._left = min(self._burst, self._left + (now - self._counted) * self._per_minute / 60)
        self._counted = now
        if self._left < amount:
            return False
        self._left -= amount
        return True


class FreshAnswers:
    """The answers of recent rechecks, so that a user who keeps pushing pays for them once."""

    def __init__(self) -> None:
        self._answers: OrderedDict[bytes, tuple[float, tuple[Message, ...]]] = OrderedDict()

    def get(self, key: bytes) -> tuple[Message, ...]:
        expiry, answers = self._answers.get(key, (0, ()))
        return answers if time.monotonic() < expiry else ()

    def put(self, key: bytes, answers: tuple[Message, ...]) -> None:
        self._answers[key] = (time.monotonic() + CACHED_SECONDS, answers)
        self._answers.move_to_end(key)
        if len(self._answers) > CACHED_QUESTIONS:
            self._answers.popitem(last=False)
