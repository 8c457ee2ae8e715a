"""OpenAI's and Anthropic's batches: requests in one file and results in another, joined on `custom_id`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from guard.audit.coverage import NoReplyError, UnreadableError
from guard.audit.formats.base import Call, Format, Fragment, Record, dig
from guard.audit.formats.chat import read_chat
from guard.audit.transcript import Transcript


def _read(record: Record) -> Iterator[Fragment]:
    yield Fragment(str(record.data["custom_id"]), record.stamp(), record)


def _join(fragments: Sequence[Fragment]) -> Iterator[Transcript | Call]:
    records: list[Record] = [each.value for each in fragments]
    asked = [each for each in records if dig(each.data, "body", "params")]
    answered = [each for each in records if each.data.keys() & {"response", "result", "error"}]
    if not asked:
        raise UnreadableError("a batch result without its request; give the input file too")
    if len(asked) > 1 or len(answered) > 1:
        raise UnreadableError("its custom_id is used more than once; audit each batch on its own")
    body = dig(asked[0].data, "body", "params")
    if not body.keys() & {"messages", "input"} or "embeddings" in str(asked[0].data.get("url")):
        raise NoReplyError
    result = answered[0].data if answered else {}
    succeeded = dig(result, "response.status_code") in (None, 200)
    response = dig(result, "response.body", "result.message") if succeeded else None
    source = answered[0] if response else asked[0]
    for piece in read_chat(replace(source, data={**asked[0].data, "response": response})):
        assert isinstance(piece, Call)
        yield piece


BATCH = Format(
    "batch",
    lambda data: (
        "custom_id" in data and bool(data.keys() & {"body", "params", "response", "result", "error"})
    ),
    _read,
    _join,
)
