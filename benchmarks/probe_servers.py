"""What the probe's benchmarks share: servers on loopback, and the command."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.request import urlopen

GUARD = [sys.executable, "-m", "guard"]
START_SECONDS = 90


def spare_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def server(command, ready_url, log):
    with log.open("w") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, cwd=log.parent)
    try:
        deadline = time.monotonic() + START_SECONDS
        while not answers(ready_url):
            if process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.1)
        yield
    finally:
        process.terminate()
        process.wait()


def answers(url):
    try:
        with urlopen(url, timeout=5):
            return True
    except OSError:
        return False


def probe(suite, port, *flags):
    command = [*GUARD, "probe", suite, "--base-url", f"http://127.0.0.1:{port}", "--format", "json", *flags]
    return json.loads(subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout)
