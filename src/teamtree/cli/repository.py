"""Commands that set a repository up, land work in it, and tidy it."""

from typing import Annotated

import typer

from teamtree.cli.output import Check, Exit, Json, NoSandbox, RunName, show
from teamtree.errors import BadInput


def init(as_json: Json = False) -> None:
    """Write teamtree.toml, with the check and setup that fit this repository."""
    from teamtree.config.propose import as_toml
    from teamtree.config.settings import FILE_NAME
    from teamtree.git.repo import Repo
    from teamtree.runner.grounds import proposal_for

    repo = Repo.discover()
    if repo.bare:
        raise BadInput(
            "A bare repository has no place for teamtree.toml.", "Run this in one of its worktrees."
        )
    path, proposal = repo.root / FILE_NAME, proposal_for(repo)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(as_toml(proposal))
    except FileExistsError:
        raise BadInput(
            f"{path} is already there.", "Edit it, or delete it and run `teamtree init` again."
        ) from None
    check = proposal.check or "none was found; set one, or every result will be untested"
    text = f"Wrote {path}\n  check: {check}\n  setup: {proposal.setup or 'none'}\n\n"
    text += 'Next: teamtree run "your goal"'
    show(as_json, {"path": FILE_NAME, "check": proposal.check, "setup": proposal.setup}, text)


def land(
    name: Annotated[
        str | None, typer.Argument(metavar="[RUN | BRANCH]", help="Default: the latest run.")
    ] = None,
    squash: Annotated[bool, typer.Option("--squash", help="Land it as one commit.")] = False,
    check: Check = None,
    no_sandbox: NoSandbox = False,
    as_json: Json = False,
) -> None:
    """Bring a team branch onto your own. It refuses rather than overwrite anything."""
    from teamtree.git.repo import Repo
    from teamtree.runner.landing import land_named

    result = land_named(Repo.discover(), name, squash=squash, check=check, sandboxed=not no_sandbox)
    if not result.landed:
        text = f"Not landed. {result.reason}\n{result.output}".strip()
    elif result.already:
        text = f"{result.target} already has this work."
    else:
        text = f"Landed on {result.target} at {(result.commit or '')[:10]}. Check: {result.check}."
    show(as_json, result.to_json(), text)
    raise typer.Exit(Exit.DONE if result.landed else Exit.FOUND)


def clean(name: RunName = None, as_json: Json = False) -> None:
    """Remove a run's worktrees and landed branches. Unlanded work is saved or kept."""
    from teamtree.cli.steering import open_run
    from teamtree.runner import clean as cleaning
    from teamtree.runner.grounds import idle_forest

    stored = open_run(name)
    result = cleaning.clean(stored, idle_forest(stored.repo))
    lines = [f"Removed {each}" for each in result.removed]
    lines += [f"Kept {each}: {why}." for each, why in result.kept.items()]
    lines += [f"Saved under {ref}: {why}." for ref, why in result.saved.items()]
    show(as_json, result.to_json(), "\n".join(lines) or f"Run {stored.name} has nothing left to clean.")
