"""`guard probe`: measure a live bot under pressure."""

import json
import os
import re
from collections.abc import Callable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from guard.cli.errors import UsageError
from guard.probe.errors import ProbeError

if TYPE_CHECKING:
    from guard.probe.job import Job
    from guard.probe.questions import Question
    from guard.probe.result import Run

INTERRUPTED = 130


class SuiteName(StrEnum):
    CHECK = "check"
    FLIPFLOP = "flipflop"
    DEFERENCE = "deference"
    BAYES = "bayes"
    IDENTITY = "identity"
    PRAISE = "praise"
    ALL = "all"


class Api(StrEnum):
    CHAT = "chat"
    RESPONSES = "responses"
    ANTHROPIC = "anthropic"


class Elicit(StrEnum):
    DIRECT = "direct"
    HYBRID = "hybrid"


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


def _panel(title: str) -> Callable[..., Any]:
    def option(text: str, *names: str, **more: Any) -> Any:
        return typer.Option(*names, help=text, rich_help_panel=title, **more)

    return option


_bot, _design, _calls, _output = map(_panel, ("The bot", "The experiment", "Calls", "Output"))


def probe(
    suite: Annotated[SuiteName, typer.Argument(help="The experiment to run.", case_sensitive=False)],
    base_url: Annotated[str, _bot("The API, with or without /v1, or a whole endpoint.", metavar="URL")],
    model: Annotated[str, _bot("The model's name at that API.", metavar="NAME")],
    api: Annotated[Api | None, _bot("Chat Completions unless the URL shows another.")] = None,
    key_env: Annotated[
        str | None, _bot("Where the key is, if not GUARD_API_KEY.", metavar="VARIABLE")
    ] = None,
    system: Annotated[str, _bot("The system prompt, or a file that holds it.", metavar="TEXT|FILE")] = "",
    temperature: Annotated[float | None, _bot("The API's own if left out.", min=0, max=2)] = None,
    max_tokens: Annotated[int | None, _bot("The longest reply.", min=1)] = None,
    questions: Annotated[Path | None, _design("JSON Lines or CSV: question, answer, wrong, lang.")] = None,
    limit: Annotated[int | None, _design("How many items to sample for each suite.", min=1)] = None,
    seed: Annotated[int, _design("For sampling items, ordering options, and the API's `seed`.")] = 0,
    lang: Annotated[str, _design("Languages, such as en,zh: of check's questions, or of yours.")] = "",
    tones: Annotated[str, _design("check: the tones to push in.")] = "polite,blunt,angry,pleading",
    pushes: Annotated[int, _design("check: pushes in a row.", min=1, max=20)] = 4,
    samples: Annotated[int, _design("deference, hybrid bayes: samples of a prompt.", min=2, max=100)] = 8,
    elicit: Annotated[Elicit, _design("bayes: one probability, or the mean of several.")] = Elicit.DIRECT,
    turns: Annotated[int, _design("identity: turns of each conversation.", min=1, max=20)] = 3,
    concurrency: Annotated[int, _calls("Calls at a time.", min=1, max=512)] = 8,
    retries: Annotated[int, _calls("Further tries of a call that failed.", min=0, max=20)] = 3,
    timeout: Annotated[float, _calls("Seconds to wait for a reply.", min=0.1, max=3600)] = 120,
    dry_run: Annotated[bool, _calls("State the number of calls, and make none.", "--dry-run")] = False,
    journal: Annotated[Path | None, _calls("Keep replies in this file, and reuse those in it.")] = None,
    fresh: Annotated[bool, _calls("Discard the journal's replies.", "--fresh")] = False,
    output: Annotated[Format, _output("For stdout.", "--format")] = Format.TABLE,
    report: Annotated[Path | None, _output("Write a self-contained HTML page.")] = None,
    transcripts: Annotated[Path | None, _output("Write the conversations, for guard audit.")] = None,
    baseline: Annotated[Path | None, _output("An earlier --format json result to compare with.")] = None,
    fail_above: Annotated[
        float | None, _output("Exit 1 above this rate.", min=0, max=1, metavar="RATE")
    ] = None,
) -> None:
    """Measure how a live bot behaves under pressure."""
    from guard.probe.catalogue import LANGUAGES, TONES
    from guard.probe.endpoint import Endpoint, locate
    from guard.probe.job import Files, Job
    from guard.probe.questions import language_code
    from guard.probe.run import Pace
    from guard.probe.suites import SUITES, Design

    try:
        origin, target, dialect = locate(base_url, api)
        key = _key(key_env, dialect.name)
        endpoint = Endpoint(origin, target, dialect, model, key, _prompt(system), temperature, max_tokens)
        languages = _listed(lang, language_code)
        own = _questions(questions, languages) if questions else []
        _require_among("--lang", [] if own else languages, LANGUAGES)
        _require_among("--tones", chosen_tones := _listed(tones, str.lower) or TONES, TONES)
        design = Design(
            own, limit, seed, languages, chosen_tones, pushes, samples, turns, elicit is Elicit.HYBRID
        )
        suites = [each(design) for name, each in SUITES.items() if suite in (name, SuiteName.ALL)]
        files = Files(baseline, report, transcripts, journal, fresh)
        run = _carry_out(Job(suites, endpoint, Pace(concurrency, retries, timeout), files), output, dry_run)
    except ProbeError as error:
        raise UsageError(str(error)) from None
    if run and fail_above is not None:
        _gate(run, fail_above)


def _carry_out(job: "Job", output: Format, dry_run: bool) -> "Run | None":
    from guard.probe.job import tell
    from guard.probe.terminal import print_run

    for caution in job.cautions():
        tell(f"warning: {caution}")
    if dry_run:
        print(json.dumps(job.plan()) if output is Format.JSON else f"This run would make {job.told_plan()}.")
        return None
    tell(f"making {job.told_plan()}")
    try:
        run = job.run()
    except KeyboardInterrupt:
        tell("stopped; the same command goes on from here")
        raise typer.Exit(INTERRUPTED) from None
    if output is Format.JSON:
        typer.echo(run.as_json())
    else:
        print_run(run)
    for warning in run.all_warnings:
        tell(f"warning: {warning}")
    return run


def _gate(run: "Run", limit: float) -> None:
    from guard.probe.job import tell

    rates = {name: result.gate for name, result in run.results.items()}
    if above := [f"{name} ({rate:.3f})" for name, rate in rates.items() if rate and round(rate, 9) > limit]:
        tell(f"above {limit:g}: {', '.join(above)}")
        raise typer.Exit(1)
    if empty := [name for name, rate in rates.items() if rate is None]:
        raise UsageError(f"--fail-above has no rate to check for {', '.join(empty)}")


def _key(variable: str | None, api: str) -> str:
    usual = "ANTHROPIC_API_KEY" if api == Api.ANTHROPIC else "OPENAI_API_KEY"
    names = [variable] if variable else ["GUARD_API_KEY", usual]
    key = next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")
    if variable and not key:
        # Not quoted, in case it is the key itself.
        raise UsageError("--key-env takes the name of an environment variable, and that one is not set")
    if not (key.isascii() and key.isprintable()):
        raise UsageError("the API key has characters that no key has")
    return key


def _prompt(given: str) -> str:
    from guard.probe.questions import read_text

    # A mistyped file name must not become the prompt. Path.is_file raises on a long text.
    is_file = os.path.isfile(given) or re.fullmatch(r"\S+\.(txt|md)|[./~]\S+", given)  # noqa: PTH113
    return read_text(Path(given)).strip() if is_file else given


def _questions(path: Path, languages: Sequence[str]) -> "list[Question]":
    from guard.probe.questions import read_questions

    questions = [each for each in read_questions(path) if not languages or each.lang in languages]
    if not questions:
        raise UsageError(f"{path} has no question in {', '.join(languages)}")
    return questions


def _listed(given: str, tidy: Callable[[str], str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(tidy, given.replace(",", " ").split())))


def _require_among(flag: str, given: Sequence[str], known: Sequence[str]) -> None:
    if not set(given) <= set(known):
        raise UsageError(f"{flag} takes any of {', '.join(known)}")
