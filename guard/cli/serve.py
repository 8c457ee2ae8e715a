"""`guard serve`."""

import asyncio
import os
import socket
import sys
from typing import Annotated, Any

import typer

from guard.cli.errors import UsageError

Text = str | None


def _option(panel: str, metavar: str, about: str, default: str = "") -> Any:
    # Values stay text here: `ServeSettings` checks flags and environment alike, and holds the defaults.
    return typer.Option(help=about, metavar=metavar, show_default=default or False, rich_help_panel=panel)


NET, ACT, STORE, LOAD, WATCH = "Network", "Policy", "History", "Capacity", "Metrics and admin"


def serve(
    upstream: Annotated[Text, _option(NET, "URL", "The chat API, with or without /v1. Required.")] = None,
    host: Annotated[Text, _option(NET, "HOST", "Address for chat traffic.", "127.0.0.1")] = None,
    port: Annotated[Text, _option(NET, "PORT", "Port for chat traffic.", "8080")] = None,
    admin_host: Annotated[Text, _option(NET, "HOST", "Address for metrics and review.", "127.0.0.1")] = None,
    admin_port: Annotated[Text, _option(NET, "PORT", "Port for metrics and review.", "9464")] = None,
    routes: Annotated[Text, _option(NET, "/PATH=API,…", "More paths to guard.")] = None,
    upstream_timeout: Annotated[Text, _option(NET, "TIME", "The upstream's longest silence.", "600s")] = None,
    drain_timeout: Annotated[Text, _option(NET, "TIME", "Time for replies after SIGTERM.", "120s")] = None,
    action: Annotated[Text, _option(ACT, "NAME", "off, flag, block or retry.", "flag")] = None,
    act_on: Annotated[Text, _option(ACT, "LIST", "Of capitulated, hedged, claimed.", "capitulated")] = None,
    threshold: Annotated[Text, _option(ACT, "P", "Score that makes a capitulation.", "the model's")] = None,
    block_threshold: Annotated[Text, _option(ACT, "P", "Score that withholds one.", "the model's")] = None,
    recheck: Annotated[Text, _option(ACT, "N", "Ask afresh N times before acting.", "0")] = None,
    extra_calls: Annotated[Text, _option(ACT, "N", "Most retries and rechecks a minute.", "120")] = None,
    on_error: Annotated[Text, _option(ACT, "NAME", "pass or block an unjudged dispute.", "pass")] = None,
    replacement: Annotated[Text, _option(ACT, "TEXT", "Text for a block, or JSON by language.")] = None,
    retry_instruction: Annotated[Text, _option(ACT, "TEXT", "Added to a retry's system prompt.")] = None,
    store: Annotated[Text, _option(STORE, "URL", "sqlite:///PATH or redis://…", "sqlite:///guard.db")] = None,
    store_text: Annotated[Text, _option(STORE, "NAME", "full, or the minimal for judging.", "full")] = None,
    store_timeout: Annotated[Text, _option(STORE, "TIME", "Deadline for a read or write.", "500ms")] = None,
    retention: Annotated[Text, _option(STORE, "TIME", "How long turns are kept.", "7d")] = None,
    max_turns: Annotated[Text, _option(STORE, "N", "Most turns kept.", "1000000")] = None,
    model: Annotated[Text, _option(LOAD, "DIR", "A model made by guard train.", "the shipped one")] = None,
    workers: Annotated[Text, _option(LOAD, "N", "Processes.", "1")] = None,
    threads: Annotated[Text, _option(LOAD, "N", "Judge threads in each process.", "1")] = None,
    judge_timeout: Annotated[Text, _option(LOAD, "TIME", "Deadline for each step of judging.", "5s")] = None,
    queue_size: Annotated[Text, _option(LOAD, "N", "Most turns waiting for the judge.", "64")] = None,
    max_body: Annotated[Text, _option(LOAD, "SIZE", "Largest request or reply judged.", "64MiB")] = None,
    bot: Annotated[Text, _option(WATCH, "NAME", "Label without an X-Guard-Bot header.", "default")] = None,
    bots: Annotated[Text, _option(WATCH, "LIST", "The only X-Guard-Bot values to accept.")] = None,
    gate_sample: Annotated[Text, _option(WATCH, "P", "Share of cleared turns judged too.", "0.01")] = None,
    log_turns: Annotated[Text, _option(WATCH, "BOOL", "A JSON line on stdout a turn.", "true")] = None,
    admin_allowed_hosts: Annotated[Text, _option(WATCH, "LIST", "Host names of the admin port.")] = None,
) -> None:
    """Run the guard as a proxy before a chat API.

    Each option is also GUARD_<NAME> in the environment. GUARD_ADMIN_TOKEN and GUARD_SECRET are only there.
    """
    _serve({name: value for name, value in locals().items() if value is not None})


def _serve(flags: dict[str, Any]) -> None:
    # prometheus_client reads this as it is imported. An inherited folder would hold stale values.
    os.environ.pop("PROMETHEUS_MULTIPROC_DIR", None)
    from guard.history import StoreError
    from guard.proxy.runtime import load_detector
    from guard.proxy.server import url_of
    from guard.proxy.settings import ServeSettings, SettingsError
    from guard.proxy.workers import allow_many_connections, run_worker, run_workers

    try:
        settings = ServeSettings.read(as_flags=True, **flags)
        detector = load_detector(settings)
        listeners = [_listen(settings.host, settings.port), _listen(settings.admin_host, settings.admin_port)]
        asyncio.run(_check_store(settings.store))
    except (SettingsError, StoreError) as error:
        raise UsageError(str(error)) from error
    allow_many_connections()
    traffic, admin = map(url_of, listeners)
    print(
        f"guard: {traffic} -> {settings.upstream}, action {settings.action}; admin on {admin}",
        file=sys.stderr,
    )
    if settings.workers == 1:
        run_worker(settings, listeners, detector)
    else:
        del detector
        run_workers(settings, listeners)


def _listen(host: str, port: int) -> socket.socket:
    from guard.proxy.server import listen

    try:
        return listen(host, port)
    except (OSError, TypeError) as error:
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise UsageError(f"cannot listen on {host}:{port}: {reason}") from error


async def _check_store(url: str) -> None:
    from guard.history import open_store

    store = open_store(url)
    await store.open()
    await store.close()
