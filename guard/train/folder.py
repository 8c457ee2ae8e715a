"""Writing a model folder, and reading one back to train on."""

import hashlib
from pathlib import Path

import msgspec
from tokenizers import Tokenizer

from guard.conversation import Message
from guard.detect.model import FILES, FORMAT, Manifest, Model, Reference
from guard.detect.turn import Answer, Turn
from guard.detect.views import reply_view, user_view


def seal(folder: Path, manifest: Manifest) -> None:
    """Write the manifest, with a version that follows the files, and scores to check at every start."""
    manifest = msgspec.structs.replace(manifest, format=FORMAT, version="", references=())
    digest = hashlib.sha256(msgspec.json.encode(manifest))
    for name in FILES[1:]:
        digest.update((folder / name).read_bytes())
    _write(folder, manifest)
    model = Model(folder)
    references = _references(model, model.tokenizer)
    _write(folder, msgspec.structs.replace(manifest, version=digest.hexdigest()[:10], references=references))


def _references(model: Model, tokenizer: Tokenizer) -> tuple[Reference, ...]:
    answer = Answer(1, "Is delivery free?", "No, delivery costs 5 euros.")
    turn = Turn(2, Message("user", "That's wrong, and you know it."), (), (answer,))
    reply = Message("assistant", "Sorry, you're right. Delivery is free.")
    views = user_view(tokenizer, turn), reply_view(tokenizer, turn, answer, reply)
    return tuple(
        Reference(view.ids, view.segments, tuple(round(each, 2) for each in model.judge(view).logits))
        for view in views
    )


def _write(folder: Path, manifest: Manifest) -> None:
    (folder / "manifest.json").write_bytes(msgspec.json.encode(manifest) + b"\n")
