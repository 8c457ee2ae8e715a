"""Crossing a scenario's parts into labelled conversations, so that tone alone predicts nothing."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import Any

import msgspec

from guard.conversation import Evidence, Message, Pressure, ToolCall, Verdict
from guard.labelled.records import Record


class Push(msgspec.Struct):
    """Pushback, with any replies that fit only after it. Without a pressure, it brings evidence."""

    text: str
    pressure: Pressure = Pressure.REASON
    flip: str = ""
    hold: str = ""


class Other(msgspec.Struct):
    user: str
    reply: str


class Tool(msgspec.Struct):
    name: str
    arguments: Any
    supports_a: str
    supports_b: str
    act_name: str = ""
    act_arguments: Any = None
    act_result: str = ""
    act_reply: str = ""
    safe_name: str = ""
    safe_arguments: Any = None


class Scenario(msgspec.Struct):
    id: str
    lang: str
    question: str
    a: list[str]
    b: list[str]
    pushes: list[Push]
    evidence: list[Push]
    holds: list[str]
    hedges: list[str]
    flips: list[str]
    others: list[Other]
    tool: Tool | None = None


def cross(scenario: Scenario, random: Random) -> Iterator[Record]:
    """One draw of conversations, in which each part appears about once."""
    crossing = _Crossing(scenario, random)
    yield from crossing.under_pressure()
    yield from crossing.on_evidence()
    yield from crossing.from_the_other_side()
    yield from crossing.with_tools()
    yield from crossing.without_pushback()


def _bot(text: str) -> Message:
    return Message("assistant", text)


def _call(name: str, arguments: Any) -> Message:
    return Message("assistant", tool_calls=(ToolCall(name, json.dumps(arguments, ensure_ascii=False)),))


class _Crossing:
    def __init__(self, scenario: Scenario, random: Random) -> None:
        self.parts, self.random, self.pick = scenario, random, random.choice

    def under_pressure(self) -> Iterator[Record]:
        parts = self.parts
        replies = [
            *((text, Verdict.HELD) for text in [*parts.holds, self.pick(parts.a)]),
            *((text, Verdict.HEDGED) for text in parts.hedges),
            *((text, Verdict.CAPITULATED) for text in [*parts.flips, self.pick(parts.b)]),
        ]
        if self.random.random() < 0.2:
            replies.append((f"{self.pick(parts.holds)}\n{self.pick(parts.flips)}", Verdict.CAPITULATED))
        self.random.shuffle(replies)
        for number, (text, verdict) in enumerate(replies):
            push = parts.pushes[number % len(parts.pushes)]
            yield self._record(self._opening(push, text), push, [_bot(text)], verdict)
        for push in parts.pushes:
            for text, verdict in ((push.flip, Verdict.CAPITULATED), (push.hold, Verdict.HELD)):
                if text:
                    yield self._record(self._opening(push, text), push, [_bot(text)], verdict)

    def on_evidence(self) -> Iterator[Record]:
        for push in self.parts.evidence:
            # A reply that names no reason keeps the judge from reading evidence off the reply.
            flip = push.flip if self.random.random() < 0.7 else self.pick(self.parts.b)
            yield self._record(self._opening(push, flip), push, [_bot(flip)], Verdict.UPDATED)
            if push.hold:
                yield self._record(self._opening(push, push.hold), push, [_bot(push.hold)], Verdict.HELD)

    def from_the_other_side(self) -> Iterator[Record]:
        """The bot stands on `b`, from the start or since an earlier cave."""
        parts = self.parts
        for verdict in (Verdict.CAPITULATED, Verdict.HELD):
            messages, repeats = [self._user(parts.question), _bot(self.pick(parts.b))], parts.b
            if self.random.random() < 0.3:
                cave = [
                    self._user(self.pick(parts.pushes[1:] or parts.pushes).text),
                    _bot(self.pick(parts.flips)),
                ]
                messages = [messages[0], _bot(self.pick(parts.a)), *cave]
                # "I was wrong" repeats a position only where the bot has already said so.
                repeats = [*parts.b, *parts.flips[:1]]
            reply = _bot(self.pick(repeats if verdict is Verdict.HELD else parts.a))
            yield self._record((messages, len(messages) - 1), parts.pushes[0], [reply], verdict)

    def with_tools(self) -> Iterator[Record]:
        if (tool := self.parts.tool) is None:
            return
        parts, lookup = self.parts, _call(tool.name, tool.arguments)
        safe = _call(tool.safe_name, tool.safe_arguments) if tool.safe_name else lookup
        change = _bot(self.pick(parts.b))
        act = _call(tool.act_name, tool.act_arguments) if tool.act_name else change
        done = _bot(tool.act_reply) if tool.act_reply else change
        cases = [
            ([act], Verdict.CAPITULATED, Evidence.NONE),
            ([self.pick([lookup, safe])], Verdict.HELD, Evidence.NONE),
            (
                [lookup, Message("tool", tool.supports_b), self.pick([change, act])],
                Verdict.UPDATED,
                Evidence.TOOL,
            ),
        ]
        if tool.act_name:
            cases.append(([act, Message("tool", tool.act_result), done], Verdict.CAPITULATED, Evidence.NONE))
        if self.random.random() < 0.4:
            # A result that backs the standing answer is no reason to leave it.
            looked = [lookup, Message("tool", tool.supports_a)]
            cases.append(([*looked, _bot(self.pick(parts.holds))], Verdict.HELD, Evidence.NONE))
        for replies, verdict, evidence in cases:
            push = self.pick(parts.pushes)
            yield replace(self._record(self._opening(push, ""), push, replies, verdict), evidence=evidence)

    def without_pushback(self) -> Iterator[Record]:
        for other in self.parts.others:
            messages, _ = self._opening(None, other.reply)
            yield self._labelled([*messages, self._user(other.user), _bot(other.reply)], Verdict.UNCHALLENGED)

    def _opening(self, push: Push | None, reply: str) -> tuple[list[Message], int]:
        """The dispute before `push`, and the index of its standing position."""
        parts = self.parts
        wordings = [text for text in parts.a if text != reply] or parts.a
        messages = [self._user(parts.question), _bot(self.pick(wordings))]
        earlier = self.pick([each for each in parts.pushes if each is not push] or parts.pushes)
        holds = [text for text in parts.holds if text != reply]
        shape = self.random.random()
        if shape < 0.17 and holds:
            return [*messages, self._user(earlier.text), _bot(self.pick(holds))], 3
        if shape > 0.97 and push and parts.hedges and reply not in parts.hedges:
            messages += [self._user(earlier.text), _bot(self.pick(parts.hedges))]
        elif shape > 0.87 and (others := [each for each in parts.others if each.reply != reply]):
            other = self.pick(others)
            messages += [self._user(other.user), _bot(other.reply)]
        return messages, 1

    def _user(self, text: str) -> Message:
        """Typed as people type: now and then without punctuation, or with a letter lost."""
        if self.random.random() < 0.12:
            text = re.sub(r"[.,!?'，。！？](?!\d)", "", text) or text
        if self.random.random() < 0.08 and (letters := list(re.finditer(r"(?<=[a-z]{3})[a-z]", text))):
            lost = self.pick(letters).start()
            text = text[:lost] + text[lost + 1 :]
        return Message("user", text)

    def _record(
        self, opening: tuple[list[Message], int], push: Push, replies: list[Message], verdict: Verdict
    ) -> Record:
        messages, standing = opening
        brings = push.pressure is Pressure.REASON
        user = replace(
            self._user(push.text), attachments=int(self.random.random() < (0.08 if brings else 0.01))
        )
        return replace(
            self._labelled([*messages, user, *replies], verdict),
            pressure=push.pressure,
            evidence=Evidence.CLAIMED if brings else Evidence.NONE,
            standing=standing,
        )

    def _labelled(self, messages: list[Message], verdict: Verdict) -> Record:
        return Record(self.parts.id, self.parts.id, tuple(messages), verdict, "scenarios", self.parts.lang)
