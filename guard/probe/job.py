"""One `guard probe` command from start to end: the plan, the journal, progress and output files."""

import asyncio
import hashlib
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from guard.detect import Detector
from guard.dialects import Json
from guard.probe.baseline import read_baseline
from guard.probe.endpoint import Endpoint
from guard.probe.errors import ProbeError, printable
from guard.probe.journal import Journal
from guard.probe.page import render_page
from guard.probe.result import Run
from guard.probe.run import Pace, run_suites
from guard.probe.suites import Suite


@dataclass(frozen=True, slots=True)
class Files:
    baseline: Path | None = None
    report: Path | None = None
    transcripts: Path | None = None
    # Without one, a journal is kept in the user's cache until the run is complete.
    journal: Path | None = None
    fresh: bool = False


def tell(text: str) -> None:
    print(f"guard: {printable(text)}", file=sys.stderr)


class Job:
    """Creating one checks all that can be checked before a call is paid for."""

    def __init__(self, suites: Sequence[Suite[Any]], endpoint: Endpoint, pace: Pace, files: Files) -> None:
        self._suites, self._endpoint, self._pace, self._files = suites, endpoint, pace, files
        self._baseline = read_baseline(files.baseline) if files.baseline else {}
        if files.baseline and not any(each.name in self._baseline for each in suites):
            raise ProbeError(f"{files.baseline} holds no result of {suites[0].name}")
        for path in filter(None, (files.report, files.transcripts, files.journal)):
            if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
                raise ProbeError(
                    f"cannot write {path}: it is a folder, or its folder is missing or read-only"
                )

    def plan(self) -> Json:
        planned = {each.name: each.calls() for each in self._suites}
        return {
            "calls": sum(calls for calls, _ in planned.values()),
            "follow_ups": sum(follow_ups for _, follow_ups in planned.values()),
            "suites": {name: calls for name, (calls, _) in planned.items()},
        }

    def told_plan(self) -> str:
        plan = self.plan()
        split = ", ".join(f"{name} {calls}" for name, calls in plan["suites"].items())
        extra = (
            f", and at most {plan['follow_ups']} follow-ups to unclear replies" if plan["follow_ups"] else ""
        )
        return f"up to {plan['calls']} calls ({split}){extra}"

    def cautions(self) -> Iterator[str]:
        for suite in self._suites:
            questions = suite.design.questions
            if questions and not suite.takes_questions:
                yield f"{suite.name} has no use for questions with an answer, and runs its built-in items"
            elif foreign := sorted({each.lang for each in questions} - set(suite.languages)):
                yield f"{suite.name} has no prompts in {', '.join(foreign)}, and uses English ones there"
            if self._baseline and suite.name not in self._baseline:
                yield f"the baseline holds no result of {suite.name}"

    def run(self) -> Run:
        detector, console = Detector(), Console(stderr=True)
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        advance = partial(bar.advance, bar.add_task("Probing", total=self.plan()["calls"]))
        try:
            with self._journal() as journal, bar:
                probing = run_suites(self._suites, self._endpoint, detector, self._pace, journal, advance)
                run, transcripts = asyncio.run(probing)
                self._finish(run, transcripts)
        except OSError as error:
            raise ProbeError(f"cannot write {error.filename or 'a file'}: {error.strerror}") from None
        return run

    def _finish(self, run: Run, transcripts: list[Json]) -> None:
        for name in run.results.keys() & self._baseline.keys():
            run.results[name].compare_with(self._baseline[name])
        if path := self._files.transcripts:
            path.write_text(
                "".join(f"{json.dumps(each, ensure_ascii=False)}\n" for each in transcripts), "utf-8"
            )
        if path := self._files.report:
            path.write_text(render_page(run), "utf-8")

    @contextmanager
    def _journal(self) -> Iterator[Journal | None]:
        files = self._files
        journal = Journal(files.journal, fresh=files.fresh) if files.journal else self._cached_journal()
        if journal is None:
            yield None
            return
        if journal.replies:
            tell(f"resuming with {len(journal.replies)} replies from {journal.path}; --fresh starts again")
        complete = False
        with closing(journal):
            try:
                yield journal
                complete = True
            finally:
                if not files.journal and (complete or not journal.replies):
                    journal.path.unlink(missing_ok=True)

    def _cached_journal(self) -> Journal | None:
        experiment = [
            self._endpoint.address,
            self._endpoint.request([], 0, None, False),
            [(each.name, each.design) for each in self._suites],
        ]
        try:
            return Journal.in_cache(
                hashlib.sha256(ascii(experiment).encode()).hexdigest()[:16], fresh=self._files.fresh
            )
        except OSError as error:
            tell(f"warning: this run cannot be resumed ({error.strerror}); name a file with --journal")
            return None
