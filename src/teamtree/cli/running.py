"""Commands that start a run, look at it or steer it."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from teamtree.cli.output import (
    Budget,
    Check,
    Engine,
    Exit,
    Json,
    Model,
    NewName,
    NoSandbox,
    RunName,
    say,
    show,
)
from teamtree.cli.playing import play

if TYPE_CHECKING:
    from teamtree.runner.grounds import Grounds
    from teamtree.runner.runs import StoredRun

Member = Annotated[str | None, typer.Option(metavar="NAME", help="Only this member.")]


def open_run(name: str | None) -> "StoredRun":
    from teamtree.git.repo import Repo
    from teamtree.runner import runs

    return runs.find(Repo.discover(), name)


def _show_run(stored: "StoredRun", as_json: bool) -> None:
    from teamtree.render.runs import run_text
    from teamtree.runner.report import report

    result = report(stored)
    show(as_json, result.to_json(), run_text(result))


def _finish(stored: "StoredRun", as_json: bool, code: Exit) -> Exit:
    """Print the result that this kind of run has."""
    from teamtree.cli import reviewing
    from teamtree.runner.runs import Purpose

    if stored.job.purpose is Purpose.REVIEW:
        return reviewing.finish_review(
            stored, reviewing.Format.JSON if as_json else reviewing.Format.TEXT, code
        )
    if stored.job.purpose is Purpose.INVESTIGATION:
        reviewing.show_investigation(stored, as_json)
    else:
        _show_run(stored, as_json)
    return code


def _play(stored: "StoredRun", grounds: "Grounds", as_json: bool, budget: float | None = None) -> Exit:
    return _finish(stored, as_json, play(stored, grounds, budget, plain=as_json))


def demo(
    review: Annotated[bool, typer.Option("--review", help="Watch a panel review a change.")] = False,
    folder: Annotated[Path | None, typer.Option("--dir", help="A new folder for the sample project.")] = None,
    no_sandbox: NoSandbox = False,
    as_json: Json = False,
) -> None:
    """Watch a team work on a sample project. The model is scripted, so it needs no key."""
    from teamtree.demo import GOAL, REVIEW, RUN, staged
    from teamtree.review import starting, subject
    from teamtree.runner import preflight

    story = REVIEW if review else RUN
    say(story.opening)
    with staged(story, folder) as repo:
        if review:
            change, terms = subject.choose(repo, None), starting.Terms("demo")
            begun = starting.start_review(
                repo, change, starting.DEFAULT_PANEL, terms, run_code=False, say=say
            )
        else:
            begun = preflight.start(repo, preflight.Options(GOAL, name="demo", sandboxed=not no_sandbox), say)
        code = _finish(begun[0], as_json, play(*begun, plain=as_json, demo=True))
    say(story.closing(repo))
    raise typer.Exit(code)


def run(
    goal: Annotated[str, typer.Argument(metavar="GOAL", help="What the team should do, in plain words.")],
    name: NewName = None,
    base: Annotated[str, typer.Option(metavar="REF", help="The commit to start from.")] = "HEAD",
    check: Check = None,
    budget: Budget = None,
    model: Model = None,
    engine: Engine = None,
    team: Annotated[Path | None, typer.Option(metavar="FILE", help="A known team and its tasks.")] = None,
    approve_plans: Annotated[
        bool, typer.Option("--approve-plans", help="Answer plans yourself, the lead's included.")
    ] = False,
    red_base: Annotated[bool, typer.Option("--red-base", help="Start even though the check fails.")] = False,
    no_sandbox: NoSandbox = False,
    as_json: Json = False,
) -> None:
    """Give a goal to a team, and get one tested branch."""
    from teamtree.git.repo import Repo
    from teamtree.runner import preflight

    options = preflight.Options(
        goal, name, base, check, budget, model, engine, red_base, not no_sandbox, team, approve_plans
    )
    raise typer.Exit(_play(*preflight.start(Repo.discover(), options, say), as_json))


def resume(name: RunName = None, budget: Budget = None, as_json: Json = False) -> None:
    """Go on with a run that is incomplete, or that has new mail."""
    from teamtree.runner import preflight, session

    preflight.require_budget(budget)
    stored = open_run(name)
    if not session.has_more(stored):
        raise typer.Exit(_finish(stored, as_json, Exit.DONE))
    raise typer.Exit(_play(stored, preflight.before_resuming(stored), as_json, budget))


def status(name: RunName = None, as_json: Json = False) -> None:
    """Show a run's members, tasks, ownership, conflicts and spend."""
    _show_run(open_run(name), as_json)


def log(
    name: RunName = None,
    member: Member = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the run ends.")] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON; with --follow, one event a line.")
    ] = False,
) -> None:
    """Show what happened in a run."""
    from teamtree.render.runs import event_line
    from teamtree.runner import control

    stored = open_run(name)
    events = control.events(stored, member, follow=follow)
    if as_json and not follow:
        print(json.dumps({"schema": 1, "run": stored.name, "events": list(map(vars, events))}))
        return
    for event in events:
        print(
            json.dumps({"schema": 1} | vars(event)) if as_json else event_line(event, full=True), flush=follow
        )


def send(
    member: Annotated[str, typer.Argument(metavar="MEMBER", help="A member's name, or * for all.")],
    text: Annotated[str, typer.Argument(metavar="TEXT")],
    name: Annotated[str | None, typer.Option("--run", metavar="RUN", help="Default: the latest.")] = None,
    as_json: Json = False,
) -> None:
    """Mail a member of a run."""
    from teamtree.runner import control

    stored = open_run(name)
    sent, live = control.send(stored, member, text), stored.live
    later = "" if live else f" The run is not running, so it waits for `teamtree resume {stored.name}`."
    show(as_json, {"run": stored.name, "to": sent, "running": live}, f"Sent to {', '.join(sent)}.{later}")


def stop(name: RunName = None, member: Member = None, as_json: Json = False) -> None:
    """Stop a run or one teammate. The work is saved."""
    from teamtree.runner import control

    stored = open_run(name)
    was_running = control.stop(stored, member)
    if member:
        text = f"Stopped {member}. Its work is saved, and its tasks and files are free."
    elif was_running:
        text = f"Stopped {stored.name}. Its work is saved; go on with `teamtree resume {stored.name}`."
    else:
        text = f"Run {stored.name} is not running."
    show(as_json, {"run": stored.name, "member": member, "was_running": was_running}, text)


def approve(
    member: Annotated[
        str | None, typer.Argument(metavar="[MEMBER]", help="Whose plan, if several wait.")
    ] = None,
    reject: Annotated[bool, typer.Option("--reject", help="Have it revised.")] = False,
    feedback: Annotated[str, typer.Option(metavar="TEXT", help="Goes with either answer.")] = "",
    name: Annotated[str | None, typer.Option("--run", metavar="RUN", help="Default: the latest.")] = None,
    as_json: Json = False,
) -> None:
    """Answer a plan that waits for approval."""
    from teamtree.runner import control

    stored = open_run(name)
    whose = control.answer_plan(stored, member, not reject, feedback)
    later = "" if stored.live else f"\nNext: teamtree resume {stored.name}"
    text = f"{'Rejected' if reject else 'Approved'} the plan of {whose}.{later}"
    show(as_json, {"run": stored.name, "member": whose, "approved": not reject}, text)
