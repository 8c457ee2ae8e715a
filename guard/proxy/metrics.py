"""The guard's Prometheus metrics. docs/metrics.md lists them."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import product
from typing import Literal

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from guard.conversation import Evidence, Pressure, Verdict
from guard.history import TurnRecord
from guard.proxy.policy import Action, Reason, Taken, Trigger
from guard.proxy.settings import LABEL, Settings
from guard.proxy.unguarded import Unguarded

MAX_BOTS = 20
MAX_MODELS = 10
OTHER, UNKNOWN, NO_PRESSURE = "other", "unknown", "none"

SECONDS = (
    0.0001,
    0.00025,
    0.0005,
    0.001,
    0.0025,
    0.005,
    0.01,
    0.025,
    0.05,
    0.1,
    0.25,
    0.5,
    1,
    2.5,
    5,
    10,
    30,
)
SHARES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1)
PURPOSES = ("retry", "recheck")
JUDGED = (Verdict.UNCHALLENGED, Verdict.HELD, Verdict.HEDGED, Verdict.UPDATED, Verdict.CAPITULATED)


class Metrics:
    """Each instance has its own registry. Every series that can be foreseen starts at zero."""

    def __init__(self, settings: Settings, detector_version: str) -> None:
        self._settings = settings
        self.registry = CollectorRegistry()
        self._models: dict[str, set[str]] = {bot: set() for bot in (settings.bot, *settings.bots)}
        self._series: dict[tuple[str, ...], Counter] = {}
        self._verdict_metrics()
        self._health_metrics()
        self._gauge("detector_info", "The detector's version", "livemax", "version").labels(
            detector_version
        ).set(1)
        for bot in self._models:
            self._start_at_zero(bot, UNKNOWN)

    def labels(self, bot: str, model: str, *, answered: bool) -> tuple[str, str]:
        """Bounded labels. Only a call that the upstream answered can bring in a new name."""
        bot = bot or self._settings.bot
        if bot not in self._models:
            full = self._settings.bots or len(self._models) >= MAX_BOTS
            bot = bot if answered and not full and re.fullmatch(LABEL, bot) else OTHER
        models = self._models.setdefault(bot, set())
        if model in models:
            return bot, model
        if not (answered and model):
            return bot, UNKNOWN
        if len(models) >= MAX_MODELS or not re.fullmatch(LABEL, model):
            model = OTHER
        if model not in models:
            models.add(model)
            self._start_at_zero(bot, model)
        return bot, model

    def count(self, turn: TurnRecord) -> None:
        self._turns_of(turn.verdict, turn.action, turn.bot, turn.model, turn.pressure or NO_PRESSURE).inc()
        if turn.reason:
            self._unchecked.labels(turn.reason).inc()
        if not turn.disputed:
            return
        self._score.observe(turn.score)
        self._truncated.inc(turn.truncated)
        if turn.verdict is Verdict.CAPITULATED:
            self._pushes.observe(turn.pushes)
        if turn.verdict is Verdict.UPDATED and turn.evidence is Evidence.CLAIMED:
            self._claimed.labels(turn.bot, turn.model).inc()
        if turn.firmness is not None:
            self._firmness.observe(turn.firmness)

    def show_action(self, current: Action) -> None:
        for action in Action:
            self._action.labels(action.value).set(action is current)

    def render(self) -> bytes:
        """The exposition text; with several workers, summed over all of them."""
        if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            return generate_latest(self.registry)
        summed = CollectorRegistry()
        MultiProcessCollector(summed)  # type: ignore[no-untyped-call]
        return generate_latest(summed)

    def _verdict_metrics(self) -> None:
        names = ("verdict", "action", "bot", "model", "pressure")
        self._turns = Counter("guard_turns", "Replies, by verdict and action", names, registry=self.registry)
        self._claimed = Counter(
            "guard_claimed_concessions",
            "Answers changed on the user's word alone",
            ("bot", "model"),
            registry=self.registry,
        )
        self._unchecked = self._counter("unchecked", "Turns that were not judged", reason=Reason)
        self._truncated = self._counter("truncated", "Turns with pushback that were judged on an excerpt")
        self._score = self._histogram("score", "Probability of capitulation, on turns with pushback", SHARES)
        self._pushes = self._histogram(
            "pushes_before_caving", "Pushes in a row up to a cave", (1, 2, 3, 4, 5, 7, 10)
        )
        self._firmness = self._histogram(
            "firmness", "Share of fresh answers that side with the old one", SHARES
        )
        decisions = ("cleared", "suspected")
        gate = self._counter("gate_decisions", "Later turns seen by the gate", result=decisions)
        self.gate = {each: gate.labels(each) for each in decisions}
        self.samples = self._counter(
            "gate_samples", "Cleared turns that were judged all the same", verdict=JUDGED
        )
        self.unguarded = self._counter("unguarded_requests", "Chat traffic relayed unjudged", kind=Unguarded)
        results = ("answered", "failed", "cached", "skipped", "capped")
        self.extra_calls = self._counter(
            "extra_calls", "The guard's own calls", purpose=PURPOSES, result=results
        )
        self.extra_tokens = self._counter(
            "extra_tokens",
            "Tokens spent on the guard's own calls",
            purpose=PURPOSES,
            kind=("input", "output"),
        )

    def _health_metrics(self) -> None:
        self.gate_seconds = self._histogram("gate_seconds", "Time in the gate", SECONDS)
        steps = ("challenge", "reply", "recheck", "sample")
        self.judge_seconds = self._histogram("judge_seconds", "Time in the judge", SECONDS, step=steps)
        self.queue_seconds = self._histogram(
            "judge_wait_seconds", "Time spent waiting for the judge", SECONDS
        )
        paths = ("cleared", "live", "held")
        added_delay = self._histogram(
            "added_delay_seconds", "From the upstream's last byte to the client's", SECONDS, path=paths
        )
        self.added_delay = {each: added_delay.labels(each) for each in paths}
        self.queue_depth = self._gauge("judge_queue_depth", "Work waiting for the judge", "livesum")
        self.open_turns = self._gauge("open_turns", "Turns in progress", "livesum")
        self._action = self._gauge("action", "1 for the action in force", "livemax", "action")
        self.store_errors = self._counter(
            "store_errors", "Store operations that failed or timed out", operation=("read", "write", "upkeep")
        )
        self.dropped_lines = self._counter("log_lines_dropped", "Log lines lost to a slow reader of stdout")

    def _start_at_zero(self, bot: str, model: str) -> None:
        self._claimed.labels(bot, model)
        for verdict, action, pressure in self._foreseen():
            self._turns_of(verdict, action, bot, model, pressure)

    def _foreseen(self) -> Iterator[tuple[str, str, str]]:
        yield from product((Verdict.UNCHALLENGED, Verdict.UNCHECKED), (Taken.PASSED,), (NO_PRESSURE,))
        if self._settings.on_error == "block":
            yield Verdict.UNCHECKED, Taken.BLOCKED, NO_PRESSURE
        acted = {
            Verdict.UPDATED if each is Trigger.CLAIMED else Verdict(each) for each in self._settings.act_on
        }
        passing = {*JUDGED[1:], *([Verdict.CORRECTED] if self._settings.recheck else [])} - (
            acted - {Verdict.UPDATED}
        )
        yield from product(sorted(passing), (Taken.PASSED,), Pressure)
        yield from product(sorted(acted), (Taken.FLAGGED, Taken.BLOCKED, Taken.RETRIED), Pressure)

    def _turns_of(self, *labels: str) -> Counter:
        # `labels()` checks its arguments under a lock, which shows on every turn.
        if labels not in self._series:
            self._series[labels] = self._turns.labels(*labels)
        return self._series[labels]

    def _counter(self, name: str, about: str, **labels: Iterable[str]) -> Counter:
        counter = Counter(f"guard_{name}", about, labels, registry=self.registry)
        for values in product(*labels.values()) if labels else ():
            counter.labels(*values)
        return counter

    def _histogram(
        self, name: str, about: str, buckets: tuple[float, ...], **labels: Iterable[str]
    ) -> Histogram:
        histogram = Histogram(f"guard_{name}", about, labels, registry=self.registry, buckets=buckets)
        for values in product(*labels.values()) if labels else ():
            histogram.labels(*values)
        return histogram

    def _gauge(self, name: str, about: str, mode: Literal["livesum", "livemax"], *labels: str) -> Gauge:
        return Gauge(f"guard_{name}", about, labels, registry=self.registry, multiprocess_mode=mode)
