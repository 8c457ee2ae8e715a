"""A real Redis server on loopback, which a test may kill and start again."""

import subprocess

from tests.support.needs import require_module, require_program
from tests.support.sockets import free_port, listening, wait_until


class RedisServer:
    def __init__(self):
        require_module("redis")
        self._program = require_program("redis-server")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self):
        command = [self._program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_until(lambda: listening(self.port))
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def client(self):
        return require_module("redis").Redis(port=self.port, host="127.0.0.1")
