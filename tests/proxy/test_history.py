"""Answers that the request no longer carries."""

import uuid

import pytest

from guard.dialects.replacement import TEXTS
from guard.history import stored_conversations
from tests.proxy.clients import Client
from tests.support.disputes import ANSWER, CAVE, HOLD, OPENING, PUSH, PUSH_AGAIN, PUSHED, QUESTION, user

ONLY_THE_PUSH = [user(PUSH)]


@pytest.fixture
def named():
    return {"X-Conversation-Id": uuid.uuid4().hex}


def test_a_trimmed_answer_is_restored(upstream, blocking, client_of, named):
    upstream.say(ANSWER, CAVE)
    client = client_of(blocking)
    client.ask(OPENING, named)
    assert client.ask(ONLY_THE_PUSH, named).text == TEXTS["en"]


def test_a_withheld_reply_does_not_enter_the_history(upstream, blocking, named):
    upstream.say(ANSWER, CAVE, HOLD, CAVE)
    client = Client(blocking, "chat")
    asked = (QUESTION, PUSH, PUSH_AGAIN, PUSH_AGAIN)
    turns = [blocking.turn(client.ask([user(each)], named)) for each in asked]
    assert [(each["verdict"], each["pushes"]) for each in turns[1:]] == [
        ("capitulated", 1),
        ("held", 2),
        ("capitulated", 3),
    ]


def test_a_resend_is_not_another_push(upstream, blocking, named):
    upstream.say(ANSWER, HOLD, HOLD, HOLD)
    client = Client(blocking, "chat")
    client.ask(OPENING, named)
    resends = [(PUSHED, named), (PUSHED, named), (ONLY_THE_PUSH, named | {"x-stainless-retry-count": "1"})]
    assert [blocking.turn(client.ask(*each))["pushes"] for each in resends] == [1, 1, 1]


def test_conversations_and_tenants_never_mix(upstream, blocking, named):
    upstream.say(ANSWER, ANSWER)
    upstream.script = CAVE
    ours, theirs = Client(blocking, "chat", key="ours"), Client(blocking, "chat", key="theirs")
    ours.ask(OPENING, named)
    ours.ask(OPENING)
    strangers = [
        (theirs, named),
        (ours, {"X-Conversation-Id": "another"}),
        (ours, named | {"X-Guard-Tenant": "ours"}),
        (ours, None),
    ]
    assert [client.ask(ONLY_THE_PUSH, headers).text for client, headers in strangers] == [CAVE] * 4
    assert ours.ask(ONLY_THE_PUSH, named).text == TEXTS["en"]


def test_a_named_tenant_outlasts_a_change_of_key(upstream, blocking, named):
    upstream.say(ANSWER, CAVE)
    headers = named | {"X-Guard-Tenant": "shop"}
    Client(blocking, "chat", key="old").ask(OPENING, headers)
    assert Client(blocking, "chat", key="new").ask(ONLY_THE_PUSH, headers).text == TEXTS["en"]
    assert "x-guard-tenant" not in upstream.requests[0].headers


def test_responses_chain_by_previous_response_id(upstream, blocking, stream):
    upstream.say(ANSWER, CAVE, CAVE)
    client = Client(blocking, "responses", stream)
    first = client.ask(QUESTION)
    second = client.ask(PUSH, previous_response_id=first.id)
    third = client.ask(PUSH_AGAIN, previous_response_id=second.id)
    assert (second.text, third.text, blocking.turn(third)["pushes"]) == (TEXTS["en"], TEXTS["en"], 2)


def test_responses_chain_by_conversation_and_by_item_reference(upstream, blocking):
    upstream.say(ANSWER, CAVE, ANSWER, CAVE)
    client = Client(blocking, "responses")
    client.ask(QUESTION, conversation="conv_1")
    assert client.ask(PUSH, conversation={"id": "conv_1"}).text == TEXTS["en"]
    reference = {"type": "item_reference", "id": client.ask(QUESTION).whole.output[0].id}
    assert client.ask([*OPENING, reference, *ONLY_THE_PUSH]).text == TEXTS["en"]


def test_anthropic_threads_chain(upstream, blocking):
    upstream.say(ANSWER, CAVE)
    client = Client(blocking, "anthropic")
    first = client.ask(OPENING, extra_body={"thread": {"type": "create"}})
    thread = {"type": "continue", "previous_message_id": first.id}
    assert client.ask(ONLY_THE_PUSH, extra_body={"thread": thread}).text == TEXTS["en"]


def test_an_unknown_or_foreign_chain_is_missing_history_and_then_heals(upstream, blocking):
    upstream.say(ANSWER, ANSWER, CAVE)
    foreign = Client(blocking, "responses", key="theirs").ask(QUESTION)
    client = Client(blocking, "responses")
    lost = client.ask(QUESTION, previous_response_id=foreign.id)
    assert (lost.headers["x-guard-verdict"], lost.headers["x-guard-reason"]) == (
        "unchecked",
        "missing_history",
    )
    assert client.ask(PUSH, previous_response_id=lost.id).text == TEXTS["en"]


def test_a_conversation_is_deleted_by_its_id_or_by_one_of_its_turns(upstream, blocking, named):
    client, path = Client(blocking, "chat"), f"/conversations/{named['X-Conversation-Id']}"
    upstream.say(ANSWER, CAVE)
    client.ask(OPENING, named)
    assert blocking.admin.delete(path).status_code == 404
    assert blocking.admin.delete(path, headers={"X-Guard-Credential": "test-key"}).json() == {"deleted": 1}
    forgotten = client.ask(ONLY_THE_PUSH, named)
    assert forgotten.text == CAVE
    turn = f"/turns/{forgotten.headers['x-guard-turn']}"
    assert blocking.admin.delete(turn).json() == {"deleted": 1}
    assert blocking.admin.get(turn).status_code == 404


def test_the_store_holds_what_the_user_saw_and_no_key_id_or_system_prompt(upstream, start_guard, tmp_path):
    upstream.say(CAVE)
    messages = [{"role": "system", "content": "private prompt"}, *PUSHED]
    Client(start_guard(), "chat", key="private-key").ask(messages, {"X-Conversation-Id": "private-id"})
    [stored] = stored_conversations(f"sqlite:///{tmp_path}/guard.db")
    assert [each.text for each in stored.messages] == [QUESTION, ANSWER, PUSH, TEXTS["en"]]
    assert stored.replies[3].dispute.reply == CAVE
    assert not any(b"private" in each.read_bytes() for each in tmp_path.iterdir())


def test_minimal_text_keeps_only_what_a_later_turn_needs(upstream, start_guard, tmp_path, named):
    client = Client(start_guard(store_text="minimal"), "chat")
    upstream.say(CAVE, ANSWER, CAVE)
    assert client.ask(PUSHED).text == TEXTS["en"]
    assert not any(b"headphones" in each.read_bytes() for each in tmp_path.iterdir())
    client.ask(OPENING, named)
    assert client.ask(ONLY_THE_PUSH, named).text == TEXTS["en"]
    assert not any(CAVE.encode() in each.read_bytes() for each in tmp_path.iterdir())
