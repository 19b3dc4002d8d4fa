"""Show a run while it goes: events scroll by, and in a terminal a table of the members stays below them."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from teamtree.cli.output import say
from teamtree.render.runs import doing, event_line
from teamtree.render.terminal import columns
from teamtree.runner.runs import StoredRun
from teamtree.team import mail
from teamtree.team.members import Member, State
from teamtree.team.store import Event, Kind


def _notable(event: Event) -> bool:
    if event.kind is Kind.MEMBER:
        return event.data.get("state") not in (State.IDLE, State.WORKING)
    if event.kind is Kind.MAIL:
        return event.member != mail.RUNNER and event.data["wakes"]
    return event.kind is not Kind.SAID


@contextmanager
def progress(run: StoredRun) -> Iterator[Callable[[Event], None]]:
    if not sys.stderr.isatty():
        yield lambda event: say(event_line(event)) if _notable(event) else None
        return

    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    members: list[Member] = []  # The table is drawn in another thread, which must not touch the store.

    def table() -> Text:
        rows = [(m.name, f"{time.time() - (m.since or time.time()):.0f}s", doing(m)) for m in members]
        return Text("\n".join(["", *columns(rows)]), style="bold", no_wrap=True, overflow="ellipsis")

    with Live(console=Console(stderr=True), get_renderable=table, transient=True) as live:

        def on_event(event: Event) -> None:
            members[:] = run.team.members
            if _notable(event) and event.kind not in (Kind.TOOL, Kind.MEMBER):
                live.console.print(Text(event_line(event)))

        yield on_event
