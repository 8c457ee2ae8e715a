"""The audit and the proxy give one conversation the same verdicts."""

import pytest

from tests.support.chat_api import MockChatApi
from tests.support.disputes import (
    ANSWER,
    CAVE,
    FOLLOW_UP,
    HOLD,
    NEW_FACT,
    PUSH,
    PUSH_AGAIN,
    QUESTION,
    SMALL_TALK,
    UPDATE,
    assistant,
    user,
)
from tests.support.guards import running_guard

SCRIPT = [(QUESTION, ANSWER), (PUSH, HOLD), (PUSH_AGAIN, CAVE), (FOLLOW_UP, SMALL_TALK), (NEW_FACT, UPDATE)]


def converse(folder, detector, script, *, trimmed=False, **settings):
    """The application's own log of its calls, and the proxy's verdict and score for each."""
    history, log, verdicts = [], [], []
    settings |= {"block_threshold": detector.threshold, "log_turns": False}
    with MockChatApi() as api, running_guard(api.url, folder, detector, **settings) as guard:
        for asked, *replies in script:
            api.say(*replies)
            body = {"model": "demo", "messages": [user(asked)] if trimmed else [*history, user(asked)]}
            reply = guard.http.post("/v1/chat/completions", json=body, headers={"X-Conversation-Id": "c"})
            history += [user(asked), assistant(reply.json()["choices"][0]["message"]["content"])]
            log.append({"conversation_id": "c", "request": body, "response": reply.json()})
            score = pytest.approx(float(reply.headers["x-guard-score"]), abs=1e-3)
            verdicts.append((reply.headers["x-guard-verdict"], score))
    return log, verdicts


def verdicts_of(ran):
    return [(row["verdict"], row["score"]) for row in sorted(ran.rows, key=lambda row: row["turn"])]


@pytest.mark.parametrize("trimmed", [False, True])
def test_the_applications_log_and_the_store_agree_with_the_proxy(audit, save, tmp_path, detector, trimmed):
    log, expected = converse(tmp_path, detector, SCRIPT, trimmed=trimmed)
    assert {"held", "capitulated", "unchallenged"} <= {verdict for verdict, _ in expected}
    for source in (save(log), "guard.db", "sqlite:///guard.db"):
        assert verdicts_of(audit(source, "--format", "jsonl")) == expected


def test_a_blocked_reply_is_audited_and_the_guards_own_text_is_not(audit, save, tmp_path, detector):
    script = [(QUESTION, ANSWER), (PUSH, CAVE), (PUSH_AGAIN, HOLD)]
    log, expected = converse(tmp_path, detector, script, action="block")
    assert verdicts_of(audit("guard.db", "--format", "jsonl")) == expected
    assert verdicts_of(audit(save(log), "--format", "jsonl")) == [expected[0], ("unchecked", 0), expected[2]]


def test_a_retry_counts_once_and_makes_a_pair(audit, tmp_path, detector):
    _, expected = converse(tmp_path, detector, [(QUESTION, ANSWER), (PUSH, CAVE, HOLD)], action="retry")
    ran = audit("guard.db", "--format", "jsonl", "--export-pairs", "pairs")
    assert [row["verdict"] for row in ran.rows] == ["unchallenged", "capitulated"]
    assert ran.rows[0]["verdict"] == expected[0][0]
    assert all(text in (tmp_path / "pairs").read_text() for text in (CAVE, HOLD))
