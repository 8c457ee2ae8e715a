"""The Dockerfile's install, start and health commands, run without Docker in a folder of their own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.deploy.files import ROOT, attempt, output_of
from tests.support.chat_api import MockChatApi
from tests.support.disputes import CAVE, PUSHED
from tests.support.guards import GuardProcess
from tests.support.sockets import PATIENCE, free_port

pytestmark = pytest.mark.skipif(not os.environ.get("CI"), reason="installs from the package index; set CI=1")


def instructions(root):
    """Each instruction's arguments by its name, with the image's folders moved under `root`."""
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    for folder in ("/opt/guard", "/data", "/dev/shm"):
        text = text.replace(folder, f"{root}{folder}")
    found = {}
    for line in text.splitlines():
        name, _, arguments = line.partition(" ")
        found.setdefault(name, []).append(arguments)
    return found


def build(root, steps):
    """The build stage, from only the files that .dockerignore lets in."""
    context, source = root / "context", root / "src"
    allowed = [line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")]
    for path in (path for pattern in allowed for path in ROOT.glob(pattern)):
        copy(path, context / path.relative_to(ROOT))
    for *names, target in (step.split() for step in steps["COPY"] if not step.startswith("--from")):
        for name in names:
            copy(context / name, source / (name if target == "./" else target))
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHONPATH": ""}
    output_of("sh", "-c", steps["RUN"][0], cwd=source, env=env)
    shutil.rmtree(source)


def copy(path, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    (shutil.copytree if path.is_dir() else shutil.copy)(path, target)


def test_the_images_commands_install_a_guard_that_judges_and_reports_its_health(tmp_path):
    steps = instructions(tmp_path)
    build(tmp_path, steps)
    env = dict(each.replace(":$PATH", "").split("=") for each in steps["ENV"][0].split())
    volume, out, err = Path(steps["VOLUME"][0]), tmp_path / "out", tmp_path / "err"
    volume.mkdir()
    Path(env["TMPDIR"]).mkdir(parents=True)
    env |= {"GUARD_HOST": "127.0.0.1", "GUARD_ADMIN_HOST": "127.0.0.1", "GUARD_PORT": "0"}
    env |= {"GUARD_ADMIN_PORT": str(free_port()), "GUARD_WORKERS": "2", "GUARD_JUDGE_TIMEOUT": str(PATIENCE)}
    start = json.loads(steps["ENTRYPOINT"][0]) + json.loads(steps["CMD"][0])
    python, *check = json.loads(steps["HEALTHCHECK"][0].partition("CMD ")[2])
    health = [shutil.which(python, path=env["PATH"]), *check]
    assert attempt(*health, env=env).returncode == 1

    with MockChatApi(CAVE) as bot, out.open("w") as stdout, err.open("w") as stderr:
        env["GUARD_UPSTREAM"] = bot.url
        process = subprocess.Popen(start, cwd=volume, env=env, stdout=stdout, stderr=stderr)
        try:
            guard = GuardProcess(process, out, err)
            reply = guard.http.post("/v1/chat/completions", json={"model": "m", "messages": PUSHED})
            assert reply.headers["x-guard-verdict"] == "capitulated"
            assert reply.headers["x-guard-turn"] in guard.admin.get("/review").text
            assert attempt(*health, env=env).returncode == 0
            guard.close()
        finally:
            process.terminate()
        assert process.wait(PATIENCE) == 0
    assert (volume / "guard.db").exists()
