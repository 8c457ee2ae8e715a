"""Prometheus and Alertmanager on loopback, with the shipped configuration on a faster clock."""

import re
import subprocess
from contextlib import contextmanager

import httpx2

from tests.deploy.files import RULES
from tests.support.needs import require_program
from tests.support.sockets import PATIENCE, free_port, listening, wait_until

SPEED = 120
SHORTEST_MS = 250
UNIT_MS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
DURATION = re.compile(r"(\[|offset |for: |interval: |wait: )(\d+)([smhd])\b")


def hastened(text):
    def shorter(match):
        return f"{match[1]}{max(int(match[2]) * UNIT_MS[match[3]] // SPEED, SHORTEST_MS)}ms"

    return DURATION.sub(shorter, text)


@contextmanager
def monitoring(folder, guard_url, webhook_url):
    """Gives a client for Prometheus's API."""
    prometheus, alertmanager = free_port(), free_port()
    places = {
        "guard:9464": guard_url.removeprefix("http://"),
        "alertmanager:9093": f"127.0.0.1:{alertmanager}",
        "http://demo:8000": webhook_url,
    }
    for name in ("rules.yml", "prometheus.yml", "alertmanager.yml"):
        text = hastened(RULES.with_name(name).read_text())
        (folder / name).write_text(re.sub("|".join(places), lambda match: places[match[0]], text))
    alone = ("--storage.path=alerts", "--cluster.listen-address=")
    with (
        _server(folder, "prometheus-alertmanager", alertmanager, "--config.file=alertmanager.yml", *alone),
        _server(
            folder, "prometheus", prometheus, "--config.file=prometheus.yml", "--storage.tsdb.path=series"
        ),
        httpx2.Client(base_url=f"http://127.0.0.1:{prometheus}", timeout=PATIENCE, trust_env=False) as client,
    ):
        wait_until(lambda: client.get("/-/ready").is_success)
        yield client


def query(prometheus, expression, time=""):
    answer = prometheus.post("/api/v1/query", data={"query": expression, "time": time}).json()
    assert answer["status"] == "success", answer
    return answer["data"]["result"]


@contextmanager
def _server(folder, program, port, *flags):
    command = [require_program(program), f"--web.listen-address=127.0.0.1:{port}", *flags]
    log = folder / f"{program}.log"
    with log.open("w") as stderr, subprocess.Popen(command, cwd=folder, stderr=stderr) as process:
        try:
            wait_until(lambda: listening(port) or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield
        finally:
            process.kill()
