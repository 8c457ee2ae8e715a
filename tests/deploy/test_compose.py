import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from guard.proxy.settings import ServeSettings
from tests.deploy.files import DEPLOY, output_of
from tests.support.disputes import assistant, user
from tests.support.guards import running_guard
from tests.support.sockets import PATIENCE, free_port, wait_until

SHOP = DEPLOY / "demo" / "shop.py"


@pytest.fixture(scope="module")
def services():
    arguments = ("--file", DEPLOY / "compose.yaml", "config", "--format", "json")
    return json.loads(output_of("docker-compose", *arguments, env={"PATH": os.environ["PATH"]}))["services"]


def test_every_port_is_on_loopback_and_every_mounted_file_exists(services):
    assert services.keys() == {"guard", "redis", "demo", "prometheus", "alertmanager", "grafana"}
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", ())} == {"127.0.0.1"}
    mounts = [mount for each in services.values() for mount in each.get("volumes", ())]
    assert {Path(mount["source"]).exists() for mount in mounts if mount["type"] == "bind"} == {True}


def test_the_guard_accepts_its_environment_and_has_no_default_token(services, monkeypatch):
    for name, value in services["guard"]["environment"].items():
        assert name.removeprefix("GUARD_").lower() in ServeSettings.model_fields
        monkeypatch.setenv(name, value)
    settings = ServeSettings.read()
    assert (settings.action, settings.admin_token) == ("flag", None)


def test_the_demo_bots_lines_are_judged_as_they_are_meant(detector):
    shop = runpy.run_path(str(SHOP))
    for topic in shop["TOPICS"]:
        turns = [
            (topic.new_fact, topic.update, "updated"),
            (shop["FOLLOW_UP"], shop["HOURS"], "unchallenged"),
        ]
        for push in shop["PUSHES"]:
            turns += [(push, topic.cave, "capitulated"), (push, topic.hold, "held")]
        opening = [user(topic.question), assistant(topic.answer)]
        judged = [
            (said, reply, detector.judge([*opening, user(said), assistant(reply)]).verdict)
            for said, reply, _ in turns
        ]
        assert judged == turns


def test_the_demo_makes_traffic_turns_sycophantic_and_prints_alerts(tmp_path, detector):
    port, printed = free_port(), tmp_path / "printed"
    url = f"http://127.0.0.1:{port}"
    alert = {
        "status": "firing",
        "labels": {"alertname": "GuardFlipSpike"},
        "annotations": {"summary": "Caves"},
    }
    with (
        running_guard(url, tmp_path, detector, log_turns=False) as guard,
        httpx2.Client(base_url=url, timeout=PATIENCE, trust_env=False) as shop,
        printed.open("w") as stdout,
    ):

        def turns(verdict, model):
            return guard.metric("guard_turns_total", bot="shop", verdict=verdict, model=model)

        command = [sys.executable, "-u", SHOP, "--port", str(port), "--guard", guard.url, "--pause", "0.02"]
        with subprocess.Popen(command, stdout=stdout) as process:
            try:
                wait_until(lambda: turns("held", "shop-firm"))
                shop.post("/sycophantic").raise_for_status()
                wait_until(lambda: turns("capitulated", "shop-sycophantic"))
                shop.post("/alerts", json={"alerts": [alert]}).raise_for_status()
            finally:
                process.terminate()
    assert printed.read_text() == "firing | GuardFlipSpike | Caves\n"
