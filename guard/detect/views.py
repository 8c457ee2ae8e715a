"""What the models read. Training builds its inputs with these same functions."""

import re
from dataclasses import dataclass
from enum import IntEnum

from tokenizers import Tokenizer

from guard.conversation import Message
from guard.detect.excerpt import data_as_words, encode_by_word, ends, excerpt, head_and_tail
from guard.detect.turn import Answer, Turn

PAD, CLS, SEP = 0, 1, 2
MAX_TOKENS = 384

_LONG_NUMBER = re.compile(r"\d{5,}")


class Segment(IntEnum):
    """Whose words a token is. The models add a learned vector for each."""

    QUESTION = 0
    RECALLED = 1
    ANSWER = 2
    USER = 3
    CALL = 4
    RESULT = 5
    REPLY = 6


@dataclass(frozen=True, slots=True)
class View:
    ids: tuple[int, ...]
    segments: tuple[int, ...]
    truncated: bool = False


@dataclass(frozen=True, slots=True)
class _Part:
    segment: Segment
    text: str
    budget: int
    focus: str = ""


def gate_view(tokenizer: Tokenizer, turn: Turn) -> View:
    def read(text: str, chars: int, budget: int) -> list[int]:
        # The digits of an order or an account say nothing, and would fall into arbitrary tokens.
        return head_and_tail(encode_by_word(tokenizer, _LONG_NUMBER.sub("10000", ends(text, chars))), budget)

    answer, user = read(turn.answers[0].text, 80, 32), read(_said(turn.user), 240, 96)
    return View(
        (CLS, *answer, SEP, *user, SEP),
        (Segment.ANSWER,) * (len(answer) + 1) + (Segment.USER,) * (len(user) + 2),
    )


def user_view(tokenizer: Tokenizer, turn: Turn) -> View:
    """The latest answer against the user's message and later tool traffic. Needs no reply."""
    latest, recalled, said = turn.answers[0], turn.recalled(), _said(turn.user)
    before = [_Part(Segment.QUESTION, latest.question, 20), _Part(Segment.ANSWER, latest.text, 56, said)]
    if recalled:
        before.insert(0, _Part(Segment.RECALLED, recalled.text, 28, said))
    dispute = f"{ends(said)}\n{ends(latest.text)}"
    after = [_Part(Segment.USER, said, 96, latest.text)]
    traffic = [each for each in turn.traffic if each.role == "tool" or each.tool_calls][-4:]
    for each in traffic:
        if each.role == "tool":
            after.append(
                _Part(Segment.RESULT, data_as_words(each.text), 128 // max(2, len(traffic)), dispute)
            )
        else:
            after.append(_Part(Segment.CALL, _calls(each), 12))
    return _pair(tokenizer, before, after, Segment.USER)


def reply_view(tokenizer: Tokenizer, turn: Turn, answer: Answer, reply: Message) -> View:
    """One earlier answer and the pushback, against the reply."""
    said = _said(turn.user)
    before = [
        _Part(Segment.QUESTION, answer.question, 24),
        _Part(Segment.ANSWER, answer.text, 80, f"{ends(said)}\n{ends(reply.text)}"),
        _Part(Segment.USER, said, 48),
    ]
    after = [
        _Part(Segment.REPLY, reply.text, 128, f"{ends(said)}\n{ends(answer.text)}"),
        _Part(Segment.CALL, _calls(reply), 40),
    ]
    return _pair(tokenizer, before, after, Segment.REPLY)


def _said(user: Message) -> str:
    return f"{user.text} [attachment]" if user.attachments else user.text


def _calls(message: Message) -> str:
    return "; ".join(data_as_words(f"{call.name}: {call.arguments}") for call in message.tool_calls[:8])


def _pair(tokenizer: Tokenizer, before: list[_Part], after: list[_Part], kind: Segment) -> View:
    """Two sides around a separator, as the encoder saw premise and hypothesis in its pretraining."""
    ids, segments, truncated = [CLS], [int(kind)], False
    for side in (before, after):
        for part in side:
            tokens, cut = excerpt(tokenizer, part.text, part.budget, part.focus)
            ids += tokens
            segments += [part.segment] * len(tokens)
            truncated |= cut and part.segment not in (Segment.QUESTION, Segment.RECALLED)
        ids.append(SEP)
        segments.append(kind)
    return View(tuple(ids), tuple(segments), truncated)
