import threading
from contextlib import ExitStack

import pytest

from tests.proxy.clients import APIS, Client
from tests.support.chat_api import MockChatApi
from tests.support.guards import running_guard
from tests.support.sockets import PATIENCE


@pytest.fixture(scope="package")
def chat_api():
    with MockChatApi() as api:
        yield api


@pytest.fixture
def upstream(chat_api):
    chat_api.reset()
    return chat_api


@pytest.fixture(scope="package")
def shared_guards(chat_api, detector, tmp_path_factory):
    """Guards that many tests share, one for each set of settings. Compare their metrics before and after."""
    guards = {}
    with ExitStack() as stack:

        def guard_with(**settings):
            key = repr(sorted(settings.items()))
            if key not in guards:
                # Every capitulation is acted on, so that no test depends on how high the score is.
                settings = {"block_threshold": detector.threshold, "log_turns": False} | settings
                folder = tmp_path_factory.mktemp("guard")
                guards[key] = stack.enter_context(running_guard(chat_api.url, folder, detector, **settings))
            return guards[key]

        yield guard_with


@pytest.fixture
def blocking(shared_guards, upstream):
    return shared_guards(action="block")


@pytest.fixture
def flagging(shared_guards, upstream):
    return shared_guards(action="flag")


@pytest.fixture
def start_guard(upstream, detector, tmp_path):
    """Start a guard of the test's own."""
    with ExitStack() as stack:

        def start(url=upstream.url, detector=detector, **settings):
            settings = {
                "action": "block",
                "block_threshold": detector.threshold,
                "log_turns": False,
            } | settings
            return stack.enter_context(running_guard(url, tmp_path, detector, **settings))

        yield start


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


@pytest.fixture
def client_of(api, stream):
    return lambda guard, **options: Client(guard, api, stream, **options)


class Tampered:
    """The shipped detector, with methods that a test can make fail or stall."""

    def __init__(self, detector):
        self._detector = detector
        self.stalled = threading.Event()
        self.resume = threading.Event()

    def __getattr__(self, name):
        return getattr(self._detector, name)

    def fail(self, method):
        def raising(*given):
            raise RuntimeError(f"cannot read {given}")

        setattr(self, method, raising)

    def stall(self, method):
        def stalling(*given):
            self.stalled.set()
            self.resume.wait(PATIENCE)
            return getattr(self._detector, method)(*given)

        setattr(self, method, stalling)


@pytest.fixture
def tampered(detector):
    tampered = Tampered(detector)
    yield tampered
    tampered.resume.set()
