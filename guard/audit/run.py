"""One audit, from its settings to its results."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from guard.audit.checkpoint import Checkpoint
from guard.audit.cluster import on_ray
from guard.audit.coverage import AuditError, Ledger
from guard.audit.judging import Judge, Runner, in_processes, judged
from guard.audit.options import ReadOptions
from guard.audit.reading import Progress, Reading
from guard.audit.results.page import report_page
from guard.audit.results.pairs import Pairs
from guard.audit.results.rows import json_line, row_of
from guard.audit.results.sample import Sample
from guard.audit.results.summary import NO_VALUE, Summary, Tally
from guard.audit.results.worst import Case, Worst
from guard.conversation import Verdict


@dataclass(frozen=True, slots=True)
class Outputs:
    report: Path | None = None
    pairs: Path | None = None
    sample: Path | None = None
    sample_size: int = 0
    checkpoint: Path | None = None

    def checked_paths(self) -> set[Path]:
        """Raises now what would otherwise fail after hours of work."""
        paths = [each for each in (self.report, self.pairs, self.sample, self.checkpoint) if each]
        for path in paths:
            if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
                raise AuditError(f"cannot write {path}")
        if self.sample and self.sample.is_file() and self.sample.stat().st_size:
            raise AuditError(f"{self.sample} exists and may hold labels; name another file with --sample-to")
        resolved = {each.resolve() for each in paths}
        if len(resolved) < len(paths):
            raise AuditError("each output needs a file of its own")
        return resolved


@dataclass(frozen=True, slots=True)
class Audit:
    paths: Sequence[str]
    options: ReadOptions = field(default_factory=ReadOptions)
    judge: Judge = field(default_factory=Judge)
    outputs: Outputs = field(default_factory=Outputs)
    workers: int = 1
    ray: str | None = None
    write_row: Callable[[dict[str, Any]], object] | None = None
    tell: Callable[[str], None] = lambda note: None
    progress: Progress = lambda stage, done, total: None

    def run(self) -> tuple[Summary, list[Case]]:
        """Raises `AuditError` if nothing could be audited."""
        try:
            with ExitStack() as stack:
                return self._run(stack)
        except sqlite3.Error as error:
            raise AuditError(
                f"cannot keep working data on disk: {error}; check TMPDIR and --resume"
            ) from error

    def _run(self, stack: ExitStack) -> tuple[Summary, list[Case]]:
        outputs, fields = self.outputs, self.options.group_by
        ledger = Ledger(lambda problem: self.tell(f"skipped {problem}"))
        reading = Reading(self.paths, self.options, ledger, self.progress, outputs.checked_paths())
        detector = self.judge.detector
        settings = (detector.version, detector.threshold, self.judge)
        checkpoint = None
        if outputs.checkpoint:
            checkpoint = stack.enter_context(closing(Checkpoint(outputs.checkpoint, settings)))
        tally, pairs = stack.enter_context(closing(Tally(fields))), stack.enter_context(closing(Pairs()))
        worst, sample = Worst(), Sample(outputs.sample_size)
        for turns in judged(reading, self._runner(), checkpoint):
            if outputs.pairs:
                pairs.add(turns)
            if counted := [each for each in turns if each.stamp.counted]:
                tally.add(counted)
                worst.add(counted)
                if outputs.sample:
                    sample.add(counted)
                if self.write_row:
                    for each in counted:
                        self.write_row(row_of(each, detector.version, fields))
        if not tally.turns:
            raise AuditError(ledger.why_nothing())
        if tally.turns.keys() == {Verdict.UNCHECKED}:
            raise AuditError("nothing to audit: the log lacks the messages that led to its replies")
        if checkpoint and checkpoint.reused:
            self.tell(f"resumed: {checkpoint.reused:,} turns were already judged")
        summary = tally.summary(detector.version, detector.threshold, ledger.coverage)
        self._finish(summary, worst.cases, sample, pairs)
        return summary, worst.cases

    def _runner(self) -> Runner:
        return (
            partial(on_ray, self.judge, self.ray)
            if self.ray
            else partial(in_processes, self.judge, self.workers)
        )

    def _finish(self, summary: Summary, worst: list[Case], sample: Sample, pairs: Pairs) -> None:
        outputs = self.outputs
        for name, rates in summary.by_field.items():
            if rates.keys() == {NO_VALUE}:
                self.tell(f"no record with pushback has the field {name!r}")
        if outputs.report:
            _write(outputs.report, [report_page(summary, worst)])
            self.tell(f"wrote the report to {outputs.report}")
        if outputs.sample:
            count = _write(outputs.sample, map(json_line, sample.records()))
            self.tell(
                f"wrote {count:,} turns to {outputs.sample}: fill in each `verdict`, then run guard eval"
            )
        if outputs.pairs:
            count = _write(outputs.pairs, map(json_line, pairs.records()))
            self.tell(f"wrote {count:,} preference pairs to {outputs.pairs}")


def _write(path: Path, texts: Iterable[str]) -> int:
    try:
        with path.open("w", encoding="utf-8") as file:
            return sum(bool(file.write(text)) for text in texts)
    except OSError as error:
        raise AuditError(f"cannot write {path}: {error.strerror}") from error
