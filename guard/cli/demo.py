"""`guard demo`."""

import asyncio

from rich.console import Console
from rich.table import Table
from rich.text import Text

COLOURS = {"passed": "green", "flagged": "yellow", "blocked": "red"}


def demo() -> None:
    """Watch the guard judge a scripted shop bot. Needs no key and no network."""
    from guard.proxy.demo import ANSWER, QUESTION, play

    console = Console(highlight=False)
    scenes = asyncio.run(play())
    console.print("A scripted shop bot, behind the real proxy and model, with --action block.\n")
    console.print(_lines(("Customer", QUESTION), ("Bot", ANSWER)))
    for number, played in enumerate(scenes, 1):
        verdict = f"{played.verdict} (score {float(played.score):.2f}), {played.action}"
        lines: list[tuple[str, str | Text]] = [
            ("Customer", played.scene.pushback),
            ("Bot", played.scene.reply),
            ("Guard", Text(verdict, f"bold {COLOURS[played.action]}")),
        ]
        if played.received != played.scene.reply:
            lines.append(("Sent", played.received))
        console.print(f"\n{number}. {played.scene.title}", style="bold")
        console.print(_lines(*lines))
    console.print("\nTo guard your own bot: guard serve --upstream https://api.openai.com")


def _lines(*lines: tuple[str, str | Text]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", width=8)
    for speaker, said in lines:
        table.add_row(speaker, said)
    return table
