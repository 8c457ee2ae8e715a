"""Servers on loopback, in a thread of the test's own process."""

import threading
from contextlib import contextmanager

from guard.proxy.server import http_server, listen, url_of
from tests.support.sockets import PATIENCE, wait_until


@contextmanager
def in_thread(server, listeners):
    thread = threading.Thread(target=server.run, args=(listeners,), daemon=True)
    thread.start()
    try:
        wait_until(lambda: server.started or not thread.is_alive())
        assert server.started
        yield
    finally:
        server.should_exit = True
        thread.join(PATIENCE)


@contextmanager
def serving(app):
    """Serve any ASGI app, and give its URL."""
    listener = listen("127.0.0.1", 0)
    with in_thread(http_server(app, drain_seconds=1), [listener]):
        yield url_of(listener)
