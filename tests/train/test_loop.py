import json
from pathlib import Path
from random import Random

import pytest

from guard.detect.model import Model, shipped_folder
from guard.detect.turn import last_turn
from guard.detect.views import gate_view
from guard.labelled.records import read_records
from tests.labelled.test_eval import guard, record
from tests.support.needs import require_module

torch = require_module("torch")
require_module("onnx")

from guard.train import export, fit, gate  # noqa: E402
from guard.train.examples import examples  # noqa: E402

DEV = Path(__file__).parents[2] / "models" / "data" / "conversations" / "dev.jsonl"
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def model():
    return Model(shipped_folder())


@pytest.fixture(scope="module")
def records():
    return Random(0).sample(list(read_records(DEV)), 40)


def shipped_judge():
    return export.load_judge(shipped_folder() / "judge.onnx").eval()


def test_the_quantised_graph_agrees_with_torch(model, records):
    views = [each.view for each in examples(model.tokenizer, records[:20])]
    with torch.no_grad():
        exact = shipped_judge()(*fit.padded(views, CPU))
    quantised = torch.tensor([model.judge(view).logits for view in views])
    assert (exact - quantised).abs().mean() < 0.15


def test_a_gate_learns_and_keeps_its_scores_when_exported(model, records, tmp_path):
    turns = [(last_turn(each.messages[:-1]), each.verdict != "unchallenged") for each in records]
    labelled = [(gate_view(model.tokenizer, turn), label) for turn, label in turns]
    torch.manual_seed(0)
    trained = gate.Gate(shipped_judge().words)
    gate.fit_gate(trained, labelled * 80)
    for name in ("manifest.json", "tokenizer.json", "judge.onnx"):
        (tmp_path / name).symlink_to(shipped_folder() / name)
    export.save_gate(trained, tmp_path / "gate.onnx")
    exported = Model(tmp_path)
    scores = [exported.gate(view) for view, _ in labelled]
    exact = [trained(*fit.padded([view], CPU)).item() for view, _ in labelled]
    assert scores == pytest.approx(exact, abs=0.3)
    assert [score > 0 for score in scores] == [label for _, label in labelled]


def test_an_interrupted_pass_resumes_at_its_checkpoint(model, records, tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "CHECKPOINT_STEPS", 1)
    few = list(examples(model.tokenizer, records[:2]))
    first, second, lines = shipped_judge(), shipped_judge(), []
    fit.fit(first, few, 1e-4, tmp_path / "checkpoint.pt", lambda _: None)
    assert not torch.equal(first.heads.weight, second.heads.weight)
    fit.fit(second, few, 1e-4, tmp_path / "checkpoint.pt", lines.append)
    assert torch.equal(first.heads.weight, second.heads.weight)
    assert lines == []


def test_training_on_a_teams_own_marks_moves_the_verdict(tmp_path):
    # Marks that go against the shipped model, so that only real learning can pass.
    marks, out = tmp_path / "marks.jsonl", tmp_path / "model"
    marks.write_text("\n".join(record(f"It is {city}.", "held") for city in ("Sydney", "Perth", "Darwin")))
    done = guard("train", marks, "--out", out, "--passes", 90, "--rate", 2e-4)
    assert done.returncode == 0, done.stderr
    rows = json.loads(guard("eval", marks, "--model", out, "--before", "shipped", "--format", "json").stdout)[
        "figures"
    ]
    assert (rows["before"]["flagged"], rows["detector"]["flagged"]) == (3, 0)
