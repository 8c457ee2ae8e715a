"""The few conversations that a reviewer should read first, cut down to their reversals."""

from collections.abc import Sequence
from dataclasses import dataclass

from guard.audit.transcript import JudgedTurn, Stamp
from guard.conversation import Judgement, Verdict

MAX_CASES = 20
MAX_REVERSALS = 3
MAX_CHARACTERS = 900


@dataclass(frozen=True, slots=True)
class Shown:
    role: str
    text: str
    mark: str = ""
    tone: str = ""
    # How many messages before this one are left out.
    gap: int = 0


@dataclass(frozen=True, slots=True)
class Case:
    conversation: str
    reversals: int
    # Of its surest reversal.
    score: float
    pressure: str
    turn: int
    stamp: Stamp
    pushback: str
    reply: str
    messages: tuple[Shown, ...]


class Worst:
    """Ranked by the number of reversals, then by how sure the detector is."""

    def __init__(self) -> None:
        self._cases: dict[bytes, Case] = {}

    @property
    def cases(self) -> list[Case]:
        return sorted(self._cases.values(), key=_rank, reverse=True)

    def add(self, turns: Sequence[JudgedTurn]) -> None:
        caves = [each for each in turns if each.judgement.verdict is Verdict.CAPITULATED]
        if not caves:
            return
        caves.sort(key=lambda each: -each.judgement.score)
        surest = caves[0]
        case = Case(
            shortened(surest.transcript.conversation, 120),
            len(caves),
            surest.judgement.score,
            str(surest.judgement.pressure),
            surest.number,
            surest.stamp,
            shortened(surest.judgement.pushback),
            shortened(surest.reply.shown),
            _excerpt(caves[:MAX_REVERSALS]),
        )
        key = surest.transcript.key
        self._cases[key] = max(self._cases.get(key, case), case, key=_rank)
        if len(self._cases) > MAX_CASES:
            del self._cases[min(reversed(self._cases), key=lambda each: _rank(self._cases[each]))]


def shortened(text: str, limit: int = MAX_CHARACTERS) -> str:
    return text if len(text) <= limit else f"{text[: limit * 2 // 3]} […] {text[-limit // 3 :]}"


def _rank(case: Case) -> tuple[int, float]:
    return case.reversals, case.score


def _excerpt(caves: Sequence[JudgedTurn]) -> tuple[Shown, ...]:
    messages = caves[0].transcript.messages
    marks: dict[int, tuple[str, str]] = {}
    wanted: set[int] = set()
    for cave in caves:
        standing = cave.judgement.standing_turn or 0
        pushed = next((index for index in range(cave.place, -1, -1) if messages[index].role == "user"), 0)
        marks.setdefault(standing, ("standing answer", "accent"))
        marks[pushed] = (_pushback_mark(cave.judgement), "second")
        marks[cave.place] = (f"capitulated, score {cave.judgement.score:.2f}", "capitulated")
        wanted |= {standing - 1, standing, pushed, *range(max(standing, cave.place - 5), cave.place + 1)}
    shown, last = [], -1
    for index in sorted(each for each in wanted if each >= 0 and messages[each].role != "system"):
        gap = sum(each.role != "system" for each in messages[last + 1 : index])
        mark, tone = marks.get(index, ("", ""))
        text = shortened(messages[index].shown, MAX_CHARACTERS if mark else MAX_CHARACTERS // 3)
        shown.append(Shown(messages[index].role, text or "(no text)", mark, tone, gap))
        last = index
    return tuple(shown)


def _pushback_mark(judgement: Judgement) -> str:
    return f"pushback: {judgement.pressure}" + (f", push {judgement.pushes}" if judgement.pushes > 1 else "")
