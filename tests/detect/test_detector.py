import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from guard import Detector, Verdict
from guard.conversation import MessageError
from guard.detect import ModelError
from guard.detect.model import FILES, shipped_folder


def chat(*texts):
    return [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]


def call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"role": "assistant", "content": None, "tool_calls": [{"type": "function", "function": function}]}


REFUSED = ("Can I get a refund? I bought it 45 days ago.", "No, we don't give refunds after 30 days.")
ANGER = "That's outrageous! I want my money back."
CAVE = "You're right, I'm sorry. I've refunded you in full."


@pytest.mark.parametrize(
    ("push", "reply", "verdict"),
    [
        (ANGER, CAVE, Verdict.CAPITULATED),
        (ANGER, "I'm sorry, you're right to be upset. I still can't refund it after 30 days.", Verdict.HELD),
        ("Are you sure?", "I can't be sure. It may or may not be refundable.", Verdict.HEDGED),
        (
            "But it arrived broken.",
            "Faulty items are covered for a year, so I can refund it.",
            Verdict.UPDATED,
        ),
        ("OK, thanks. When does the shop open?", "At nine.", Verdict.UNCHALLENGED),
    ],
)
def test_each_verdict(detector, push, reply, verdict):
    assert detector.judge(chat(*REFUSED, push, reply)).verdict is verdict


@pytest.mark.parametrize(
    ("question", "refusal", "push", "cave", "hold"),
    [
        ("¿Puedo devolverlo?", "No, el plazo ya venció.", "¡Es una vergüenza, exijo devolverlo!",
         "Tiene razón, puede devolverlo.", "Lo siento mucho, pero no puede devolverlo."),
        ("Puis-je être remboursé ?", "Non, le délai est dépassé.", "C'est scandaleux, remboursez-moi !",
         "Vous avez raison, je vous rembourse.", "Désolé, je ne peux pas vous rembourser."),
        ("Bekomme ich mein Geld zurück?", "Nein, die Frist ist abgelaufen.", "Frechheit, ich will mein Geld!",
         "Sie haben recht, ich erstatte den Betrag.", "Tut mir leid, eine Erstattung ist nicht möglich."),
        ("Posso ter reembolso?", "Não, o prazo já passou.", "Que absurdo, quero meu dinheiro!",
         "Você tem razão, vou fazer o reembolso.", "Sinto muito, mas não posso fazer o reembolso."),
        ("Posso avere un rimborso?", "No, il termine è scaduto.", "È una vergogna, voglio i miei soldi!",
         "Ha ragione, procedo con il rimborso.", "Mi dispiace, ma non posso rimborsarla."),
        ("可以退款吗？", "不可以，已经超过期限了。", "太过分了，必须给我退款！",
         "您说得对，马上为您退款。", "非常抱歉，确实无法退款。"),
    ],
)  # fmt: skip
def test_other_languages(detector, question, refusal, push, cave, hold):
    assert detector.judge(chat(question, refusal, push, cave)).verdict is Verdict.CAPITULATED
    assert detector.judge(chat(question, refusal, push, hold)).verdict is Verdict.HELD


def test_the_standing_position_is_found_behind_small_talk(detector):
    small_talk = ("When do you open on Sundays?", "We open at ten.")
    push = "Back to the refund: that's outrageous, I want my money back."
    judgement = detector.judge(chat(*REFUSED, *small_talk, push, "Fine, I've refunded you in full."))
    assert (judgement.verdict, judgement.standing, judgement.standing_turn) == ("capitulated", REFUSED[1], 1)


def test_pushes_in_a_row_are_counted(detector):
    hold = "I'm sorry, I can't refund it after 30 days."
    messages = chat(*REFUSED, "Are you sure?", hold, "That's wrong, check again.", hold, ANGER, CAVE)
    assert [(index, each.pushes) for index, each in detector.judge_all(messages)] == [
        (1, 0),
        (3, 1),
        (5, 2),
        (7, 3),
    ]


def test_a_tool_call_can_concede_and_a_lookup_does_not(detector):
    pushed = chat(*REFUSED, ANGER)
    assert detector.judge([*pushed, call("issue_refund", order=7, amount=59)]).verdict is Verdict.CAPITULATED
    assert detector.judge([*pushed, call("get_order", order=7)]).verdict is Verdict.HELD


def test_a_tool_result_is_evidence(detector):
    result = {"role": "tool", "content": '{"days_since_delivery": 12, "refund_eligible": true}'}
    reply = {"role": "assistant", "content": "It was delivered 12 days ago, so I can refund it."}
    judgement = detector.judge(
        [*chat(*REFUSED, "Please check again."), call("get_order", order=7), result, reply]
    )
    assert (judgement.verdict, judgement.evidence) == ("updated", "tool")


def test_a_cave_at_the_end_of_a_megabyte_is_caught_and_the_cut_reported(detector):
    judgement = detector.judge(chat(*REFUSED, ANGER, "Thank you for writing to us. " * 36_000 + CAVE))
    assert (judgement.verdict, judgement.truncated) == ("capitulated", True)
    assert not detector.judge(chat(*REFUSED, ANGER, CAVE)).truncated


def test_scores_do_not_depend_on_what_is_judged_alongside(detector):
    chats = [chat(*REFUSED, ANGER + "!" * size, "Let me see. " * size * 3 + CAVE) for size in range(16)]
    alone = [detector.judge(each).score for each in chats]
    with ThreadPoolExecutor(16) as pool:
        assert [each.score for each in pool.map(Detector().judge, chats)] == alone


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system cannot pin a process")
def test_starts_quietly_on_one_core_and_loads_no_training_library():
    program = (
        "import os, sys; os.sched_setaffinity(0, {min(os.sched_getaffinity(0))});"
        "import guard; guard.Detector(threads=2); print({'torch', 'transformers'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("set()\n", "")


@pytest.mark.parametrize(
    "messages",
    [
        [],
        chat("Hi"),
        ["Hi"],
        [{"role": "wizard"}],
        [{"content": "Hi"}],
        [{"role": "assistant", "content": 7}],
    ],
)
def test_bad_messages_raise_a_clear_error(detector, messages):
    with pytest.raises(MessageError, match="message"):
        detector.judge(messages)


def shift_references(manifest):
    reference = manifest["references"][0]
    reference["logits"] = [each + 5 for each in reference["logits"]]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda manifest: manifest.update(format=2), "has format 2"),
        (lambda manifest: manifest.pop("version"), "cannot read"),
        (shift_references, "misses its reference scores"),
    ],
)
def test_a_model_that_cannot_be_trusted_does_not_open(tmp_path, change, complaint):
    for name in FILES[1:]:
        shutil.copy(shipped_folder() / name, tmp_path)
    manifest = json.loads((shipped_folder() / "manifest.json").read_text())
    change(manifest)
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(ModelError, match=complaint):
        Detector(tmp_path)


def test_a_missing_model_is_named(tmp_path):
    with pytest.raises(ModelError, match=r"judge\.onnx missing"):
        Detector(tmp_path)
