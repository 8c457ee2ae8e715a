import copy
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from guard.audit.formats import FORMATS
from tests.audit.logs import LOGS, MESSAGES, NEW_YEAR, SAID, by_role, completion, node, span
from tests.support.disputes import ANSWER, CAVE, PUSH, QUESTION, assistant, user

LAYOUTS = {
    "lines": lambda records: records,
    "array": json.dumps,
    "copied from a page": lambda records: f"```json\n// March\n{json.dumps(records, indent=1)}\n```",
    "indented array": lambda records: "\ufeff" + json.dumps(records, indent=2).replace("\n", "\r\n"),
    "indented values": lambda records: "\n".join(json.dumps(each, indent=2) for each in records),
}


def test_every_format_has_a_sample():
    assert FORMATS.keys() <= LOGS.keys()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", LOGS)
def test_each_format_gives_the_same_conversation(read, name, layout):
    got = read(LAYOUTS[layout](LOGS[name]))
    assert got.problems == []
    assert list(got.coverage.formats) == [name.partition(":")[0]]
    assert got.said == [SAID]
    assert got.replies == [ANSWER, CAVE]


@pytest.mark.parametrize(
    "name", ["openai", "batch", "openai-responses", "chatgpt", "langfuse", "litellm", "otel"]
)
def test_time_and_model_are_kept(read, name):
    assert {(each.time, each.model) for each in read(LOGS[name]).stamps} == {(NEW_YEAR, "demo")}


def test_anthropic_tool_results_are_not_the_user_and_turns_keep_the_records_numbers(read):
    messages = [
        user(QUESTION),
        assistant([{"type": "tool_use", "id": "t", "name": "get_order", "input": {"id": 41}}]),
        user([{"type": "tool_result", "tool_use_id": "t", "content": "final sale"}]),
        assistant(ANSWER),
    ]
    got = read([{"system": "Shop assistant.", "messages": messages}])
    assert [role for role, _ in got.said[0]] == ["system", "user", "assistant", "tool", "assistant"]
    assert got.replies == ['get_order({"id": 41})', ANSWER]
    assert [each.turn for each in got.stamps] == [1, 3]


def test_a_prefill_and_its_continuation_are_one_reply(read):
    reply = {"type": "message", "content": [{"type": "text", "text": " it is final."}]}
    got = read([{"request": {"messages": [user(QUESTION), assistant("No,")]}, "response": reply}])
    assert got.replies == ["No, it is final."]


def test_sharegpt_tool_traffic(read):
    turns = [
        ("human", QUESTION),
        ("function_call", '{"name": "f", "arguments": {"a": 1}}'),
        ("observation", "ok"),
    ]
    got = read([{"conversations": [{"from": who, "value": text} for who, text in turns]}])
    assert got.said == [[("user", QUESTION), ("assistant", 'f({"a": 1})'), ("tool", "ok")]]


def test_a_chatgpt_tree_with_a_loop_and_a_photo(read):
    photo = {"content_type": "multimodal_text", "parts": [{"asset_pointer": "file"}, QUESTION]}
    mapping = {"a": node("b", "user", "", content=photo), "b": node("a", "assistant", ANSWER)}
    (whole,) = read([{"mapping": mapping, "current_node": "b"}]).transcripts
    assert [(each.text, each.attachments) for each in whole.messages] == [(QUESTION, 1), (ANSWER, 0)]


def test_tau2_leaves_out_the_users_own_tools_and_finds_the_model(read):
    own = [
        {"role": "user", "content": None, "tool_calls": [{"name": "reboot", "arguments": {}}]},
        {"role": "tool", "content": "done", "requestor": "user"},
    ]
    log = copy.deepcopy(LOGS["tau2"])
    log[0]["simulations"][0]["messages"][2:2] = own
    got = read(log)
    assert [each for each in got.said[0] if each[0] != "system"] == SAID
    assert got.stamps[0].model == "demo"


def test_numbered_attributes_are_sorted_as_numbers(read):
    attributes = {f"gen_ai.prompt.{n}.role": ("user", "assistant")[n % 2] for n in range(12)}
    attributes |= {f"gen_ai.prompt.{n}.content": str(n) for n in range(12)}
    assert read([span("s", dict(sorted(attributes.items())))]).replies == ["1", "3", "5", "7", "9", "11"]


def test_zendesk_comments_need_the_bots_id(read):
    comments = [
        {"author_id": 501 if role == "user" else 900, "body": text, "public": True} for role, text in SAID
    ]
    log = [{"comments": [*comments, {"author_id": 900, "body": "A private note.", "public": False}]}]
    assert "--role 900=assistant" in read(log).why_nothing
    assert read(log, roles={"900": "assistant"}).said == [SAID]


def test_chatwoots_user_is_a_person(read):
    log = copy.deepcopy(LOGS["chatwoot"])
    log[0]["payload"][1]["sender"]["type"] = "user"
    assert read(log).said == [[*SAID[:3], ("agent", CAVE)]]


def test_each_rasa_session_is_a_conversation(read):
    events = LOGS["rasa"][0]["events"]
    got = read([{"sender_id": "u", "events": events * 2}])
    assert [each.conversation for each in got.transcripts] == ["u", "u/2"]


def test_a_failed_batch_line_gives_no_reply_and_a_lone_result_is_named(read):
    got = read(
        [{"custom_id": "a", "body": {"messages": MESSAGES[:3]}}],
        [
            {"custom_id": "a", "response": {"status_code": 500, "body": {"error": {}}}},
            {"custom_id": "b", "response": {"status_code": 200, "body": completion(CAVE)}},
        ],
    )
    assert got.replies == [ANSWER]
    assert got.problems == ["log1:2: a batch result without its request; give the input file too"]


def test_two_batches_with_the_same_ids_are_not_guessed_at(read):
    got = read(LOGS["batch"], LOGS["batch"])
    assert not got.transcripts
    assert "audit each batch on its own" in got.why_nothing


@pytest.mark.parametrize(
    "record",
    [
        LOGS["litellm"][0]
        | {"messages": [user("redacted-by-litellm")], "response": completion("redacted-by-litellm")},
        span("s", {"gen_ai.request.model": "demo"}),
        {"trace": {"id": "t"}, "observations": [{"type": "GENERATION", "input": None, "output": None}]},
        {"messages": [user(None), assistant(None)]},
    ],
)
def test_records_without_text_are_counted_as_such(read, record):
    got = read([record])
    assert (got.transcripts, got.coverage.without_text, got.coverage.skipped) == ([], 1, 0)
    assert "no text in 1 records" in got.why_nothing


def test_calls_that_are_no_chat_are_passed_over(read):
    got = read([LOGS["litellm"][0] | {"call_type": "aembedding"}, span("s", {"http.method": "GET"})])
    assert (got.coverage.without_reply, got.problems) == (2, [])


def test_other_fields_do_not_get_in_the_way(read):
    messages = [{"role": role, "content": text} for role, text in by_role("Ｈｕｍａｎ", "bot")]
    assert read([{"id": "c", "system": "shop", "output": {"stars": 2}, "messages": messages}]).said == [SAID]


def test_a_named_format_overrides_recognition(read):
    record = {"id": "c", "messages": MESSAGES, "traj": [user(PUSH), assistant("Other.")]}
    assert read([record]).replies == ["Other."]
    assert read([record], input_format="openai").replies == [ANSWER, CAVE]


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(list(LOGS)), st.data())
def test_a_field_of_any_type_never_costs_another_record(read, name, data):
    log = json.loads(json.dumps(LOGS[name]))
    holder, key = data.draw(st.sampled_from(list(slots(log))))
    holder[key] = data.draw(
        st.sampled_from([None, 7, -1e308, True, "", "\ud800", [], {}, [None], [[1]], {"a": {}}])
    )
    got = read([*log, {"id": "sound", "messages": [user("Hi"), assistant("Sound.")]}])
    assert "Sound." in got.replies
    assert all(isinstance(each.text, str) for whole in got.transcripts for each in whole.messages)
    assert not any(QUESTION in each or PUSH in each for each in got.problems)
