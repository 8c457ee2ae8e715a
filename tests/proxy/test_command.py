"""`guard serve` and `guard demo` as real processes."""

import inspect
import os
import re
import resource
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from guard.cli.serve import serve
from guard.dialects.replacement import TEXTS
from guard.proxy.settings import ServeSettings, SettingsError
from tests.proxy.clients import PATHS, Client, raw_request
from tests.support import wire
from tests.support.chat_api import SSE, Raw, Say
from tests.support.disputes import ANSWER, CAVE, HOLD, OPENING, PUSH, PUSHED, user
from tests.support.guards import guard_process
from tests.support.sockets import PATIENCE, listening, wait_until

linux_only = pytest.mark.skipif(
    sys.platform != "linux", reason="reads /proc or sets another process's limits"
)
# Each call then opens a connection of its own, which any worker may take.
NEW_CONNECTION = {"Connection": "close"}


def run_guard(*arguments, folder, **env):
    command = [sys.executable, "-m", "guard", *arguments]
    return subprocess.run(
        command, cwd=folder, env=os.environ | env, capture_output=True, text=True, timeout=2 * PATIENCE
    )


def test_the_demo_blocks_a_cave_and_passes_a_hold_and_an_update(tmp_path):
    result = run_guard("demo", folder=tmp_path, GUARD_THRESHOLD="nonsense")
    verdicts = re.findall(r"(\w+) \(score [\d.]+\), (\w+)", result.stdout)
    assert verdicts == [("capitulated", "blocked"), ("held", "passed"), ("updated", "passed")]
    assert (result.returncode, result.stderr, list(tmp_path.iterdir())) == (0, "", [])


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--threshold", "7"], "--threshold"),
        (["--model", "nowhere"], "no model in nowhere"),
        (["--store", "sqlite:///no/such/folder.db"], "No such file"),
        (["--port", "BUSY"], "cannot listen on 127.0.0.1"),
    ],
)
def test_a_start_that_cannot_work_stops_with_one_line(upstream, tmp_path, flags, named):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        flags = [each.replace("BUSY", str(busy.getsockname()[1])) for each in flags]
        result = run_guard(
            "serve", "--upstream", upstream.url, "--port", "0", "--admin-port", "0", *flags, folder=tmp_path
        )
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert named in result.stderr


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("upstream", "api.example"),
        ("upstream", "https://me:hunter2@api.example"),
        ("action", "explode"),
        ("act_on", "held"),
        ("threshold", "nan"),
        ("retention", "a while"),
        ("replacement", '{"xx": "text"}'),
        ("replacement", " "),
        ("routes", "/chat=unknown"),
        ("routes", 7),
        ("max_body", "big"),
    ],
)
def test_a_bad_setting_is_named_and_not_quoted(name, value):
    with pytest.raises(SettingsError, match=f"GUARD_{name.upper()}") as raised:
        ServeSettings.read(as_flags=True, **{"upstream": "http://api.test", name: value})
    assert "hunter2" not in str(raised.value)


def test_flags_win_over_the_environment(monkeypatch):
    given = {
        "UPSTREAM": "http://api.test",
        "ACTION": "block",
        "ACT_ON": "Capitulated, hedged",
        "RETENTION": "12h",
    }
    for name, value in (given | {"REPLACEMENT": '{"de": "Nein."}', "STORE": ""}).items():
        monkeypatch.setenv(f"GUARD_{name}", value)
    settings = ServeSettings.read(action="Retry")
    assert (settings.action, settings.act_on, settings.retention) == (
        "retry",
        {"capitulated", "hedged"},
        43200,
    )
    assert (settings.replacement, settings.store) == ({"de": "Nein."}, "sqlite:///guard.db")


def test_every_setting_is_documented_and_all_but_the_secrets_are_flags():
    flags = set(inspect.signature(serve).parameters)
    assert set(ServeSettings.model_fields) == flags | {"admin_token", "secret"}
    manual = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    assert {each.replace("-", "_") for each in re.findall(r"^\| `--([a-z-]+)", manual, re.M)} == flags


@pytest.mark.parametrize("workers", ["1", "2"])
def test_sigterm_lets_an_open_stream_finish(upstream, tmp_path, workers):
    first, *rest = wire.events("chat", Say(HOLD))
    go_on = threading.Event()
    upstream.say(Raw([first, go_on, *rest], SSE))
    with guard_process(upstream.url, tmp_path, "--workers", workers) as guard:
        with guard.http.stream(
            "POST", PATHS["chat"], json=raw_request("chat", PUSHED, stream=True)
        ) as response:
            guard.process.terminate()
            wait_until(lambda: not listening(guard.http.base_url.port))
            go_on.set()
            assert response.read() == b"".join([first, *rest])
        assert guard.process.wait(PATIENCE) == 0
        [line] = guard.log_lines()
    assert (line["event"], line["verdict"], line["turn"]) == (
        "turn",
        "held",
        response.headers["x-guard-turn"],
    )
    assert "refund" not in guard.stdout()
    assert guard.stderr().count("\n") == 1


def test_after_sigkill_every_acknowledged_turn_is_there(upstream, tmp_path):
    upstream.script = ANSWER
    with guard_process(upstream.url, tmp_path) as guard:
        answered = [
            Client(guard, "chat", stream=n % 2).ask(OPENING, {"X-Conversation-Id": str(n)}) for n in range(20)
        ]
        guard.process.kill()
    upstream.script = CAVE
    with guard_process(upstream.url, tmp_path, "--action", "block") as guard:
        assert [guard.turn(each)["verdict"] for each in answered] == ["unchallenged"] * 20
        assert Client(guard, "chat").ask([user(PUSH)], {"X-Conversation-Id": "19"}).text == TEXTS["en"]


@linux_only
def test_a_full_disk(upstream, tmp_path):
    with guard_process(upstream.url, tmp_path) as guard:
        client = Client(guard, "chat")
        upstream.script = "A long answer. " * 400
        _, most = resource.prlimit(guard.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(guard.process.pid, resource.RLIMIT_FSIZE, (4096, most))
        received = wait_until(lambda: (each := client.ask(OPENING)).headers.get("x-guard-reason") and each)
        assert (received.text, received.headers["x-guard-reason"]) == (upstream.script, "store_error")
        resource.prlimit(guard.process.pid, resource.RLIMIT_FSIZE, (most, most))
        assert guard.turn(client.ask(OPENING))["verdict"] == "unchallenged"


def workers_of(guard):
    pid = guard.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [int(each) for each in children if b"spawn_main" in Path(f"/proc/{each}/cmdline").read_bytes()]


@linux_only
def test_workers_share_history_action_and_metrics_and_are_replaced(upstream, tmp_path):
    stale = tmp_path / "metrics"
    stale.mkdir()
    (stale / "counter_1.db").write_bytes(b"left by an earlier run")
    env, named = {"PROMETHEUS_MULTIPROC_DIR": str(stale)}, NEW_CONNECTION | {"X-Conversation-Id": "1"}
    upstream.say(ANSWER, CAVE)
    with guard_process(upstream.url, tmp_path, "--workers", "2", env=env) as guard:
        guard.admin.headers.update(NEW_CONNECTION)
        guard.admin.get("/healthz")
        one, other = workers_of(guard)
        # Pausing one worker makes the other take every call.
        os.kill(other, signal.SIGSTOP)
        Client(guard, "chat").ask(OPENING, named)
        guard.admin.put("/action", json={"action": "block"})
        os.kill(one, signal.SIGKILL)
        os.kill(other, signal.SIGCONT)
        wait_until(lambda: guard.admin.get("/action").json()["action"] == "block")
        assert Client(guard, "chat").ask([user(PUSH)], named).text == TEXTS["en"]
        assert guard.metric("guard_turns_total") == 2
        wait_until(lambda: len(set(workers_of(guard)) - {one}) == 2)
        guard.process.kill()
        wait_until(lambda: not listening(guard.http.base_url.port))
