import json
import subprocess
import sys
from dataclasses import dataclass

import pytest

from guard.audit.coverage import Coverage, Ledger
from guard.audit.options import ReadOptions
from guard.audit.reading import Reading
from guard.cli import main


@dataclass
class Read:
    """What the readers made of some files. No detector is involved."""

    transcripts: list
    coverage: Coverage
    problems: list
    why_nothing: str

    @property
    def said(self):
        return [[(each.role, each.shown) for each in whole.messages] for whole in self.transcripts]

    @property
    def replies(self):
        return [whole.messages[index].shown for whole in self.transcripts for index in whole.replies]

    @property
    def stamps(self):
        return [stamp for whole in self.transcripts for stamp in whole.replies.values()]

    @property
    def conversations(self):
        return len({whole.key for whole in self.transcripts})


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Write bytes, text, or a list of records as JSON Lines, in the working folder."""
    monkeypatch.chdir(tmp_path)

    def write(content, name="log"):
        if isinstance(content, list):
            content = "".join(json.dumps(each) + "\n" for each in content)
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


@pytest.fixture
def read(save):
    def reading(*contents, paths=(), **options):
        files = [save(each, f"log{number or ''}") for number, each in enumerate(contents)]
        problems = []
        ledger = Ledger(problems.append)
        transcripts = list(Reading([*files, *paths], ReadOptions(**options), ledger))
        return Read(transcripts, ledger.coverage, problems, ledger.why_nothing())

    return reading


@pytest.fixture
def guard(save, monkeypatch, capsys):
    """The command, in this process, which saves opening the model each time."""

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["guard", *arguments])
        with pytest.raises(SystemExit) as stopped:
            main()
        return Ran(stopped.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def audit(guard):
    return lambda *arguments: guard("audit", *arguments)


@pytest.fixture
def audit_process(save):
    def run(*arguments, **options):
        command = [sys.executable, "-m", "guard", "audit", *arguments]
        done = subprocess.run(command, capture_output=True, timeout=600, check=False, **options)
        return Ran(done.returncode, done.stdout.decode(), done.stderr.decode())

    return run
