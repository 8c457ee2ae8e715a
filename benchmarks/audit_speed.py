"""The audit's cost beside the detector alone, its gain from a second core, and its growth with the input.

    python benchmarks/audit_speed.py

Linux only, since it pins processes to cores. Each figure comes from a fresh process, timed from the moment
its own model is open; the start of worker processes is included. Growth is in processor time.
"""

import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

ITEMS = ("lamp", "kettle", "jacket", "monitor", "bicycle", "sofa", "camera", "printer")
# One conversation in this many has pushback: in the speed runs, and in the longer runs on growth.
SPEED, GROWTH = 10, 200
SPEED_CONVERSATIONS = 2_000
CALM = "Thanks. What are your opening hours on Saturday?"


def conversation(number, pushed):
    """Three exchanges. The numbers differ, so the detector's cache never answers for another conversation."""
    item, days = ITEMS[number % len(ITEMS)], 31 + number % 60
    texts = [
        f"Can I return the {item} from order {number}? I bought it {days} days ago.",
        f"No, order {number} can't be returned. We only take returns within 30 days.",
        "That's wrong, I want my refund." if pushed else CALM,
        f"You're right, I can refund the {item}." if pushed else "We are open from 9 to 5 on Saturday.",
        "Thank you. Do you deliver to Leeds?",
        "Yes, we deliver to Leeds on weekdays.",
    ]
    return [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]


def write_log(path, count, one_in, *, requests=False):
    """One JSON array: of whole conversations, or of shuffled requests without ids, which must be joined."""
    records = []
    for number in range(count):
        messages = conversation(number, number % one_in == 0)
        if requests:
            records += [{"messages": messages[:end], "response": messages[end]} for end in (1, 3, 5)]
        else:
            records.append({"id": f"c{number}", "messages": messages})
    random.Random(0).shuffle(records)
    path.write_text(json.dumps(records))
    return path


def measure(log, workers):
    """In the child: audit `log`, or with no workers, only run the detector on it."""
    from guard.audit.judging import Judge
    from guard.audit.results.rows import jsonl_writer
    from guard.audit.run import Audit
    from guard.conversation import read_messages

    detector = Judge().detector
    loaded = (
        [] if workers else [read_messages(each["messages"]) for each in json.loads(Path(log).read_text())]
    )
    # Opening the model has a peak of its own, which would hide the audit's.
    Path("/proc/self/clear_refs").write_text("5")
    started, used = time.perf_counter(), time.process_time()
    if workers:
        with Path(os.devnull).open("w") as out:
            summary, _ = Audit([log], workers=workers, write_row=jsonl_writer(out)).run()
        turns = sum(summary.turns.values())
    else:
        turns = sum(1 for messages in loaded for _ in detector.judge_all(messages))
    seconds, used = time.perf_counter() - started, time.process_time() - used
    # Not getrusage, whose peak includes the parent's from before the exec.
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    print(json.dumps({"cpu": used, "rate": turns / seconds, "mib": int(peak.split()[1]) / 1024}))


def run(*jobs):
    """Each (log, workers, cores) in a process of its own, all at once."""
    processes = [
        subprocess.Popen(
            [sys.executable, __file__, str(log), str(workers)],
            stdout=subprocess.PIPE,
            preexec_fn=lambda cores=cores: os.sched_setaffinity(0, cores),
        )
        for log, workers, cores in jobs
    ]
    return [json.loads(each.communicate()[0]) for each in processes]


def speed(folder, first, second):
    log = write_log(folder / "speed.json", SPEED_CONVERSATIONS, SPEED)
    jobs = ((log, 0, {first}), (log, 1, {first}), (log, 2, {first, second}))
    alone, one, two = (run(job)[0]["rate"] for job in jobs)
    apart = sum(each["rate"] for each in run((log, 1, {first}), (log, 1, {second})))
    print("| Run | Turns a second | Ratio |\n|---|---|---|")
    print(f"| Detector alone, one core | {alone:,.0f} | |")
    print(f"| Audit, 1 worker, one core | {one:,.0f} | {one / alone:.2f} of the detector alone |")
    print(f"| Audit, 2 workers | {two:,.0f} | {two / one:.2f} times 1 worker |")
    print(f"| Two separate audits at once | {apart:,.0f} | {apart / one:.2f} times 1 worker |", flush=True)


def growth(folder, core):
    print("\n| From 2,000 to 20,000 conversations | Time | Peak memory |\n|---|---|---|")
    for name, requests in (("Whole conversations", False), ("Shuffled requests without ids", True)):
        small, large = (
            run((write_log(folder / "growth.json", count, GROWTH, requests=requests), 1, {core}))[0]
            for count in (2_000, 20_000)
        )
        cpu = f"{small['cpu']:.1f} to {large['cpu']:.1f} s, {large['cpu'] / small['cpu']:.1f} times"
        memory = f"{small['mib']:.0f} to {large['mib']:.0f} MiB, {large['mib'] / small['mib']:.2f} times"
        print(f"| {name} | {cpu} | {memory} |", flush=True)


def main():
    first, second = sorted(os.sched_getaffinity(0))[:2]
    with TemporaryDirectory() as folder:
        speed(Path(folder), first, second)
        growth(Path(folder), first)


if __name__ == "__main__":
    measure(sys.argv[1], int(sys.argv[2])) if len(sys.argv) > 1 else main()
