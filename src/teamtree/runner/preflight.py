"""All that is checked before a run spends anything. A run that fails here leaves nothing behind."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from teamtree.config.settings import Settings
from teamtree.engines import choice
from teamtree.errors import BadInput
from teamtree.git import refs
from teamtree.git.orphans import wait_for_orphans
from teamtree.git.repo import Repo
from teamtree.git.snapshot import status
from teamtree.merge.model import CheckState
from teamtree.phrases import listed
from teamtree.runner import hook_files, lineup, runs
from teamtree.runner.grounds import Grounds
from teamtree.runner.lineup import Lineup
from teamtree.runner.playbook import enlist
from teamtree.runner.project import Project
from teamtree.runner.runs import Job, Purpose, StoredRun
from teamtree.team import mail
from teamtree.team.members import LEAD, Member, MemberKind, Plan
from teamtree.team.store import Store, storable
from teamtree.team.team import Team

_CANNOT_START = (126, 127)


@dataclass(frozen=True)
class Options:
    """What the user gave. None leaves a value to teamtree.toml."""

    goal: str
    name: str | None = None
    base: str = "HEAD"
    check: str | None = None
    budget: float | None = None
    model: str | None = None
    engine: str | None = None
    red_base: bool = False
    sandboxed: bool = True
    team: Path | None = None
    user_approves: bool = False


def start(repo: Repo, options: Options, say: Callable[[str], None]) -> tuple[StoredRun, Grounds]:
    """Check everything, then store a new run. `say` is told what was found."""
    if not options.goal.strip():
        raise BadInput("The goal is empty.", 'Say what the team should do: `teamtree run "add CSV export"`.')
    require_budget(options.budget)
    wait_for_orphans(repo)
    base = refs.resolve(repo, options.base)
    grounds = Grounds.of(repo, check=options.check, sandboxed=options.sandboxed)
    settings = grounds.settings
    runs.choose_name(repo, options.name, options.goal)
    grounds.forest.verify_root()
    target, budget = refs.current_branch(repo), options.budget or settings.budget
    goal, model = storable(options.goal), options.model or settings.model
    job = Job(goal, str(repo.root), base, target, grounds.command, budget, model, options.sandboxed, base)
    job = replace(job, engine=options.engine or settings.engine, user_approves=options.user_approves)
    project = Project.of_checkout(repo, base)
    assemble = partial(
        _assemble, job, grounds, project, options, lineup.load(options.team) if options.team else None
    )
    assemble(Team(Store(Path(":memory:"))))  # A rehearsal, which finds what the rules refuse.
    hook_files.load(repo)
    choice.require(job.engine, settings)

    for problem in project.roles.problems:
        say(f"A role cannot be used: {problem}")
    say(f"Base: {base[:10]}" + (f" on {target}" if target and options.base == "HEAD" else ""))
    if not repo.bare and (left_out := [path for _, path in status(repo)]):
        say(f"Left out, as uncommitted: {listed(left_out, 5)}")
    say(f"Sandbox: {grounds.forest.sandbox.name}. Budget: ${budget:.2f}.")
    try:
        check = _try_base(grounds, base, options.red_base, say)
    except BaseException:
        grounds.forest.drain()
        with suppress(OSError):
            repo.state_dir.rmdir()
        raise

    run = runs.create(repo, runs.choose_name(repo, options.name, options.goal))
    with run.store.transaction():
        assemble(run.team)
    run.begin(replace(job, check=check))
    # Last, since `resume` makes a missing branch, but a branch with no run would hold the name for ever.
    refs.move(repo, run.ref, base, expect="")
    return run, grounds


def _assemble(
    job: Job, grounds: Grounds, project: Project, options: Options, known: Lineup | None, team: Team
) -> None:
    """The team as it starts. With a team file the lead has nothing to plan, so the goal does not wake it."""
    plan = Plan.NONE if not job.user_approves else Plan.APPROVED if known else Plan.REQUIRED
    model = lead_model(grounds.settings, options.model)
    team.members.put(LEAD, Member(LEAD, MemberKind.LEAD, model, engine=job.engine, plan_state=plan))
    team.share(grounds.settings.shared)
    mail.post(team.store, mail.USER, LEAD, job.goal, wakes=not known)
    if known:
        lineup.field(known, str(options.team), team, lambda member: enlist(member, job, grounds, project))
        team.tell(LEAD, "The user chose the team and its tasks, so the planning is done.", wakes=False)


def reopen(run: StoredRun, check: str | None = None, *, sandboxed: bool = True) -> Grounds:
    """The grounds of a stored run: its own check, and today's settings, which the user may have mended."""
    job = run.job
    checkout = Path(job.checkout)
    repo = Repo.discover(checkout) if (checkout / ".git").exists() else run.repo
    repo = repo if repo.common_dir == run.repo.common_dir else run.repo
    if job.trusted:
        return Grounds.untrusted(repo, job.trusted, sandboxed=job.sandboxed)
    return Grounds.of(
        repo, check=job.check_command if check is None else check, sandboxed=sandboxed and job.sandboxed
    )


def before_resuming(run: StoredRun) -> Grounds:
    if run.job.purpose is Purpose.MERGE:
        raise BadInput(
            f"Run {run.name} was part of a merge.", f"Run `teamtree clean {run.name}`, and merge again."
        )
    grounds = reopen(run)
    if not run.job.trusted or run.store.fact("run_code"):
        hook_files.load(grounds.forest.repo, run.job.trusted)
    grounds.forest.verify_root()
    choice.require(run.job.engine, grounds.settings, trusted=not run.job.trusted)
    return grounds


def require_budget(budget: float | None) -> None:
    if budget is not None and not 0 < budget < math.inf:
        raise BadInput(
            f"A budget of {budget} cannot be used.", "Give US dollars above 0, such as --budget 5."
        )


def lead_model(settings: Settings, given: str | None) -> str:
    """A user who names one model, perhaps the only one their endpoint has, means it for the lead too."""
    return given if given and "lead_model" not in settings.model_fields_set else settings.lead_model


def _try_base(grounds: Grounds, base: str, red_base: bool, say: Callable[[str], None]) -> CheckState:
    if setup := grounds.settings.setup:
        say(f"Setup: {setup}")
        with grounds.forest.borrow(base):
            pass
    if not grounds.checker:
        say("Check: none, so the result will be untested. Give one with --check.")
        return CheckState.UNTESTED
    say(f"Check: {grounds.command}")
    outcome = grounds.checker.check(base)
    if outcome.ok:
        say(f"The check passes on the base ({outcome.seconds:.1f} s).")
        return CheckState.PASSED
    output = f"\n\n{outcome.output.strip()}\n\n" if outcome.output.strip() else ""
    if outcome.code in _CANNOT_START:
        hint = "Correct it with --check, or install what it needs with `setup` in teamtree.toml."
        raise BadInput(f"The check `{grounds.command}` cannot start.{output}", hint)
    if not red_base:
        how = "times out" if outcome.timed_out else "fails"
        raise BadInput(
            f"The check `{grounds.command}` {how} on the base, {base[:10]}.{output}",
            "It runs on committed files only: name ignored files that it needs in .worktreeinclude. "
            "If making it pass is the goal, add --red-base.",
        )
    say("The check fails on the base. The run is finished only if its last commit passes.")
    return CheckState.FAILED
