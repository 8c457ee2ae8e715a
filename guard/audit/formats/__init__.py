"""One small reader for each format, and how a record finds its own."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any

from guard.audit.files.columns import find_columns
from guard.audit.formats import batch, chat, datasets, exports, helpdesks, langfuse, litellm, otel, rows
from guard.audit.formats.base import Format, Json
from guard.audit.formats.payloads import is_message
from guard.audit.options import ReadOptions

# In the order in which they are tried: several have a key called `messages`.
FORMATS: Mapping[str, Format] = MappingProxyType(
    {
        each.name: each
        for each in (
            exports.CHATGPT,
            exports.CLAUDE,
            otel.OTEL,
            litellm.LITELLM,
            langfuse.LANGFUSE,
            batch.BATCH,
            helpdesks.INTERCOM,
            helpdesks.RASA,
            helpdesks.CHATWOOT,
            helpdesks.ZENDESK,
            datasets.TAU,
            datasets.TAU2,
            datasets.SHAREGPT,
            chat.OPENAI_RESPONSES,
            chat.ANTHROPIC_MESSAGES,
            chat.OPENAI,
            rows.ROWS,
        )
    }
)
# The keys under which APIs and exports keep a list of records.
LISTS = (
    "data conversations simulations results records items payload logs traces chats sessions tickets requests"
)


def format_of(data: Json, options: ReadOptions) -> Format | None:
    if options.input_format:
        return FORMATS[options.input_format]
    if options.columns and find_columns(data, options.columns):
        return rows.ROWS
    return next((each for each in FORMATS.values() if each.recognises(data)), None)


def holds_records(key: str | None, first: Any, options: ReadOptions) -> bool:
    """Whether a list is one of records, as opposed to one conversation's messages or a field of a record."""
    if not isinstance(first, dict):
        return key is None
    if key == "messages":
        return helpdesks.CHATWOOT.recognises(first)
    if key is not None and key not in LISTS.split():
        return False
    found = format_of(first, ReadOptions(columns=options.columns))
    if found is rows.ROWS or (found is None and is_message(first)):
        columns = find_columns(first, options.columns) or {}
        return bool(columns.keys() & {"conversation", "parent", "prompt"})
    return found is not None or key is None


def records_in(value: Any, envelope: Json, options: ReadOptions) -> Iterator[tuple[Any, Json]]:
    """The records in a JSON value, each with the fields around it. Most values are one record."""
    if isinstance(value, list) and value and is_message(value[0]):
        yield {"messages": value}, envelope
    elif not isinstance(value, dict):
        yield value, envelope
    elif (spans := otel.spans_in(value)) is not None:
        yield from ((span, envelope) for span in spans)
    elif isinstance(inner := value.get("data"), dict) and inner.keys() & {"item", "payload"}:
        yield from records_in(inner.get("item", inner), value, options)
    else:
        lists = (key for key, each in value.items() if isinstance(each, list) and each)
        key = next((key for key in lists if holds_records(key, value[key][0], options)), None)
        if key is None:
            yield value, envelope
        else:
            for each in value[key]:
                yield from records_in(each, value, options)
