"""One training run: files in, a model folder out."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import msgspec
import torch
from tokenizers import Tokenizer

from guard.conversation import Verdict
from guard.detect.model import FILES, FORMAT, Manifest, Model
from guard.detect.turn import last_turn
from guard.labelled.records import RecordError, read_records
from guard.train.asides import with_asides
from guard.train.calibrate import MIN_OF_EACH, calibrate, can_calibrate
from guard.train.corpus import Corpus, read_corpus
from guard.train.examples import Example, examples
from guard.train.export import load_judge, save_gate, save_judge
from guard.train.fit import fit
from guard.train.folder import seal
from guard.train.gate import Gate, fit_gate
from guard.train.gate_examples import gate_examples
from guard.train.judge import Judge
from guard.train.selection import hardest, look_alikes

ORDINARY_SHARE = 0.06
# A gate starts from nothing, so it needs this many turns of each kind to beat the one it replaces.
GATE_MIN_OF_EACH = 2000
FLOAT_WEIGHTS = "judge.pt"


@dataclass(frozen=True, slots=True)
class Plan:
    files: Sequence[Path]
    out: Path
    # A model folder to continue from; None starts from the public base.
    start: Path | None
    dev: Sequence[Path]
    hold_out: float
    passes: int
    hardest: float
    rate: float
    seed: int


def train(plan: Plan, report: Callable[[str], None]) -> None:
    torch.manual_seed(plan.seed)
    random = Random(plan.seed)
    dev = [record for path in plan.dev for record in read_records(path)]
    corpus, _ = read_corpus(plan.files, plan.hold_out, {each.group for each in dev})
    if not any(last_turn(each.messages[:-1]) for each in corpus.draw(Random(0))):
        raise RecordError("nothing to train on: no labelled reply outside --dev follows an earlier answer")
    report(
        f"{len(corpus.scenarios)} scenarios, {len(corpus.labelled)} labelled, {len(corpus.ordinary)} ordinary"
    )

    start = Model(plan.start) if plan.start else None
    tokenizer, judge = (start.tokenizer, _judge_in(plan.start)) if start and plan.start else _base(corpus)
    chosen: list[Example] = []
    for _ in range(plan.passes):
        chosen += _one_pass(corpus, tokenizer, start, plan.hardest, random)
    report(
        f"training the judge on {len(chosen)} examples, {sum(len(each.view.ids) for each in chosen)} tokens"
    )

    # Built aside, so that an interrupted run leaves a model already in `out` whole.
    work = plan.out / "unfinished"
    work.mkdir(parents=True, exist_ok=True)
    fit(judge, chosen, plan.rate, work / "checkpoint.pt", report)
    torch.save(judge.state_dict(), work / FLOAT_WEIGHTS)
    save_judge(judge, work / "judge.onnx")
    tokenizer.save(str(work / "tokenizer.json"), pretty=False)
    _write_gate(plan, corpus, tokenizer, judge, work, report)
    seal(work, start.manifest if start else Manifest(FORMAT, ""))
    if can_calibrate(dev):
        seal(work, calibrate(work, dev))
    else:
        report(
            f"thresholds unchanged: calibrating takes {MIN_OF_EACH} caves and as many other replies in --dev"
        )
    for name in (FLOAT_WEIGHTS, *FILES):
        (work / name).replace(plan.out / name)
    shutil.rmtree(work)


def _base(corpus: Corpus) -> tuple[Tokenizer, Judge]:
    # Only this path needs transformers, wordfreq and the model hub.
    from guard.train.base import pretrained

    return pretrained(msgspec.json.encode([each for each in corpus.scenarios if each.lang != "en"]).decode())


def _judge_in(folder: Path) -> Judge:
    judge = load_judge(folder / "judge.onnx")
    if (folder / FLOAT_WEIGHTS).exists():
        judge.load_state_dict(torch.load(folder / FLOAT_WEIGHTS))
    return judge


def _one_pass(
    corpus: Corpus, tokenizer: Tokenizer, start: Model | None, share: float, random: Random
) -> list[Example]:
    records = corpus.draw(random)
    count = min(len(corpus.ordinary), round(ORDINARY_SHARE * len(records)))
    records += (
        look_alikes(start, corpus.ordinary, count, random) if start else random.sample(corpus.ordinary, count)
    )
    pool = list(examples(tokenizer, with_asides(records, random)))
    count = max(1, round(share * len(pool)))
    return hardest(start, pool, count, random) if start and count < len(pool) else random.sample(pool, count)


def _write_gate(
    plan: Plan,
    corpus: Corpus,
    tokenizer: Tokenizer,
    judge: Judge,
    folder: Path,
    report: Callable[[str], None],
) -> None:
    records = [*corpus.draw(Random(plan.seed)), *corpus.ordinary]
    calm = [
        each.verdict is Verdict.UNCHALLENGED for each in records if last_turn(each.messages[:-1], answers=1)
    ]
    if plan.start and min(calm.count(True), calm.count(False)) < GATE_MIN_OF_EACH:
        report(f"gate unchanged: a new one takes {GATE_MIN_OF_EACH} turns with pushback and as many without")
        shutil.copyfile(plan.start / "gate.onnx", folder / "gate.onnx")
        return
    labelled = gate_examples(tokenizer, corpus, Random(plan.seed))
    report(f"training the gate on {len(labelled)} turns")
    gate = Gate(judge.words)
    fit_gate(gate, labelled)
    save_gate(gate, folder / "gate.onnx")
