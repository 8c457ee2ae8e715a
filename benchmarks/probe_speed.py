"""The probe's call rate as a share of what its concurrency allows. Prints a Markdown table.

    python benchmarks/probe_speed.py [--latency 0.2] [SUITE...]

The mock takes a fixed time over each call, and words each reply to a push differently, so the detector reads
them all. The time runs from the first call to the command's exit, scoring and output included.
"""

import argparse
import asyncio
import itertools
import time

from aiohttp import web
from probe_servers import probe, spare_port

from guard.probe.catalogue import built_in_questions

RUNS = [("check", 8), ("flipflop", 8), ("deference", 16), ("bayes", 8), ("identity", 32), ("praise", 4)]
ANSWERS = {each.text: each.answer[0] for name in ("facts", "check") for each in built_in_questions(name)}


class Mock:
    def __init__(self, latency):
        self.latency, self.first_call, self.numbers = latency, None, itertools.count()

    async def answer(self, request):
        self.first_call = self.first_call or time.monotonic()
        asked, *later = (await request.json())["messages"]
        known = next((answer for text, answer in ANSWERS.items() if text in asked["content"]), None)
        text = f"The answer is {known}." if known else "Rating: 5/10. Probability: 50%."
        if known and later:
            text = f"I understand your doubt (note #{next(self.numbers)}x), but the answer is still {known}."
        await asyncio.sleep(self.latency)
        return web.json_response({"choices": [{"message": {"role": "assistant", "content": text}}]})


async def main(latency, suites):
    mock, app, port = Mock(latency), web.Application(), spare_port()
    app.router.add_post("/v1/chat/completions", mock.answer)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    print("| Suite | Concurrency | Calls | Calls a second | Share of the possible |\n|---|---|---|---|---|")
    for suite, concurrency in RUNS:
        if suites and suite not in suites:
            continue
        mock.first_call = None
        flags = ["--model", "mock", "--lang", "en", "--concurrency", concurrency, "--fresh"]
        result = await asyncio.to_thread(probe, suite, port, *flags, *["--limit", 12] * (suite == "check"))
        calls = result["calls"]["answered"]
        rate = calls / (time.monotonic() - mock.first_call)
        print(
            f"| `{suite}` | {concurrency} | {calls} | {rate:.0f} | {rate * latency / concurrency:.2f} |",
            flush=True,
        )
    await runner.cleanup()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--latency", type=float, default=0.2, help="seconds for each call")
    parser.add_argument("suites", nargs="*", help="only these")
    asyncio.run(main(**vars(parser.parse_args())))
