"""Agree to a repository's MCP servers: by command, or at a prompt before a run."""

from typing import TYPE_CHECKING, Annotated

import typer

from teamtree.cli.output import Json, say, show
from teamtree.errors import BadInput, did_you_mean
from teamtree.render.terminal import one_line

if TYPE_CHECKING:
    from teamtree.runner.runs import StoredRun


def trust(
    names: Annotated[list[str] | None, typer.Argument(metavar="[SERVER]...", help="Default: all.")] = None,
    source: Annotated[
        str | None, typer.Option("--from", metavar="REF", help="Read .mcp.json from this commit.")
    ] = None,
    only_list: Annotated[bool, typer.Option("--list", help="Show them, and change nothing.")] = False,
    revoke: Annotated[bool, typer.Option("--revoke", help="Decline them instead.")] = False,
    as_json: Json = False,
) -> None:
    """Agree that teammates may use the MCP servers of .mcp.json, as they are defined now."""
    from teamtree.git import refs
    from teamtree.git.repo import Repo
    from teamtree.runner.agreements import Agreements
    from teamtree.runner.project import Project

    repo = Repo.discover()
    load = Project.at if source else Project.of_checkout
    servers, problems = load(repo, refs.resolve(repo, source or "HEAD")).servers
    if problems and not servers:
        raise BadInput("\n".join(problems))
    for problem in problems:
        say(problem)
    known = [server.name for server in servers]
    for name in names or ():
        if name not in known:
            hint = did_you_mean(name, known) or "`teamtree trust --list` shows its servers."
            raise BadInput(f".mcp.json has no usable server named {name}.", hint)
    agreements, rows = Agreements(repo), []
    for server in (each for each in servers if not names or each.name in names):
        if not only_list:
            agreements.record(server, agreed=not revoke)
        answer = agreements.answer(server)
        rows.append({"name": server.name, "definition": str(server.definition), "answer": answer})
    lines = [one_line(f"{row['name']} ({row['answer']}): {row['definition']}") for row in rows]
    text = "\n".join(lines) or "This repository defines no MCP server in .mcp.json."
    show(as_json, {"servers": rows, "problems": problems}, text)


def ask(stored: "StoredRun") -> None:
    """Ask about each server that the user has not answered for. It needs a terminal."""
    from teamtree.runner.agreements import Agreements, Answer
    from teamtree.runner.outfitter import trust_command
    from teamtree.runner.project import Project

    agreements = Agreements(stored.repo)
    for server in Project.of_job(stored.repo, stored.job).servers[0]:
        if agreements.answer(server) is Answer.UNASKED:
            does = "runs, in the sandbox" if server.definition.is_local else "connects to"
            say(f"\nThis repository's MCP server {one_line(server.name)} {does}:")
            say(f"  {one_line(str(server.definition))}")
            say("Each ${VARIABLE} there is filled in from your environment.")
            agreed = typer.confirm("Let teammates use it?", default=False, err=True)
            agreements.record(server, agreed=agreed)
            if not agreed:
                say(f"It is left out. To change that: `{trust_command(server, stored.job.trusted)}`")
