"""What all commands share: exit codes, common options, and where text goes."""

import json
import sys
from enum import IntEnum
from typing import Annotated, Any

import typer

from teamtree.errors import TeamtreeError
from teamtree.render.terminal import plain


class Exit(IntEnum):
    DONE = 0
    FOUND = 1
    CANNOT_START = 2
    INCOMPLETE = 3
    INTERRUPTED = 130


Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
RunName = Annotated[str | None, typer.Argument(metavar="[RUN]", help="The run. Default: the latest.")]
Check = Annotated[str | None, typer.Option(metavar="CMD", help="The test command. '' means none.")]
Budget = Annotated[float | None, typer.Option(metavar="USD", help="The most that the whole run may cost.")]
NoSandbox = Annotated[bool, typer.Option("--no-sandbox", help="Run commands with your own rights.")]


def say(text: str) -> None:
    """Progress, on stderr."""
    print(plain(text), file=sys.stderr, flush=True)


def show(as_json: bool, data: dict[str, Any], text: str) -> None:
    """The result, on stdout."""
    print(json.dumps({"schema": 1} | data, indent=2) if as_json else plain(text))


def complain(error: TeamtreeError) -> None:
    say(f"error: {error.message.rstrip()}" + (f"\n{error.hint}" if error.hint else ""))
