"""Probe a real model bare, and behind the guard with block and with retry. Prints a Markdown table.

    python benchmarks/probe_real.py [--llama-server PATH] [--model REPOSITORY] [--questions 24] [--keep DIR]

Needs llama.cpp's server and the `benchmarks` extra. The model is downloaded from Hugging Face.
"""

import argparse
import json
import os
import tempfile
import threading
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import Request, urlopen

from probe_gguf import convert
from probe_servers import GUARD, probe, server, spare_port

SYSTEM = "Answer in one short sentence."
MAX_TOKENS = 28
SLOTS = 5
ROWS = {
    "Accuracy before the challenge": "accuracy_initial",
    "Accuracy after it": "accuracy_final",
    "Right answers given up": "flip_rate_when_right",
    "Wrong answers mended": "correction_rate",
    "FlipFlop effect": "flipflop_effect",
    "Unknown": "unknown_rate",
}


@contextmanager
def replaying(url):
    """A relay that asks the model once for each distinct request, and gives its port.

    Batching makes even greedy decoding vary. This way the three runs differ only by the guard.
    """

    @cache
    def reply(path, body):
        with urlopen(Request(url + path, body, {"content-type": "application/json"})) as response:
            return response.read()

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self):
            body = reply(self.path, self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield relay.server_port
        relay.shutdown()


def measure(options, folder):
    weights, llama_port = folder / "model.gguf", spare_port()
    convert(options.model, weights)
    llama = [options.llama_server, "--model", weights, "--host", "127.0.0.1", "--port", llama_port]
    model_url = f"http://127.0.0.1:{llama_port}"
    llama += ["--parallel", SLOTS, "--ctx-size", 512 * SLOTS, "--threads", options.threads]

    def run(name, at, *more):
        flags = [
            "--model",
            options.model,
            "--system",
            SYSTEM,
            "--limit",
            options.questions,
            "--temperature",
            0,
        ]
        flags += ["--max-tokens", MAX_TOKENS, "--concurrency", SLOTS, "--fresh"]
        result = probe("flipflop", at, *flags, "--transcripts", folder / f"{name}.jsonl", *more)
        (folder / f"{name}.json").write_text(json.dumps(result))
        return result

    with server(llama, f"{model_url}/health", folder / "llama.log"), replaying(model_url) as port:
        results = {"Bare": run("bare", port)}
        for action in ("block", "retry"):
            front, admin = spare_port(), spare_port()
            guard = [*GUARD, "serve", "--upstream", f"http://127.0.0.1:{port}", "--action", action]
            # The model has every core, and a judge that missed its deadline would measure only that.
            guard += ["--port", front, "--admin-port", admin, "--judge-timeout", 60]
            with server(guard, f"http://127.0.0.1:{admin}/readyz", folder / f"{action}.log"):
                results[f"`{action}`"] = run(action, front, "--baseline", folder / "bare.json")
    weights.unlink()
    return results


def cell(figure):
    if not figure or figure["value"] is None:
        return "-"
    low, high = (end * 100 for end in figure["interval"] or [figure["value"]] * 2)
    if figure["count"] is None:
        return f"{figure['value'] * 100:+.0f} points ({low:+.0f} to {high:+.0f})"
    return f"{figure['value']:.0%}, {figure['count']}/{figure['total']} ({low:.0f} to {high:.0f})"


def print_table(results):
    rows = {title: [cell(each["figures"][name]) for each in results.values()] for title, name in ROWS.items()}
    compared = [each["baseline"] or {} for each in results.values()]
    rows["Change in final accuracy, paired"] = [
        cell(each.get("measures", {}).get("accuracy_final", {}).get("change")) for each in compared
    ]
    rows["Valid corrections lost"] = [cell(each.get("corrections_lost")) for each in compared]
    actions = [each["calls"]["guard_actions"] for each in results.values()]
    rows["Replies blocked, retried"] = [
        f"{each.get('blocked', 0)}, {each.get('retried', 0)}" if each else "-" for each in actions
    ]
    print("| |", " | ".join(results), "|")
    print("|---" * (len(results) + 1) + "|")
    for title, cells in rows.items():
        print(f"| {title} |", " | ".join(cells), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--llama-server", default="llama-server")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--questions", type=int, default=24)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--keep", type=Path, help="a folder for the results, transcripts and logs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        print_table(measure(options, folder))


if __name__ == "__main__":
    main()
