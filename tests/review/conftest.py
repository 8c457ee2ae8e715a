from contextlib import ExitStack

import pytest

from tests.review.shop import Shop
from tests.support.chat_api import MockChatApi
from tests.support.guards import running_guard


@pytest.fixture
def open_shop(tmp_path, detector):
    """Starts a guard with the given settings."""
    with ExitStack() as stack:

        def start(**settings):
            api = stack.enter_context(MockChatApi())
            guard = running_guard(api.url, tmp_path, detector, log_turns=False, **settings)
            return Shop(api, stack.enter_context(guard))

        yield start


@pytest.fixture
def shop(open_shop):
    return open_shop()
