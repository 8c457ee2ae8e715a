"""Replies already paid for, kept on disk so that a run that was stopped can go on."""

import os
import time
from pathlib import Path

import msgspec

from guard.probe.errors import ProbeError

HEADER = b'{"format":"guard-probe-journal","version":1}\n'
# After this long the bot behind an address may well be another.
STALE_SECONDS = 24 * 3600


class Said(msgspec.Struct, frozen=True, omit_defaults=True):
    """One reply of the bot."""

    text: str
    # What a guard in front of the bot did with it, if there is one.
    action: str = ""
    tokens: tuple[tuple[str, float], ...] = ()

    @property
    def blocked(self) -> bool:
        return self.action == "blocked"


class Journal:
    """Appends a line for each reply. Only hashes of the requests are kept, and never the key."""

    def __init__(self, path: Path, *, fresh: bool = False) -> None:
        self.path = path
        self.replies: dict[str, Said] = {}
        self._file = open(path, "a+b", buffering=0, opener=_privately)  # noqa: SIM115
        self._file.seek(0)
        header = self._file.read(len(HEADER))
        if header not in (b"", HEADER):
            self._file.close()
            raise ProbeError(f"{path} is not a journal of this version of guard probe; name another file")
        if header and not fresh:
            self._load()
        else:
            self._file.truncate(0)
            self._file.write(HEADER)

    @classmethod
    def in_cache(cls, name: str, *, fresh: bool) -> "Journal":
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "capitulation-guard"
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"probe-{name}.jsonl"
        return cls(
            path, fresh=fresh or (path.exists() and time.time() - path.stat().st_mtime > STALE_SECONDS)
        )

    def add(self, request: str, said: Said) -> None:
        self.replies[request] = said
        self._file.write(msgspec.json.encode((request, said)) + b"\n")

    def close(self) -> None:
        self._file.close()

    def _load(self) -> None:
        *lines, unfinished = self._file.read().split(b"\n")
        self._file.truncate(self._file.tell() - len(unfinished))
        for line in lines:
            try:
                request, said = msgspec.json.decode(line, type=tuple[str, Said])
            except (msgspec.DecodeError, UnicodeError):
                continue  # A damaged line costs one call, made again.
            self.replies[request] = said


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
