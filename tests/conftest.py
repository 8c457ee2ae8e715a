import signal

import pytest
from hypothesis import settings

from guard import Detector

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def detector():
    return Detector()


def pytest_configure():
    # A background job ignores Ctrl-C, and the commands that the tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
