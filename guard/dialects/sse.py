"""Server-sent events, framed as bytes: a read may split a character, and U+2028 ends no line."""

import json
from collections.abc import Mapping
from typing import Any

BOM = b"\xef\xbb\xbf"


class EventParser:
    """Takes a stream in pieces cut anywhere, and gives each event's data once the event is whole."""

    def __init__(self) -> None:
        # How many of the latest bytes belong to an event that is still open.
        self.unfinished = 0
        self._line = bytearray()
        self._data: list[bytes] = []
        self._open = False
        self._first_line = True
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        events = []
        # On bytes, unlike on text, splitlines knows only CR, LF and CRLF.
        for piece in chunk.splitlines(keepends=True):
            self.unfinished += len(piece)
            rest_of_crlf = self._after_cr and piece == b"\n"
            self._after_cr = piece.endswith(b"\r")
            if not piece.endswith((b"\n", b"\r")):
                self._line += piece
                continue
            if not rest_of_crlf and (data := self._end_line(piece.rstrip(b"\r\n"))):
                events.append(data)
            if not self._open:
                self.unfinished = 0
        return events

    def _end_line(self, line: bytes) -> bytes | None:
        if self._line:
            line = bytes(self._line) + line
            self._line.clear()
        if self._first_line:
            line, self._first_line = line.removeprefix(BOM), False
        if not line:
            data, self._data, self._open = self._data, [], False
            return b"\n".join(data)
        name, _, value = line.partition(b":")
        if name == b"data":
            self._data.append(value.removeprefix(b" "))
        # A comment between events is a keep-alive, and opens nothing.
        self._open = self._open or bool(name)
        return None


def data_event(data: Mapping[str, Any]) -> bytes:
    return f"data: {json.dumps(data)}\n\n".encode()


def named_event(data: Mapping[str, Any]) -> bytes:
    return f"event: {data['type']}\n".encode() + data_event(data)
