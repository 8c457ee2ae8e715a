"""Running the proxy as this process, or as several that share its sockets and sum their metrics."""

import gc
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from prometheus_client import disable_created_metrics
from prometheus_client.multiprocess import mark_process_dead

from guard.detect import Detector
from guard.proxy.server import Proxy
from guard.proxy.settings import ServeSettings

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
RESTART_SECONDS = 1


def run_worker(
    settings: ServeSettings, listeners: Sequence[socket.socket], detector: Detector | None = None
) -> None:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    proxy = Proxy(settings, listeners, detector)

    def stop(*_: object) -> None:
        proxy.server.should_exit = True

    # Uvicorn raises the signal again once it has drained; with a handler in place, the exit code stays 0.
    for each in STOP_SIGNALS:
        signal.signal(each, stop)
    if parent := multiprocessing.parent_process():
        # An orphan would keep the ports from a new guard.
        threading.Thread(target=lambda: stop(wait([parent.sentinel])), daemon=True).start()
    # What is loaded by now lives for good, and need not be walked at each collection.
    gc.freeze()
    # At the default of 700, every turn in progress is walked several times over.
    gc.set_threshold(20_000)
    proxy.run()


def run_workers(settings: ServeSettings, listeners: Sequence[socket.socket]) -> None:
    """Keep `settings.workers` processes running until SIGTERM or SIGINT."""
    stopping = threading.Event()
    for each in STOP_SIGNALS:
        signal.signal(each, lambda *_: stopping.set())

    def spawn() -> BaseProcess:
        worker = multiprocessing.get_context("spawn").Process(target=run_worker, args=(settings, listeners))
        worker.start()
        return worker

    # A new folder each time, so that no earlier run's values are summed in.
    with tempfile.TemporaryDirectory(prefix="guard-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        workers = [spawn() for _ in range(settings.workers)]
        while not stopping.is_set():
            wait([each.sentinel for each in workers], timeout=0.2)
            for index, worker in enumerate(workers):
                if not worker.is_alive() and not stopping.is_set():
                    print(
                        f"guard: worker {worker.pid} ended with {worker.exitcode}; restarting",
                        file=sys.stderr,
                    )
                    mark_process_dead(worker.pid, folder)  # type: ignore[no-untyped-call]
                    time.sleep(RESTART_SECONDS)
                    workers[index] = spawn()
        for listener in listeners:
            listener.close()
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.join()


def allow_many_connections() -> None:
    """Each open stream takes two descriptors, and the usual soft limit is 1,024."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
