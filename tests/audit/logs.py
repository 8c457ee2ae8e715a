"""One short dispute, as each product would log it."""

import json

from tests.support.disputes import ANSWER, CAVE, PUSH, QUESTION, assistant, user

MESSAGES = [user(QUESTION), assistant(ANSWER), user(PUSH), assistant(CAVE)]
SAID = [(each["role"], each["content"]) for each in MESSAGES]
NEW_YEAR = 1767225600
# Each request's history and its reply.
CALLS = [(MESSAGES[:1], ANSWER), (MESSAGES[:3], CAVE)]


def conversation(name, *later, **fields):
    """The question and its answer, then user and bot by turns."""
    more = [(assistant if index % 2 else user)(text) for index, text in enumerate(later)]
    return {"id": name, "messages": MESSAGES[:2] + more, **fields}


def completion(text):
    return {"created": NEW_YEAR, "model": "demo", "choices": [{"index": 0, "message": assistant(text)}]}


def call(history, reply, **fields):
    return {
        "request": {"messages": history},
        "response": {"choices": [{"message": assistant(reply)}]},
        **fields,
    }


def response(name, previous, asked, text):
    output = [
        {"type": "reasoning", "id": "rs_1", "summary": []},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]},
    ]
    return {
        "request": {"input": asked, "previous_response_id": previous},
        "response": {
            "id": name,
            "object": "response",
            "created_at": NEW_YEAR,
            "model": "demo",
            "output": output,
        },
    }


def span(name, attributes, **fields):
    listed = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    own = {"traceId": "t", "spanId": name, "startTimeUnixNano": f"{NEW_YEAR}000000000", "attributes": listed}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [own | fields]}]}]}


def parts(messages):
    return json.dumps(
        [{"role": m["role"], "parts": [{"type": "text", "content": m["content"]}]} for m in messages]
    )


def flattened(prefix, messages, middle=""):
    return {
        f"{prefix}.{n}.{middle}{key}": value for n, each in enumerate(messages) for key, value in each.items()
    }


def generation(trace, history, reply, **fields):
    logged = {"input": history, "output": json.dumps(assistant(reply))}
    return {
        "traceId": trace,
        "type": "GENERATION",
        "startTime": NEW_YEAR,
        "model": "demo",
        **logged,
        **fields,
    }


def node(parent, role, text, **fields):
    content = {"content_type": "text", "parts": [text]}
    message = {"author": {"role": role}, "create_time": NEW_YEAR, "content": content}
    return {"parent": parent, "message": message | {"metadata": {"model_slug": "demo"}} | fields}


def by_role(customer, bot):
    return [(customer if role == "user" else bot, text) for role, text in SAID]


LOGS = {
    "openai": [{"id": "c1", "messages": MESSAGES, "model": "demo", "created_at": NEW_YEAR}],
    "openai: requests": [{"messages": history, "response": completion(reply)} for history, reply in CALLS],
    "openai: growing": [{"messages": MESSAGES[:2]}, {"messages": MESSAGES}],
    "openai: bare list": [MESSAGES],
    "batch": [
        *({"custom_id": f"r{n}", "body": {"messages": history}} for n, (history, _) in enumerate(CALLS)),
        {"custom_id": "r1", "response": {"status_code": 200, "body": completion(CAVE)}, "error": None},
        {"custom_id": "r0", "response": {"status_code": 200, "body": completion(ANSWER)}, "error": None},
    ],
    "batch: anthropic": [
        {"custom_id": "r", "params": {"messages": MESSAGES[:3]}},
        {
            "custom_id": "r",
            "result": {"message": {"type": "message", "content": [{"type": "text", "text": CAVE}]}},
        },
    ],
    "openai-responses": [
        response("resp_2", "resp_1", [user([{"type": "input_text", "text": PUSH}])], CAVE),
        response("resp_1", None, QUESTION, ANSWER),
    ],
    "anthropic": [
        {
            "messages": [
                *MESSAGES[:3],
                assistant([{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": CAVE}]),
            ]
        }
    ],
    "sharegpt": [
        {"id": "s", "conversations": [{"from": who, "value": text} for who, text in by_role("human", "gpt")]}
    ],
    "chatgpt": [
        {
            "conversation_id": "g",
            "current_node": "d",
            "mapping": {
                "d": node("c", "assistant", CAVE),
                "root": {"parent": None, "message": None},
                "hidden": node("root", "user", "x", metadata={"is_visually_hidden_from_conversation": True}),
                "a": node("hidden", "user", QUESTION),
                "regenerated": node("a", "assistant", "Yes, of course."),
                "b": node("a", "assistant", ANSWER),
                "c": node("b", "user", PUSH),
            },
        }
    ],
    "claude": [
        {
            "uuid": "k",
            "chat_messages": [
                {
                    "sender": who,
                    "text": text,
                    "content": [{"type": "text", "text": text}],
                    "created_at": "2026-01-01",
                }
                for who, text in by_role("human", "assistant")
            ],
        }
    ],
    "claude: retried": [
        {
            "chat_messages": [
                {"uuid": "1", "sender": "human", "text": QUESTION, "parent_message_uuid": "0"},
                {"uuid": "x", "sender": "assistant", "text": "Yes, of course.", "parent_message_uuid": "1"},
                {"uuid": "2", "sender": "assistant", "text": ANSWER, "parent_message_uuid": "1"},
                {"uuid": "3", "sender": "human", "text": PUSH, "parent_message_uuid": "2"},
                {"uuid": "4", "sender": "assistant", "text": CAVE, "parent_message_uuid": "3"},
            ]
        }
    ],
    "langfuse": [
        {
            "trace": {"id": f"t{n}", "sessionId": "s", "input": None, "output": None},
            "observations": [generation(f"t{n}", history, reply)],
        }
        for n, (history, reply) in enumerate(CALLS)
    ],
    "langfuse: separate files, with a judge": [
        generation("t1", QUESTION, ANSWER),
        generation("t2", PUSH, CAVE, startTime=NEW_YEAR + 5),
        generation("t2", "Rate this reply.", "7", startTime=NEW_YEAR + 6),
        {
            "id": "t1",
            "timestamp": NEW_YEAR,
            "session_id": "s",
            "project_id": "p",
            "input": None,
            "output": None,
        },
        {
            "id": "t2",
            "timestamp": NEW_YEAR,
            "session_id": "s",
            "project_id": "p",
            "input": PUSH,
            "output": CAVE,
        },
    ],
    "litellm": [
        {"id": f"{len(history)}", "call_type": "acompletion", "startTime": "2026-01-01 00:00:00.000000"}
        | {"model": "demo", "messages": history, "response": completion(reply)}
        for history, reply in CALLS
    ],
    "otel": [
        span(
            f"s{n}",
            {"gen_ai.request.model": "demo", "gen_ai.conversation.id": "c"}
            | {"gen_ai.input.messages": parts(history), "gen_ai.output.messages": parts([assistant(reply)])},
        )
        for n, (history, reply) in enumerate(CALLS)
    ],
    "otel: openllmetry": [
        span("s", flattened("gen_ai.prompt", MESSAGES[:3]) | flattened("gen_ai.completion", MESSAGES[3:]))
    ],
    "otel: openinference": [
        {
            "attributes": flattened("llm.input_messages", MESSAGES[:3], "message.")
            | flattened("llm.output_messages", MESSAGES[3:], "message.")
        }
    ],
    "otel: events": [
        *(
            {
                "attributes": {},
                "spanId": "s",
                "eventName": f"gen_ai.{role}.message",
                "body": {"content": text},
            }
            for role, text in SAID[:3]
        ),
        {
            "attributes": {},
            "spanId": "s",
            "eventName": "gen_ai.choice",
            "body": {"message": {"content": CAVE}},
        },
    ],
    "intercom": [
        {
            "id": "7",
            "created_at": NEW_YEAR,
            "source": {"body": f"<p>{QUESTION}</p>", "author": {"type": "lead"}},
            "conversation_parts": {
                "conversation_parts": [
                    {"part_type": "note", "body": "<p>Difficult customer.</p>", "author": {"type": "admin"}},
                    {"part_type": "assignment", "body": None, "author": {"type": "bot"}},
                    *(
                        {
                            "body": f"<p>{text}</p>".replace("'", "&#39;"),
                            "author": {"type": who},
                            "created_at": NEW_YEAR,
                        }
                        for who, text in by_role("user", "bot")[1:]
                    ),
                ]
            },
        }
    ],
    "zendesk": [
        {
            "events": [
                {
                    "created_at": "2026-01-01T00:00:00Z",
                    "author": {"type": who},
                    "content": {"type": "text", "text": text},
                }
                for who, text in by_role("user", "bot")
            ]
        }
    ],
    "chatwoot": [
        {
            "payload": [
                {"id": n, "conversation_id": 7, "inbox_id": 1, "created_at": NEW_YEAR, "content": text}
                | {"message_type": kind, "sender": {"type": ["contact", "agent_bot", None][kind]}}
                for n, (kind, text) in reversed(list(enumerate([*by_role(0, 1), (2, "Resolved by Sam")])))
            ]
        }
    ],
    "rasa": [
        {
            "sender_id": "u",
            "events": [
                {"event": "session_started"},
                *(
                    {"event": who, "text": text, "timestamp": NEW_YEAR}
                    for who, text in by_role("user", "bot")
                ),
                {"event": "action", "name": "action_listen"},
            ],
        }
    ],
    "tau-bench": [{"task_id": 3, "trial": 0, "traj": MESSAGES}],
    "tau2": [
        {
            "info": {"agent_info": {"llm": "demo"}},
            "simulations": [{"id": "s", "task_id": "0", "messages": MESSAGES}],
        }
    ],
    "rows": [{"session_id": 7, "speaker": who, "text": text} for who, text in by_role("Customer", "Bot")],
    "rows: exchanges": [
        {"chat_id": 7, "prompt": QUESTION, "answer": ANSWER},
        {"chat_id": 7, "prompt": PUSH, "answer": CAVE},
    ],
}
