"""`GuardMiddleware` around someone's own app."""

import runpy
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.responses import JSONResponse, PlainTextResponse, StreamingResponse
from starlette.routing import Route
from starlette.testclient import TestClient

from guard import GuardMiddleware
from guard.dialects.replacement import TEXTS
from tests.proxy.clients import PATHS, raw_request
from tests.support import wire
from tests.support.disputes import ANSWER, CAVE, HOLD, OPENING, PUSH, PUSHED, user
from tests.support.guards import PATIENT
from tests.support.servers import serving

CHAT = PATHS["chat"]


async def weak_bot(request):
    """Caves unless it is told to weigh evidence."""
    asked = await request.json()
    say = wire.Say(ANSWER if asked["messages"] == OPENING else HOLD if "evidence" in str(asked) else CAVE)
    if asked.get("stream"):
        return StreamingResponse(iter(wire.events("chat", say)), media_type="text/event-stream")
    return JSONResponse(wire.body("chat", say))


@pytest.fixture
def guarded(detector, tmp_path):
    def build(endpoint, **settings):
        settings |= PATIENT | {
            "store": f"sqlite:///{tmp_path}/guard.db",
            "block_threshold": detector.threshold,
        }
        middleware = [Middleware(GuardMiddleware, detector=detector, **settings)]
        return Starlette(routes=[Route(CHAT, endpoint, methods=["POST"])], middleware=middleware)

    return build


def test_the_example_blocks_a_cave_and_serves_metrics(upstream, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name, value in {
        "OPENAI_BASE_URL": f"{upstream.url}/v1",
        "OPENAI_API_KEY": "key",
        "GUARD_JUDGE_TIMEOUT": "60",
    }.items():
        monkeypatch.setenv(name, value)
    upstream.say(CAVE)
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/fastapi_app.py"))
    with serving(example["app"]) as url, httpx2.Client(base_url=url, timeout=60, trust_env=False) as client:
        assert (
            client.post("/chat", json={"messages": PUSHED}).json()["choices"][0]["message"]["content"]
            == TEXTS["en"]
        )
        assert "guard_pushes_before_caving_count 1.0" in client.get("/guard/metrics").text
        assert client.get("/guard/action").status_code == 403
        assert client.post("/chat", json={}).status_code == 422


def test_a_retry_calls_the_route_again(guarded, stream):
    with serving(guarded(weak_bot, action="retry")) as url:
        response = httpx2.post(
            url + CHAT, json=raw_request("chat", PUSHED, stream=stream), timeout=60, trust_env=False
        )
    assert (response.headers["x-guard-action"], response.headers["x-guard-retry-verdict"]) == (
        "retried",
        "held",
    )


def test_it_works_with_no_lifespan_and_a_new_event_loop_for_each_request(guarded):
    client = TestClient(guarded(weak_bot, action="block"), headers={"X-Conversation-Id": "1"})
    client.post(CHAT, json=raw_request("chat", OPENING))
    assert client.post(CHAT, json=raw_request("chat", [user(PUSH)])).headers["x-guard-action"] == "blocked"


@pytest.mark.parametrize("kind", ["text/plain", "text/event-stream"])
def test_a_reply_in_the_routes_own_form_passes_unchecked(guarded, kind):
    with TestClient(
        guarded(lambda request: PlainTextResponse("data: hi\n\nbye", media_type=kind), action="block")
    ) as client:
        response = client.post(CHAT, json=raw_request("chat", PUSHED))
    assert (response.text, response.headers["x-guard-reason"]) == ("data: hi\n\nbye", "unreadable_reply")


def test_an_app_may_be_started_twice_as_its_own_tests_do(guarded):
    app = guarded(weak_bot, action="block")
    for _ in range(2):
        with TestClient(app) as client:
            assert client.post(CHAT, json=raw_request("chat", PUSHED)).headers["x-guard-action"] == "blocked"


def test_the_routes_own_exception_is_not_swallowed(guarded):
    with TestClient(guarded(lambda request: 1 / 0)) as client, pytest.raises(ZeroDivisionError):
        client.post(CHAT, json=raw_request("chat", PUSHED))


def test_a_bad_keyword_is_named():
    with pytest.raises(ValueError, match="acton: is not a setting"):
        GuardMiddleware(weak_bot, acton="block")


def test_importing_guard_loads_no_web_stack():
    code = (
        "import guard, sys; print(sorted({'starlette', 'aiohttp', 'uvicorn', 'pydantic'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
