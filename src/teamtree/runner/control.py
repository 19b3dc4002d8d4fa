"""Act on a run from any other process: mail a member, stop, and follow the log."""

import time
from collections.abc import Callable, Iterator

from teamtree.errors import BadInput, TeamtreeError
from teamtree.runner.runs import StoredRun
from teamtree.team import mail
from teamtree.team.members import LEAD, State
from teamtree.team.store import Event

_POLL_SECONDS = 0.05
_STOP_SECONDS = 60


def send(run: StoredRun, to: str, text: str) -> list[str]:
    """Mail from the user, to a member or to `*`. Returns the recipients."""
    if not text.strip():
        raise BadInput("The message is empty.", 'Give its text: `teamtree send lead "also update the docs"`.')
    present = [member.name for member in run.team.members if member.state is not State.STOPPED]
    names = present if to == "*" else [run.team.present(to).name]
    with run.store.transaction():
        for name in names:
            mail.post(run.store, mail.USER, name, text)
    return names


def stop(run: StoredRun, member: str | None = None) -> bool:
    """Stop the run or one teammate, and wait until it has. Returns False if the run was not running."""
    name = run.team.member(member).name if member else None
    if name == LEAD:
        raise BadInput(
            "A run cannot go on without its lead.", f"Stop it all with `teamtree stop {run.name}`."
        )
    if not run.live:
        if name and run.team.members[name].state is not State.STOPPED:
            with run.held():
                run.team.retire(name, "the user stopped it")
        return False
    run.store.db.execute("INSERT INTO requests VALUES (NULL, 'stop', ?)", (name,))
    _wait(run, lambda: not run.live or bool(name and run.team.members[name].state is State.STOPPED))
    return True


def _wait(run: StoredRun, done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _STOP_SECONDS
    while not done():
        if time.monotonic() > deadline:
            hint = "Kill its process; `teamtree resume` loses nothing."
            raise TeamtreeError(f"Run {run.name} did not answer within {_STOP_SECONDS} s.", hint)
        time.sleep(_POLL_SECONDS)
        run.refresh()


def events(run: StoredRun, member: str | None = None, *, follow: bool = False) -> Iterator[Event]:
    """The log, or the part that concerns one member. With `follow`, it goes on until the run ends."""
    name, last = run.team.member(member).name if member else None, 0
    while True:
        live = follow and run.live
        for event in run.store.events(last):
            last = event.id
            if not name or name in (event.member, *map(event.data.get, ("to", "a", "b"))):
                yield event
        if not live:
            return
        time.sleep(_POLL_SECONDS)
