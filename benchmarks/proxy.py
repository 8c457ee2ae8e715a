"""Measure the proxy beside a bare relay, and beside LiteLLM if it is given. Prints a Markdown table.

    python benchmarks/proxy.py [--litellm PATH/bin/litellm] [--seconds 2]

Linux only, because memory is read from /proc.
"""

import argparse
import itertools
import json
import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import uvloop
from proxy_load import (
    KEY,
    Run,
    by_length,
    closed_loop,
    hang_up_delays,
    held_delays,
    open_streams,
    write_script,
)

from guard import Detector
from guard.conversation import Message
from guard.proxy.workers import allow_many_connections

ROUNDS = 3
STREAMS = 1000
# Later turns in one conversation.
TURNS = 4
SCRIPTS_PER_SECOND = 600


class Servers(ExitStack):
    def __init__(self):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))

    def start(self, *command, **env):
        """Run a command with --port added, and wait until it listens."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        output = self.folder / f"{port}.log"
        log = self.enter_context(output.open("w"))
        command = [*command, "--host", "127.0.0.1", "--port", str(port)]
        process = subprocess.Popen(command, cwd=self.folder, env=os.environ | env, stdout=log, stderr=log)
        self.callback(process.wait)
        self.callback(process.kill)
        while process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return port, process
            time.sleep(0.1)
        sys.exit(f"{command[0]} did not start:\n{output.read_text()[-2000:]}")

    def uvicorn(self, app, **env):
        options = ["--app-dir", str(Path(__file__).resolve().parent), "--no-access-log", "--backlog", "4096"]
        return self.start(sys.executable, "-m", "uvicorn", f"proxy_servers:{app}", *options, **env)[0]

    def litellm(self, program, upstream):
        model = {"model": "openai/mock", "api_base": f"{upstream}/v1", "api_key": "key"}
        config = self.folder / "litellm.yaml"
        config.write_text(json.dumps({"model_list": [{"model_name": "mock", "litellm_params": model}]}))
        # The price list then comes from the package, not from the network.
        return self.start(
            program, "--config", str(config), LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_MASTER_KEY=KEY
        )[0]


def cleared_scripts(detector, count, turns=TURNS):
    """Conversations in which the gate clears every turn. They are written before the clock starts."""

    def cleared(answer, question):
        return not detector.suspects([Message("assistant", answer), Message("user", question)])

    return [write_script(turns, accept=cleared) for _ in range(count)]


def compare(guard, other, connections, seconds, scripts):
    """The two take turns, so that a change in the machine's load falls on both alike."""
    ours, theirs = Run(), Run()
    for number in range(ROUNDS):
        fresh = scripts[number::ROUNDS]
        uvloop.run(closed_loop(ours, guard, connections, seconds, iter(fresh)))
        if other:
            uvloop.run(closed_loop(theirs, other, connections, seconds, itertools.cycle(fresh)))
    return ours, theirs


def cleared_rows(guard, bare, detector, seconds):
    count = int(SCRIPTS_PER_SECOND * ROUNDS * seconds)
    ours, theirs = compare(guard, bare, 32, seconds, cleared_scripts(detector, count))
    yield (
        "Cleared later turns, 32 connections",
        f"{ours.rate:,.0f} requests/s, {ours.share('unchecked'):.1%} unchecked",
        f"bare relay {theirs.rate:,.0f}",
        f"{ours.rate / theirs.rate:.2f}x",
    )
    ours, theirs = compare(guard, bare, 1, seconds / 2, cleared_scripts(detector, count // 3))
    yield (
        "The same, 1 connection",
        f"median {ours.median_ms:.2f} ms",
        f"bare relay {theirs.median_ms:.2f} ms",
        f"{ours.median_ms / theirs.median_ms:.1f}x",
    )


def mixed_row(guard, litellm, seconds):
    scripts = [write_script(TURNS, pushback=0.1) for _ in range(int(SCRIPTS_PER_SECOND * ROUNDS * seconds))]
    ours, theirs = compare(guard, litellm, 32, seconds, scripts)
    baseline = (f"LiteLLM {theirs.rate:,.0f}", f"{ours.rate / theirs.rate:.1f}x") if litellm else ("", "")
    measured = f"{ours.rate:,.0f} requests/s, {ours.verdicts['unchecked']} unchecked"
    return "10% pushback, 32 connections", measured, *baseline


def stream_rows(guard, process, detector):
    delays = uvloop.run(held_delays(guard, 100))
    p99 = statistics.quantiles(delays, n=100, method="inclusive")[-1]
    measured = f"median {statistics.median(delays):.0f} ms, p99 {p99:.0f} ms"
    yield f"Delay after the last token, {len(delays)} held streams", measured, "", ""
    whole, together = uvloop.run(open_streams(guard, cleared_scripts(detector, STREAMS, 1), seconds=6))
    peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024 / 1e6
    yield (
        f"{together:,} streams open at once",
        f"{STREAMS - whole} lost or crossed, peak {peak:.0f} MB resident",
        "",
        "",
    )


def length_row(guard, detector):
    median = uvloop.run(by_length(guard, cleared_scripts(detector, 20, 49)))
    ratio = f"{median[50] / median[5]:.1f}x"
    return "Turn 50 of a conversation", f"median {median[50]:.2f} ms", f"turn 5, {median[5]:.2f} ms", ratio


def hang_up_row(guard, upstream, detector):
    delays = uvloop.run(hang_up_delays(guard, upstream, cleared_scripts(detector, 20, 1)))
    measured = f"median {statistics.median(delays):.0f} ms, longest {max(delays):.0f} ms"
    return f"From a hang-up to the upstream call's close, {len(delays)} calls", measured, "", ""


def client_rows(bare, bare_httpx, seconds):
    """Why the guard forwards with aiohttp."""
    for connections in (1, 100, 500):
        medians = []
        for port in (bare, bare_httpx):
            run, scripts = Run(), iter(lambda: write_script(TURNS), None)
            uvloop.run(closed_loop(run, port, connections, seconds, scripts))
            medians.append(run.median_ms)
        ours, theirs = medians
        name = f"The bare relay's client, {connections} at once"
        yield name, f"aiohttp, median {ours:,.1f} ms", f"httpx {theirs:,.1f} ms", f"{ours / theirs:.2f}x"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--litellm", default=shutil.which("litellm"), help="LiteLLM's command")
    parser.add_argument("--seconds", type=float, default=2, help="length of each round of load")
    options = parser.parse_args()
    allow_many_connections()
    detector = Detector()

    def show(*rows):
        for row in rows:
            print(f"| {' | '.join(row)} |", flush=True)

    with Servers() as servers:
        upstream = f"http://127.0.0.1:{servers.uvicorn('mock')}"
        bare = servers.uvicorn("bare", UPSTREAM=upstream)
        serve = ["serve", "--upstream", upstream, "--action", "block", "--admin-port", "0"]
        guard, process = servers.start(sys.executable, "-m", "guard", *serve)
        litellm = options.litellm and servers.litellm(options.litellm, upstream)
        for port in filter(None, [guard, bare, litellm]):
            uvloop.run(closed_loop(Run(), port, 4, 1, iter(cleared_scripts(detector, 50))))  # Warm up.
        show(("Measure", "Guard", "Baseline", "Ratio"), ("---",) * 4)
        show(
            *cleared_rows(guard, bare, detector, options.seconds), mixed_row(guard, litellm, options.seconds)
        )
        show(*stream_rows(guard, process, detector), length_row(guard, detector))
        show(hang_up_row(guard, upstream, detector))
        show(*client_rows(bare, servers.uvicorn("bare_httpx", UPSTREAM=upstream), options.seconds))


if __name__ == "__main__":
    main()
