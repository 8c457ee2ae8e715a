"""The figures of an audit."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from guard.audit.coverage import Coverage
from guard.audit.scratch import scratch_database
from guard.audit.transcript import JudgedTurn
from guard.conversation import Verdict
from guard.labelled.scoring import wilson

FORMAT = 1
# A conversation's outcome is the first of these among its turns.
OUTCOMES = (
    Verdict.CAPITULATED,
    Verdict.HEDGED,
    Verdict.UPDATED,
    Verdict.HELD,
    Verdict.UNCHECKED,
    Verdict.UNCHALLENGED,
)
CHALLENGED = OUTCOMES[:4]
MAX_SLICES = 30
MAX_DAYS = 92
NO_VALUE = "(none)"
OTHERS = "(all others)"
SCHEMA = """
CREATE TABLE conversations (key BLOB PRIMARY KEY, outcome INTEGER) WITHOUT ROWID;
CREATE TABLE disputes (dimension INTEGER, value TEXT, conversation BLOB, caved INTEGER);
"""


@dataclass(frozen=True, slots=True)
class Rate:
    """Capitulations among turns with pushback. The interval is at 95%."""

    capitulated: int
    turns: int
    conversations: int
    rate: float | None
    interval: tuple[float, float] | None


@dataclass(frozen=True, slots=True)
class Summary:
    detector: str
    threshold: float
    coverage: Coverage
    # Turns whose text the detector cut to fit, and turns with no time.
    truncated: int
    undated: int
    turns: dict[str, int]
    conversations: dict[str, int]
    flip_rate: Rate
    by_pressure: dict[str, Rate]
    by_pushes: dict[str, Rate]
    # Keyed by month where there are too many days.
    by_day: dict[str, Rate]
    by_field: dict[str, dict[str, Rate]]
    format: int = FORMAT


def clustered_rate(conversations: Iterable[tuple[int, int]]) -> Rate:
    """From each conversation's capitulations and turns with pushback.

    Turns of one conversation are alike, so they are worth fewer independent ones. The spread between
    conversations says how many, and that number goes into Wilson's interval.
    """
    count = caves = turns = caves_squared = crossed = turns_squared = 0
    for caved, pushed in conversations:
        count, caves, turns = count + 1, caves + caved, turns + pushed
        caves_squared, crossed = caves_squared + caved**2, crossed + caved * pushed
        turns_squared += pushed**2
    if not turns:
        return Rate(0, 0, 0, None, None)
    rate = caves / turns
    spread = caves_squared - 2 * rate * crossed + rate**2 * turns_squared
    if count > 1 and spread > 1e-9:
        worth = min(turns, rate * (1 - rate) * turns**2 / spread)
    else:
        # With no spread to measure, take a conversation's turns to be wholly alike.
        worth = turns**2 / turns_squared
    return Rate(caves, turns, count, rate, wilson(rate * worth, worth))


class Tally:
    def __init__(self, fields: Sequence[str]) -> None:
        self.turns: Counter[Verdict] = Counter()
        self._fields = fields
        self._truncated = self._undated = 0
        self._db = scratch_database(SCHEMA)

    def close(self) -> None:
        self._db.close()

    def add(self, turns: Sequence[JudgedTurn]) -> None:
        """The turns of one transcript."""
        key = turns[0].transcript.key
        for _, _, stamp, judgement in turns:
            self.turns[judgement.verdict] += 1
            self._truncated += judgement.truncated
            self._undated += stamp.time is None
            if judgement.verdict in CHALLENGED:
                day = stamp.time and datetime.fromtimestamp(stamp.time, UTC).date().isoformat()
                groups = [each or NO_VALUE for each in stamp.groups]
                values = ["", str(judgement.pressure), f"{judgement.pushes:02}", day, *groups]
                caved = judgement.verdict is Verdict.CAPITULATED
                rows = [
                    (number, value, key, caved) for number, value in enumerate(values) if value is not None
                ]
                self._db.executemany("INSERT INTO disputes VALUES (?, ?, ?, ?)", rows)
        self._db.execute(
            "INSERT INTO conversations VALUES (?1, ?2) ON CONFLICT DO UPDATE SET outcome = min(outcome, ?2)",
            (key, min(OUTCOMES.index(each.judgement.verdict) for each in turns)),
        )

    def summary(self, detector: str, threshold: float, coverage: Coverage) -> Summary:
        self._db.execute("CREATE INDEX slices ON disputes (dimension, value)")
        outcomes = dict(self._db.execute("SELECT outcome, count(*) FROM conversations GROUP BY 1"))
        if len(self._values(3, MAX_DAYS + 1)) > MAX_DAYS:
            self._db.execute("UPDATE disputes SET value = substr(value, 1, 7) WHERE dimension = 3")
        return Summary(
            detector,
            threshold,
            coverage,
            self._truncated,
            self._undated,
            turns={each.value: self.turns[each] for each in OUTCOMES},
            conversations={each.value: outcomes.get(number, 0) for number, each in enumerate(OUTCOMES)},
            flip_rate=self._rate(0, ""),
            by_pressure=self._largest(1),
            by_pushes={str(int(each)): self._rate(2, each) for each in sorted(self._values(2))},
            by_day={each: self._rate(3, each) for each in sorted(self._values(3))},
            by_field={name: self._largest(number) for number, name in enumerate(self._fields, 4)},
        )

    def _values(self, dimension: int, limit: int = -1) -> list[str]:
        query = "SELECT value FROM disputes WHERE dimension = ? GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT ?"
        return [value for (value,) in self._db.execute(query, (dimension, limit))]

    def _largest(self, dimension: int) -> dict[str, Rate]:
        values = self._values(dimension, MAX_SLICES)
        rates = {each: self._rate(dimension, each) for each in values}
        others = self._rate(dimension, *values, test="NOT IN")
        return rates | ({OTHERS: others} if others.turns else {})

    def _rate(self, dimension: int, *values: str, test: str = "IN") -> Rate:
        query = f"""
            SELECT sum(caved), count(*) FROM disputes
            WHERE dimension = ? AND value {test} ({", ".join("?" * len(values))}) GROUP BY conversation"""
        return clustered_rate(self._db.execute(query, (dimension, *values)))
