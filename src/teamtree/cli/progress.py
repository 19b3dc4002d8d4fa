"""Show a run while it goes: events scroll by, and in a terminal a table of the members stays below them."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from teamtree.cli.output import say
from teamtree.render.runs import doing, event_cells, event_line
from teamtree.render.terminal import columns
from teamtree.runner.runs import StoredRun
from teamtree.team import mail
from teamtree.team.members import Member, State
from teamtree.team.store import Event, Kind
from teamtree.team.tasks import Status

_LOG_THEIR_EFFECT = ("Spawn", "TaskCreate", "TaskUpdate", "SendMessage")
_STYLES = {
    Kind.MERGE: "bold",
    Kind.CONFLICT: "bold red",
    Kind.REFUSAL: "yellow",
    Kind.RETRY: "yellow",
    Kind.WARNING: "yellow",
}


def _notable(event: Event, run: StoredRun) -> bool:
    """Whether the event is news, and no other event says the same."""
    if event.kind is Kind.MEMBER:
        return event.data.get("state") not in (State.IDLE, State.WORKING)
    if event.kind is Kind.MAIL:
        return event.member != mail.RUNNER and event.data["wakes"]
    if event.kind is Kind.TOOL:
        return event.data.get("tool") not in _LOG_THEIR_EFFECT
    if event.kind is Kind.TASK and event.data.get("status") in (Status.MERGING, Status.COMPLETED):
        task = run.team.tasks[event.data["task"]]
        return task.status is Status.COMPLETED and not task.merged_at
    return event.kind is not Kind.SAID


def _in_table(event: Event) -> bool:
    return event.kind is Kind.TOOL or (event.kind is Kind.MEMBER and "state" in event.data)


@contextmanager
def progress(run: StoredRun) -> Iterator[Callable[[Event], None]]:
    if not sys.stderr.isatty():
        yield lambda event: say(event_line(event)) if _notable(event, run) else None
        return

    from rich.console import Console
    from rich.live import Live
    from rich.table import Table
    from rich.text import Text

    members: list[Member] = []  # The table is drawn in another thread, which must not touch the store.

    def table() -> Text:
        rows = [(m.name, f"{time.time() - (m.since or time.time()):.0f}s", doing(m)) for m in members]
        return Text("\n".join(["", *columns(rows)]), style="bold", no_wrap=True, overflow="ellipsis")

    with Live(console=Console(stderr=True), get_renderable=table, transient=True) as live:

        def on_event(event: Event) -> None:
            members[:] = run.team.members
            if _notable(event, run) and not _in_table(event):
                head, text = event_cells(event)
                row = Table.grid()  # Long text wraps within its own column.
                row.add_column(no_wrap=True, width=len(head))
                row.add_column(overflow="fold")
                row.add_row(Text(head), Text(text, _STYLES.get(event.kind, "")))
                live.console.print(row)

        yield on_event
