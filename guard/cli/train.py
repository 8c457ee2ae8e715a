"""`guard train`: fine-tune the detector."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from guard.cli.errors import UsageError
from guard.detect.model import shipped_folder


def train(
    files: Annotated[
        list[Path], typer.Argument(help="Labelled records, scenarios or ordinary conversations.")
    ],
    out: Annotated[Path, typer.Option(help="The model folder to write.")],
    start: Annotated[
        str,
        typer.Option("--from", metavar="DIR", help="A model folder, 'shipped', or 'base' to start afresh."),
    ] = "shipped",
    dev: Annotated[
        list[Path] | None,
        typer.Option(help="Labelled records that set the thresholds and are not trained on."),
    ] = None,
    hold_out: Annotated[float, typer.Option(min=0, max=0.9, help="The share of groups to leave out.")] = 0.0,
    passes: Annotated[int, typer.Option(min=1, help="Passes over the data.")] = 1,
    hardest: Annotated[
        float, typer.Option(min=0.01, max=1, help="Train on this share of each pass, favouring errors.")
    ] = 1.0,
    rate: Annotated[float, typer.Option(min=0, max=0.01, help="The peak learning rate.")] = 3e-5,
    seed: int = 0,
) -> None:
    """Train a model folder. Run the same command again to resume an interrupted run."""
    folder = {"shipped": shipped_folder(), "base": None}.get(start, Path(start))
    try:
        from guard.train.run import Plan
        from guard.train.run import train as run

        out.mkdir(parents=True, exist_ok=True)
        plan = Plan(files, out, folder, dev or [], hold_out, passes, hardest, rate, seed)
        run(plan, lambda line: print(line, file=sys.stderr, flush=True))
    except ModuleNotFoundError as error:
        raise UsageError(f"training needs {error.name}: install the `train` extra") from error
    except OSError as error:
        raise UsageError(" ".join(str(error).split())) from error
    print(f"Wrote {out}. Compare it with: guard eval FILE --model {out} --before shipped")
