"""The review and investigate commands."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from teamtree.cli.output import (
    Budget,
    Engine,
    Exit,
    Json,
    Model,
    NewName,
    NoSandbox,
    chosen_format,
    say,
    screen,
)
from teamtree.cli.playing import play
from teamtree.errors import BadInput, TeamtreeError
from teamtree.review.model import Severity, Standing

if TYPE_CHECKING:
    from teamtree.runner.runs import StoredRun


_FORMATS = ("text", "json", "markdown", "sarif")


def review(
    subject: Annotated[
        str | None,
        typer.Argument(metavar="[PR | BRANCH | BASE...HEAD]", help="Or a run. Default: the current branch."),
    ] = None,
    base: Annotated[str | None, typer.Option(metavar="REF", help="Default: the default branch.")] = None,
    uncommitted: Annotated[bool, typer.Option("--uncommitted", help="Review this checkout's edits.")] = False,
    reviewers: Annotated[
        str, typer.Option(metavar="A,B", help="The panel: built-in reviewers and role files.")
    ] = "correctness,security,performance,tests",
    fail_on: Annotated[
        Severity | None, typer.Option(case_sensitive=False, help="Exit with 1 at this severity or above.")
    ] = None,
    post: Annotated[bool, typer.Option("--post", help="Post the review on the pull request.")] = False,
    run_code: Annotated[bool, typer.Option("--run-code", help="Give reviewers a sandboxed shell.")] = False,
    name: NewName = None,
    budget: Budget = None,
    model: Model = None,
    engine: Engine = None,
    no_sandbox: NoSandbox = False,
    form: Annotated[
        str | None, typer.Option("--format", metavar="|".join(_FORMATS), help="Default: text.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Have a panel review a change, and a skeptic try to refute what it finds."""
    from teamtree.conflicts.pulls import is_pull
    from teamtree.git.repo import Repo
    from teamtree.review import starting
    from teamtree.review.subject import choose
    from teamtree.runner.jobs import Terms

    form = chosen_format(form, as_json, _FORMATS)
    repo = Repo.discover()
    if post:
        from teamtree.posting import require_posting

        if not (subject and is_pull(subject)):
            raise BadInput(
                "--post needs a pull request.", "Give its number or URL: `teamtree review 12 --post`."
            )
        require_posting(repo, subject)
    panel = list(filter(None, (each.strip() for each in reviewers.split(","))))
    terms = Terms(name=name, budget=budget, model=model, engine=engine, sandboxed=not no_sandbox)
    chosen = choose(repo, subject, base=base, uncommitted=uncommitted)
    stored, grounds = starting.start_review(repo, chosen, panel, terms, run_code=run_code, say=say)
    stored.store.set_facts(post=subject if post else None, fail_on=fail_on)
    code = Exit.DONE if stored.job.finished else play(stored, grounds, plain=form != "text")
    code = finish_review(stored, form, code)
    if not stored.store.fact("files"):
        say("To review edits that are not committed, run `teamtree review --uncommitted` in their worktree.")
        stored.discard()
    raise typer.Exit(code)


def finish_review(stored: "StoredRun", form: str, code: Exit) -> Exit:
    """Post the review if that was asked for, print it, and give the exit code."""
    from teamtree.review import results

    result, posted = results.review(stored), None
    if (pull := stored.store.fact("post")) and code is not Exit.INTERRUPTED:
        from teamtree.posting import post_review

        try:
            posted = vars(post_review(stored.repo, pull, result))
            say(" ".join(filter(None, [posted["note"], posted["url"]])))
            code = code if posted["posted"] or posted["url"] else Exit.INCOMPLETE
        except TeamtreeError as error:  # The review is paid for, so it is still shown.
            say(f"The review was not posted. {error} To try again: teamtree resume {stored.name}")
            code = Exit.INCOMPLETE
    if form == "json":
        print(json.dumps(result.to_json() | {"posted": posted}, indent=2))
    elif form == "sarif":
        from teamtree.render.reviews_sarif import review_sarif

        print(json.dumps(review_sarif(result), indent=2))
    elif form == "markdown":
        from teamtree.render.reviews_markdown import review_markdown

        print(review_markdown(result))
    else:
        from teamtree.render.reviews_text import review_text

        print(review_text(result, **screen()))
    standing = [each.severity.rank for each in result.findings if each.status is not Standing.REFUTED]
    least = stored.store.fact("fail_on")
    found = least and max(standing, default=-1) >= Severity(least).rank
    return Exit.FOUND if found and code is not Exit.INTERRUPTED else code


def investigate(
    question: Annotated[str, typer.Argument(metavar="QUESTION", help="A bug to explain, or a question.")],
    teammates: Annotated[int, typer.Option(metavar="N", help="How many hypotheses to test at once.")] = 3,
    name: NewName = None,
    budget: Budget = None,
    model: Model = None,
    engine: Engine = None,
    no_sandbox: NoSandbox = False,
    as_json: Json = False,
) -> None:
    """Have reviewers test rival hypotheses, and try to disprove each other."""
    from teamtree.git.repo import Repo
    from teamtree.review import starting
    from teamtree.runner.jobs import Terms

    terms = Terms(name=name, budget=budget, model=model, engine=engine, sandboxed=not no_sandbox)
    stored, grounds = starting.start_investigation(Repo.discover(), question, teammates, terms)
    code = play(stored, grounds, plain=as_json)
    show_investigation(stored, as_json)
    raise typer.Exit(code)


def show_investigation(stored: "StoredRun", as_json: bool) -> None:
    from teamtree.render.reviews_text import investigation_text
    from teamtree.review import results

    result = results.investigation(stored)
    if as_json:
        print(json.dumps(result.to_json(), indent=2))
    else:
        print(investigation_text(result, **screen()))
