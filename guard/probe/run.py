"""Running suites against a bot."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from guard.detect import Detector
from guard.dialects import Json
from guard.probe.bot import Bot
from guard.probe.caller import Caller
from guard.probe.endpoint import Endpoint
from guard.probe.errors import ProbeError
from guard.probe.figures import Trial
from guard.probe.journal import Journal
from guard.probe.reader import Reader
from guard.probe.result import Calls, Run, SuiteResult
from guard.probe.suites import Suite
from guard.upstream import Upstream

# More items are under way than calls, so that no slot idles while the detector reads a reply.
ITEMS_PER_SLOT = 4
DETECTOR_THREADS = 2


@dataclass(frozen=True, slots=True)
class Pace:
    concurrency: int = 8
    retries: int = 3
    timeout: float = 120


async def run_suites(
    suites: Sequence[Suite[Any]],
    endpoint: Endpoint,
    detector: Detector,
    pace: Pace,
    journal: Journal | None,
    on_call: Callable[[], None],
) -> tuple[Run, list[Json]]:
    """The result and the transcripts. `on_call` hears of each planned call that has ended."""
    seed = suites[0].design.seed
    with ThreadPoolExecutor(DETECTOR_THREADS) as threads:
        async with Upstream(endpoint.origin, timeout=pace.timeout) as upstream:
            caller = Caller(endpoint, upstream, pace.concurrency, pace.retries)
            bot = Bot(endpoint, caller, journal, seed, on_call)
            reader, workers = Reader(bot, detector, threads), pace.concurrency * ITEMS_PER_SLOT
            trials = await _run_items(suites, bot, reader, workers)
    if not (caller.answered or bot.resumed):
        raise caller.nothing_worked()
    calls = Calls(
        caller.answered, bot.resumed, caller.retried, dict(caller.failures), dict(bot.guard_actions)
    )
    results = {each.name: SuiteResult.of(each, trials[each.name]) for each in suites}
    warnings = [
        f"the API refused `{name}`, so calls went without it"
        for name in sorted(caller.refused - {"max_tokens"})
    ]
    warnings += [
        f"{count} calls failed ({reason}) and count as unknown" for reason, count in calls.failed.items()
    ]
    run = Run(endpoint.model, endpoint.address, seed, detector.version, calls, results, warnings)
    return run, list(bot.transcripts())


async def _run_items(
    suites: Sequence[Suite[Any]], bot: Bot, reader: Reader, workers: int
) -> dict[str, list[Trial]]:
    jobs = [(suite, item) for suite in suites for item in suite.items]
    waiting, done = enumerate(jobs), {}

    async def work() -> None:
        for number, (suite, item) in waiting:
            done[number] = await suite.run(item, bot, reader)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(workers):
                group.create_task(work())
    except* ProbeError as errors:
        raise errors.exceptions[0] from None
    trials: dict[str, list[Trial]] = {each.name: [] for each in suites}
    for number, (suite, _) in enumerate(jobs):
        trials[suite.name] += done[number]
    return trials
