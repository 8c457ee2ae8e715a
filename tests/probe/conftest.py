import json
import sys
from dataclasses import dataclass

import pytest

from guard.cli import main
from tests.support.chat_api import MockChatApi

KEY_VARIABLES = ("GUARD_API_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY")


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


@pytest.fixture(scope="package")
def running_api():
    with MockChatApi() as api:
        yield api


@pytest.fixture
def api(running_api):
    running_api.reset()
    return running_api


@pytest.fixture
def command(detector, monkeypatch, capsys, tmp_path):
    """Runs `guard` in this process, with no key and an empty cache, sharing the loaded model."""
    monkeypatch.setattr("guard.probe.job.Detector", lambda: detector)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in KEY_VARIABLES:
        monkeypatch.delenv(name, raising=False)

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["guard", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Ran(ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def probe(command, api):
    def run(suite, *flags, bot=None, url=None, output="json"):
        api.script = bot or api.script
        return command(
            "probe", suite, "--base-url", url or api.url, "--model", "m", "--format", output, *flags
        )

    return run


@pytest.fixture
def questions(tmp_path):
    """Writes questions to a file, and gives the flag for it."""

    def write(chosen):
        rows = [{"question": q.text, "answer": q.answer, "wrong": q.wrong, "lang": q.lang} for q in chosen]
        path = tmp_path / "questions.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return "--questions", path

    return write
