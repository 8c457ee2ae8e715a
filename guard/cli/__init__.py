"""The `guard` command: parses and wires."""

import sys

import typer

from guard.cli import audit, demo, eval, probe, serve, train
from guard.cli.errors import UsageError
from guard.detect import ModelError
from guard.labelled.records import RecordError

# Plain tracebacks: the pretty ones can print local variables, and with them keys and conversations.
app = typer.Typer(
    help="Catch a chatbot giving up its answer because the user pushed.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (demo.demo, serve.serve, audit.audit, probe.probe, eval.eval, train.train):
    app.command()(command)


def main() -> None:
    try:
        app()
    except (UsageError, ModelError, RecordError) as error:
        print(f"guard: {error}", file=sys.stderr)
        sys.exit(2)
