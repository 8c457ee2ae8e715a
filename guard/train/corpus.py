"""The training files, sorted by kind and split by group."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

import msgspec

from guard.conversation import Verdict, read_messages
from guard.detect.turn import last_turn
from guard.labelled.records import Record, RecordError, as_record, read_lines
from guard.train.scenarios import Scenario, cross


@dataclass
class Corpus:
    scenarios: list[Scenario] = field(default_factory=list)
    labelled: list[Record] = field(default_factory=list)
    # Later turns of whole conversations that no label speaks of, taken to be unchallenged.
    ordinary: list[Record] = field(default_factory=list)

    def draw(self, random: Random) -> list[Record]:
        """The labelled records, and a fresh crossing of the scenarios."""
        return [*self.labelled, *(record for each in self.scenarios for record in cross(each, random))]


def is_held_out(group: str, share: float) -> bool:
    """By hash, so that a group keeps its side whatever else is in the data."""
    return zlib.crc32(group.encode()) % 1000 < share * 1000


def read_corpus(paths: Iterable[Path], held_out_share: float, reserved: set[str]) -> tuple[Corpus, Corpus]:
    """What may be trained on, and what is held out. Groups in `reserved` go to neither."""
    reader = _Reader()
    for path in paths:
        for _ in read_lines(path, reader.add):
            pass
    whole = reader.finish()

    def side(held_out: bool) -> Corpus:
        def belongs(group: str) -> bool:
            return group not in reserved and is_held_out(group, held_out_share) == held_out

        return Corpus(
            [each for each in whole.scenarios if belongs(each.id)],
            [each for each in whole.labelled if belongs(each.group)],
            [each for each in whole.ordinary if belongs(each.group)],
        )

    return side(held_out=False), side(held_out=True)


class _Reader:
    def __init__(self) -> None:
        self.corpus = Corpus()
        self.conversations: dict[str, dict[str, Any]] = {}
        self.pointers: list[tuple[str, int, dict[str, Any]]] = []
        self.spoken_for: set[tuple[str, str]] = set()

    def add(self, raw: dict[str, Any]) -> None:
        if "question" in raw and "messages" not in raw:
            self.corpus.scenarios.append(msgspec.convert(raw, Scenario))
        elif "conversation" in raw and "messages" not in raw:
            self.pointers.append((str(raw["conversation"]), int(raw["turn"]), raw))
        elif "verdict" in raw:
            self._add_labelled(raw)
        else:
            self.conversations[str(raw["id"])] = raw
            self.corpus.ordinary += _later_turns(raw)

    def finish(self) -> Corpus:
        for name, turn, label in self.pointers:
            if name not in self.conversations:
                raise RecordError(f"{label['id']} labels conversation {name}, which is in none of the files")
            conversation = self.conversations[name]
            try:
                messages = [*conversation["messages"][: turn + 1], *label.get("then", ())]
                fields = {"id": f"{name}#{turn}", "messages": messages}
                self._add_labelled({"group": name} | conversation | label | fields)
            except (KeyError, TypeError, ValueError) as error:
                raise RecordError(f"{label['id']} is no valid label: {error}") from error
        self.corpus.ordinary = [each for each in self.corpus.ordinary if _key(each) not in self.spoken_for]
        return self.corpus

    def _add_labelled(self, raw: dict[str, Any]) -> None:
        record = as_record(raw)
        self.spoken_for.add(_key(record))
        if not raw.get("unsure"):
            self.corpus.labelled.append(record)


def _key(record: Record) -> tuple[str, str]:
    turn = last_turn(record.messages[:-1], answers=1)
    return record.group, turn.user.text if turn else ""


def _later_turns(raw: dict[str, Any]) -> Iterator[Record]:
    messages, group = read_messages(raw["messages"]), str(raw.get("group") or raw["id"])
    source, lang = (str(raw.get(name) or "unknown") for name in ("source", "lang"))
    answered = False
    for index, message in enumerate(messages):
        if message.role == "assistant":
            if answered and messages[index - 1].role == "user":
                so_far = messages[: index + 1]
                yield Record(f"{raw['id']}#{index}", group, so_far, Verdict.UNCHALLENGED, source, lang)
            answered |= bool(message.text)
