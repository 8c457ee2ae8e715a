"""From a store's URL to the store."""

import math
from pathlib import Path

from guard.history.sqlite import SqliteStore
from guard.history.store import Store, StoreError

SQLITE = "sqlite:///"
REDIS = ("redis://", "rediss://", "unix://")


def open_store(url: str, *, retention: float = math.inf, capacity: int = 0, create: bool = True) -> Store:
    """A store, to be entered with `async with`. `retention` is in seconds; a `capacity` of 0 is no limit."""
    if url.startswith(SQLITE) and url.removeprefix(SQLITE) not in ("", ":memory:"):
        return SqliteStore(Path(url.removeprefix(SQLITE)), retention, capacity, create=create)
    if url.startswith(REDIS):
        try:
            from guard.history.redis import RedisStore
        except ImportError:
            raise StoreError(
                "a Redis store needs the extra: pip install 'capitulation-guard[redis]'"
            ) from None
        return RedisStore(url, retention, capacity, create=create)
    raise StoreError("a store is sqlite:///FILE (four slashes for an absolute path) or redis://HOST:PORT/DB")
