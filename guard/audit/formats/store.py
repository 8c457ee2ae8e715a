"""The guard's own history store."""

from collections.abc import Iterator

import msgspec

from guard.audit.formats.base import Record
from guard.audit.options import ReadOptions
from guard.audit.transcript import Stamp, Transcript, digest
from guard.history import stored_conversations


def read_store(url: str, name: str, options: ReadOptions) -> Iterator[list[Transcript]]:
    """Each stored branch. Where the guard withheld a reply, that reply is audited: it is what the bot did."""
    for number, stored in enumerate(stored_conversations(url), 1):
        shown: dict[int, Stamp] = {}
        transcripts = []
        conversation = next(iter(stored.replies.values())).conversation
        key = digest("store", conversation)
        for index, turn in stored.replies.items():
            record = Record(name, number, msgspec.structs.asdict(turn), options, {})
            stamp = record.stamp(turn.time, turn.model)
            if turn.dispute and turn.action in ("blocked", "retried"):
                withheld = (*stored.messages[:index], turn.dispute.messages[-1])
                transcripts.append(Transcript(conversation, withheld, {index: stamp}, key))
                stamp = stamp._replace(counted=False)
            shown[index] = stamp._replace(orphan="history" in turn.reason)
        yield [Transcript(conversation, stored.messages, shown, key), *transcripts]
