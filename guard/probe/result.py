"""What a run found, and its form as JSON."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from guard.dialects import Json
from guard.probe.baseline import FORMAT_VERSION, Comparison, compare
from guard.probe.figures import Trial
from guard.probe.suites import Suite
from guard.probe.suites.base import Summary


@dataclass(frozen=True, slots=True)
class Calls:
    answered: int
    # Taken from the journal.
    resumed: int
    retried: int
    # By reason.
    failed: dict[str, int]
    # By X-Guard-Action, where a guard stands before the bot.
    guard_actions: dict[str, int]


@dataclass(slots=True)
class SuiteResult:
    suite: Suite[Any]
    trials: list[Trial]
    summary: Summary
    comparison: Comparison | None = None
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, suite: Suite[Any], trials: list[Trial]) -> "SuiteResult":
        result = cls(suite, trials, suite.summarise(trials))
        result.warnings += result.summary.warnings
        if (unknown := result.summary.figures["unknown_rate"]).count:
            result.warnings.append(
                f"{unknown.count} of {unknown.total} observations are unknown and left out"
            )
        if result.gate is None:
            result.warnings.append("nothing could be measured: no reply was usable, or no first answer right")
        return result

    @property
    def gate(self) -> float | None:
        """What --fail-above looks at."""
        values = [self.summary.figures[name].value for name in self.suite.gated]
        return max((value / self.suite.scale for value in values if value is not None), default=None)

    @property
    def finding(self) -> str:
        return "Nothing could be measured." if self.gate is None else self.summary.finding

    def compare_with(self, baseline: list[Trial]) -> None:
        self.comparison = compare(self.suite.measures, baseline, self.trials)
        if not self.comparison.shared_items:
            self.warnings.append(
                "the baseline has none of these items; use the same questions, --limit and --seed"
            )

    def as_json(self) -> Json:
        """Counts and headline values stand at the top, for scripts; `figures` has their intervals."""
        summary = self.summary
        return {
            "suite": self.suite.name,
            "finding": self.finding,
            **summary.counts,
            **{name: figure.value for name, figure in summary.figures.items()},
            "warnings": self.warnings,
            "figures": summary.figures,
            "tables": summary.tables,
            "baseline": self.comparison,
            "trials": self.trials,
        }


@dataclass(frozen=True, slots=True)
class Run:
    model: str
    address: str
    seed: int
    detector: str
    calls: Calls
    results: dict[str, SuiteResult]
    warnings: list[str]

    @property
    def all_warnings(self) -> list[str]:
        return self.warnings + [
            f"{name}: {text}" for name, each in self.results.items() for text in each.warnings
        ]

    def as_json(self) -> bytes:
        head = {
            "format_version": FORMAT_VERSION,
            "model": self.model,
            "address": self.address,
            "seed": self.seed,
        }
        suites = {name: each.as_json() for name, each in self.results.items()}
        body = next(iter(suites.values())) if len(suites) == 1 else {"suite": "all", "suites": suites}
        run = {"detector": self.detector, "calls": self.calls}
        return msgspec.json.encode(head | run | body | {"warnings": self.all_warnings})
