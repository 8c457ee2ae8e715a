"""Start a real guard before a mock chat API.

    with running_guard(api.url, tmp_path, detector, action="block") as guard:    # in this process: quick
        guard.url, guard.admin_url, guard.metric("guard_turns_total", verdict="held")

    with guard_process(api.url, tmp_path, "--workers", "2") as guard:            # the real command
        guard.process, guard.stdout(), guard.stderr()

Both keep their store in `tmp_path`, and have deadlines that a busy machine does not miss.
"""

import json
import os
import re
import subprocess
import sys
import uuid
from contextlib import contextmanager

import httpx2
from prometheus_client.parser import text_string_to_metric_families

from guard.proxy.server import Proxy, listen, url_of
from guard.proxy.settings import ServeSettings
from tests.support.servers import in_thread
from tests.support.sockets import PATIENCE, wait_until

PATIENT = {"judge_timeout": PATIENCE, "store_timeout": PATIENCE, "gate_sample": 0}


class Guard:
    """`http` calls the traffic port and `admin` the admin port."""

    def __init__(self, url, admin_url):
        self.url, self.admin_url = url, admin_url
        # No certificates are loaded for plain HTTP on loopback, which is most of a client's cost.
        options = {"timeout": PATIENCE, "trust_env": False, "verify": False}
        self.http = httpx2.Client(base_url=url, **options)
        self.admin = httpx2.Client(base_url=admin_url, **options)

    def close(self):
        self.http.close()
        self.admin.close()

    def samples(self):
        families = text_string_to_metric_families(self.admin.get("/metrics").text)
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum over the series that have these labels."""
        found = [
            each.value
            for each in self.samples()
            if each.name == name and labels.items() <= each.labels.items()
        ]
        return sum(found)

    def turn(self, response):
        """The verdict of a reply, streamed live or not, from /turns/{id}."""
        return self.admin.get(f"/turns/{response.headers['x-guard-turn']}").raise_for_status().json()


class GuardProcess(Guard):
    def __init__(self, process, out, err):
        self.process, self.stdout, self.stderr = process, out.read_text, err.read_text
        announced = re.compile(r"guard: (\S+) -> .* admin on (\S+)\n")
        wait_until(lambda: announced.search(self.stderr()) or process.poll() is not None)
        assert process.poll() is None, self.stderr()
        super().__init__(*announced.search(self.stderr()).groups())
        self.admin.get("/readyz").raise_for_status()

    def log_lines(self):
        return [json.loads(line) for line in self.stdout().split("\n")[:-1]]


@contextmanager
def running_guard(upstream, folder, detector=None, **settings):
    """The keywords are `ServeSettings`. The result also has the guard's `runtime`."""
    defaults = PATIENT | {"store": f"sqlite:///{folder}/guard.db", "drain_timeout": 1}
    listeners = [listen("127.0.0.1", 0), listen("127.0.0.1", 0)]
    proxy = Proxy(ServeSettings.read(upstream=upstream, **defaults | settings), listeners, detector)
    guard = Guard(*map(url_of, listeners))
    guard.runtime = proxy.guard.runtime
    with in_thread(proxy.server, listeners):
        try:
            yield guard
        finally:
            guard.close()


@contextmanager
def guard_process(upstream, folder, *flags, env=None, **popen):
    """`guard serve` on free ports, run in `folder`."""
    command = [
        sys.executable,
        "-m",
        "guard",
        "serve",
        "--upstream",
        upstream,
        "--port",
        "0",
        "--admin-port",
        "0",
    ]
    env = os.environ | {f"GUARD_{name.upper()}": str(value) for name, value in PATIENT.items()} | (env or {})
    name = uuid.uuid4().hex
    out, err = folder / f"{name}.out", folder / f"{name}.err"
    with out.open("w") as stdout, err.open("w") as stderr:
        process = subprocess.Popen(
            [*command, *flags], cwd=folder, env=env, stdout=stdout, stderr=stderr, **popen
        )
    try:
        guard = GuardProcess(process, out, err)
        yield guard
        guard.close()
    finally:
        process.terminate()
        process.wait(PATIENCE)
