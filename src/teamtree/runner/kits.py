"""What the project adds to a teammate's tools: skills, and the tools of MCP servers.

A member's list is stored with its first turn and never changes, because its history is bound to it.
Its servers start with their first call, and end with its turn.
"""

import asyncio
import shlex
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from teamtree.errors import Refused, TeamtreeError
from teamtree.runner import instructions
from teamtree.runner.agreements import Agreements, Answer
from teamtree.runner.hosting import Host, Place
from teamtree.runner.project import Project
from teamtree.runner.runs import Purpose, StoredRun
from teamtree.team.members import LEAD, Member
from teamtree.team.servers import FILE, Server, redacted
from teamtree.team.store import Kind
from teamtree.tools.desk import Desk, Tool, write_bar
from teamtree.tools.reading import MAX_OUTPUT
from teamtree.tools.remote import Offer, api_name, remote_tool
from teamtree.tools.skill import skill_tool
from teamtree.tools.spec import ToolResult
from teamtree.trees.forest import Forest
from teamtree.trees.tree import Tree

if TYPE_CHECKING:
    from teamtree.tools.connection import Connection


def trust_command(server: Server, trusted: str | None) -> str:
    return f"teamtree trust {shlex.quote(server.name)}" + (f" --from {trusted[:12]}" if trusted else "")


@dataclass
class _Running:
    place: Place
    loans: ExitStack
    connection: "Connection | None" = None

    async def open(self, host: Host, server: Server) -> "Connection":
        self.connection = await host.start(server, self.place, self.loans)
        await self.connection.ready()
        return self.connection

    async def close(self) -> None:
        with self.loans:
            if self.connection:
                await self.connection.close()


class Outfitter:
    def __init__(self, run: StoredRun, forest: Forest, project: Project) -> None:
        self.run, self.host = run, Host(run, forest)
        self._project, self._agreements = project, Agreements(forest.repo)
        self._survey: asyncio.Future[list[list[Offer]]] | None = None
        self._made: dict[str, Kit] = {}

    @cached_property
    def servers(self) -> dict[str, Server]:
        """Those that may be started."""
        defined, _ = self._project.servers
        return {each.name: each for each in defined if self._agreements.answer(each) is Answer.AGREED}

    def announce(self) -> None:
        """Warn of each skill and server that is left out."""
        if self.run.job.purpose is Purpose.MERGE:
            return
        defined, problems = self._project.servers
        warnings = [f"A skill cannot be used: {each}" for each in self._project.skills.problems] + problems
        warnings += [
            f"The MCP server {each.name} is skipped, as you have not agreed to it. "
            f"To agree: `{trust_command(each, self.run.job.trusted)}`"
            for each in defined
            if each.name not in self.servers and self._agreements.answer(each) is Answer.UNASKED
        ]
        for warning in warnings:
            self.run.store.log(Kind.WARNING, None, warning)

    async def kit(self, member: Member, worktrees: Mapping[str, Tree]) -> "Kit":
        """Close it at the end of each turn."""
        if member.name not in self._made:
            key = f"kit {member.name}"
            if (stored := self.run.store.fact(key)) is None:
                stored = await self._choose(member)
                self.run.store.set_facts(**{key: stored})
            kit = self._made[member.name] = Kit(self, worktrees, stored["prompt"])
            kit.tools += [skill_tool(self._project.skills)] if kit.prompt else []
            kit.tools += [remote_tool(name, Offer(**offer), kit.call) for name, offer in stored["offers"]]
        return self._made[member.name]

    async def close(self) -> None:
        if self._survey:
            self._survey.cancel()
            await asyncio.gather(self._survey, return_exceptions=True)
        await asyncio.gather(*(kit.close() for kit in self._made.values()))

    def hide(self, server: Server, text: str) -> str:
        return redacted(text, server.definition.secrets(self.host.environment))

    async def _choose(self, member: Member) -> dict[str, Any]:
        if member.name == LEAD or self.run.job.purpose is Purpose.MERGE:
            return {"prompt": "", "offers": []}
        skills = self._project.skills
        prompt = f"{instructions.prompt('skills')}\n\n{skills.listing()}" if skills else ""
        named: dict[str, Offer] = {}
        if self.servers:
            self.run.team.set_state(member.name, member.state, "starting MCP servers")
            self._survey = self._survey or asyncio.gather(*map(self._ask, self.servers.values()))
            for offers in await asyncio.shield(self._survey):
                for offer in offers:
                    named[api_name(offer, named)] = offer
        return {
            "prompt": prompt if member.may_use("Skill") else "",
            "offers": [
                (name, asdict(offer))
                for name, offer in named.items()
                if (member.is_writer or offer.read_only) and _allowed(member, name, offer)
            ],
        }

    async def _ask(self, server: Server) -> list[Offer]:
        """What the server offers. It is asked once for the whole team."""
        running, offers = _Running(self.host.origin, ExitStack()), []
        try:
            connection = await running.open(self.host, server)
            offers = sorted(connection.offers.values(), key=lambda offer: offer.tool)
            warnings = [f"The MCP server {server.name}: {each}" for each in connection.problems]
        except (TeamtreeError, OSError) as error:
            warnings = [f"The MCP server {server.name} is skipped. {error}"]
        finally:
            await running.close()
        for warning in warnings:
            self.run.store.log(Kind.WARNING, None, self.hide(server, warning))
        return offers


def _allowed(member: Member, name: str, offer: Offer) -> bool:
    """A role may spell a tool as its server does, or as the API needs it. A denial of either counts."""
    spellings = (name, f"mcp__{offer.server}__{offer.tool}", api_name(offer, ()))
    denying = replace(member, tools=None)
    return all(map(denying.may_use, spellings)) and any(map(member.may_use, spellings[:2]))


class Kit:
    def __init__(self, outfitter: Outfitter, worktrees: Mapping[str, Tree], prompt: str) -> None:
        self.prompt = prompt
        self.tools: list[type[Tool]] = []
        self._outfitter, self._worktrees = outfitter, worktrees
        self._running: dict[str, _Running] = {}

    async def call(self, desk: Desk, offer: Offer, arguments: dict[str, Any]) -> ToolResult:
        outfitter, writes = self._outfitter, desk.team.members[desk.name].is_writer
        bar = write_bar(desk.team, desk.name) if writes else Refused("A reviewer cannot call it.")
        if bar and not offer.read_only:
            raise bar
        if not (server := outfitter.servers.get(offer.server)):
            why = f"it has left {FILE}, or the user has not agreed to it as it is now"
            raise Refused(f"The MCP server {offer.server} is not available: {why}.", "Go on without it.")
        try:
            connection = await self._connect(
                server, outfitter.host.place(server, self._worktrees.get(desk.name), barred=bool(bar))
            )
            if not (now := connection.offers.get(offer.tool)):
                raise Refused(f"It no longer has the tool {offer.tool}.")
            if bar and not now.read_only:
                raise Refused(f"Its tool {offer.tool} is no longer read-only. {bar}")
            result = await connection.call(offer.tool, arguments)
        except (TeamtreeError, OSError) as error:
            raise Refused(outfitter.hide(server, f"The MCP server {server.name} failed. {error}")) from None
        if not bar and not now.read_only and server.definition.is_local:
            desk.wrote()
        text = outfitter.hide(server, result.text)
        cut = f"\n[{len(text) - MAX_OUTPUT:,} more characters were cut. Ask for less.]"
        return replace(result, text=text[:MAX_OUTPUT] + cut * (len(text) > MAX_OUTPUT))

    async def close(self) -> None:
        await asyncio.gather(*(each.close() for each in self._running.values()))
        self._running.clear()

    async def _connect(self, server: Server, place: Place) -> "Connection":
        if running := self._running.get(server.name):
            if running.place == place and running.connection and running.connection.alive:
                return running.connection
            await running.close()
        running = self._running[server.name] = _Running(place, ExitStack())
        return await running.open(self._outfitter.host, server)
