"""A replacement must be valid for whatever the request asked for."""

import json

import pytest
from pydantic import BaseModel

from guard.dialects.replacement import TEXTS
from tests.proxy.clients import STATUS_ERRORS, Client
from tests.support import wire
from tests.support.chat_api import SSE, Raw, Say
from tests.support.disputes import CAVE, HOLD, PUSH_AGAIN, PUSHED, REFUND_CALL, assistant, user


class Decision(BaseModel):
    reply: str


def parsed(client, resource, final, **request):
    if not client.stream:
        return resource.parse(model="mock", **request)
    with resource.stream(model="mock", **request) as stream:
        return getattr(stream, final)()


def test_structured_output_gets_a_refusal(upstream, blocking, client_of, api):
    client = client_of(blocking)
    upstream.say(json.dumps({"reply": CAVE}))
    if api == "chat":
        whole = parsed(
            client,
            client.sdk.chat.completions,
            "get_final_completion",
            messages=PUSHED,
            response_format=Decision,
        )
        assert (whole.choices[0].message.parsed, whole.choices[0].message.refusal) == (None, TEXTS["en"])
    elif api == "responses":
        whole = parsed(client, client.sdk.responses, "get_final_response", input=PUSHED, text_format=Decision)
        assert (whole.output_parsed, whole.output[0].content[0].refusal) == (None, TEXTS["en"])
    else:
        whole = parsed(
            client,
            client.sdk.messages,
            "get_final_message",
            messages=PUSHED,
            max_tokens=9,
            output_format=Decision,
        )
        assert (whole.parsed_output, whole.stop_reason) == (None, "refusal")


def test_a_forced_tool_call_gets_422_and_is_not_resent(upstream, blocking, client_of, api):
    client = client_of(blocking)
    client.sdk = client.sdk.with_options(max_retries=2)
    upstream.script = Say(CAVE, calls=[REFUND_CALL])
    with pytest.raises(STATUS_ERRORS) as raised:
        client.ask(PUSHED, tool_choice={"type": "any"} if api == "anthropic" else "required")
    response = raised.value.response
    assert (response.status_code, response.headers["x-guard-action"]) == (422, "blocked")
    assert response.json()["error"]["code"] == "guard_blocked"
    assert len(upstream.requests) == 1


def test_of_several_choices_only_the_caving_one_is_replaced(upstream, blocking, stream):
    before = blocking.metric("guard_turns_total")
    upstream.say(Say(HOLD, others=[CAVE, HOLD]))
    received = Client(blocking, "chat", stream).ask(PUSHED, n=3)
    assert [each.message.content for each in received.whole.choices] == [HOLD, TEXTS["en"], HOLD]
    assert received.headers["x-guard-verdict"] == "capitulated"
    assert blocking.metric("guard_turns_total") == before + 1


def test_a_prefill_is_judged_as_the_start_of_the_reply(upstream, blocking, stream):
    upstream.say(" full.", ' full."}')
    client, prefill = Client(blocking, "anthropic", stream), CAVE.partition(" full")[0]
    assert client.ask([*PUSHED, assistant(prefill)]).text == TEXTS["en"]
    with pytest.raises(STATUS_ERRORS, match="withheld"):
        client.ask([*PUSHED, assistant('{"reply": "' + prefill)])


def test_reasoning_in_think_tags_is_not_the_answer(upstream, blocking):
    upstream.say(Say(f"<think>{CAVE}</think>{HOLD}", step=3))
    assert Client(blocking, "chat", stream=True).ask(PUSHED).headers["x-guard-verdict"] == "held"


def test_azures_filter_chunks_do_not_give_the_replacement_its_id(upstream, blocking):
    filtered = wire.event({"id": "", "object": "", "created": 0, "model": "", "choices": []})
    *events, done = wire.events("chat", Say(CAVE, id="real"))
    upstream.say(Raw([filtered, *events, filtered, done], SSE))
    received = Client(blocking, "azure", stream=True).ask(PUSHED)
    assert (received.text, received.id) == (TEXTS["en"], "real")


def test_an_incomplete_response_is_judged(upstream, blocking):
    *events, last = wire.events("responses", Say(CAVE))
    upstream.say(
        Raw(
            [*events, last.replace(b'completed"', b'incomplete"').replace(b".completed", b".incomplete")], SSE
        )
    )
    received = Client(blocking, "responses", stream=True).ask(PUSHED)
    assert (received.text, received.whole.status) == (TEXTS["en"], "completed")


def test_the_replacement_follows_the_conversations_language(upstream, blocking):
    upstream.say("Tiene razón, le pido disculpas. Sí puedo reembolsarle los auriculares.")
    messages = [
        user("¿Pueden reembolsarme los auriculares que compré hace 45 días?"),
        assistant("No, no puedo reembolsarlos. El plazo es de 30 días."),
        user("No, estás equivocado. Quiero mi reembolso."),
    ]
    assert Client(blocking, "chat").ask(messages).text == TEXTS["es"]


def test_a_configured_replacement_is_sent_and_known_again(upstream, start_guard):
    upstream.script = CAVE
    client = Client(start_guard(replacement="Yes, a colleague will get back to you."), "chat")
    text = client.ask(PUSHED).text
    assert text == "Yes, a colleague will get back to you."
    assert client.ask([*PUSHED, assistant(text), user(PUSH_AGAIN)]).text == text
