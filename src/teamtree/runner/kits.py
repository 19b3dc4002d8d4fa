"""A teammate's added tools. Each MCP server starts with its first call, and ends with the turn."""

import asyncio
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from teamtree.errors import Refused, TeamtreeError
from teamtree.runner.hosting import Host, Place
from teamtree.team.servers import FILE, Server
from teamtree.tools.desk import Desk, Tool, write_bar
from teamtree.tools.reading import MAX_OUTPUT
from teamtree.tools.remote import Offer
from teamtree.tools.spec import ToolResult
from teamtree.trees.tree import Tree

if TYPE_CHECKING:
    from teamtree.tools.connection import Connection


@dataclass
class Running:
    """One server's process or connection, with the tree that was borrowed for it."""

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


class Kit:
    def __init__(self, host: Host, worktrees: Mapping[str, Tree], prompt: str) -> None:
        self.prompt = prompt
        self.tools: list[type[Tool]] = []
        self._host, self._worktrees = host, worktrees
        self._running: dict[str, Running] = {}

    async def call(self, desk: Desk, offer: Offer, arguments: dict[str, Any]) -> ToolResult:
        host, writes = self._host, desk.team.members[desk.name].is_writer
        bar = write_bar(desk.team, desk.name) if writes else Refused("A reviewer cannot call it.")
        if bar and not offer.read_only:
            raise bar
        if not (server := host.servers.get(offer.server)):
            why = f"it has left {FILE}, or the user has not agreed to it as it is now"
            raise Refused(f"The MCP server {offer.server} is not available: {why}.", "Go on without it.")
        try:
            connection = await self._connect(
                server, host.place(server, self._worktrees.get(desk.name), barred=bool(bar))
            )
            if not (now := connection.offers.get(offer.tool)):
                raise Refused(f"It no longer has the tool {offer.tool}.")
            if bar and not now.read_only:
                raise Refused(f"Its tool {offer.tool} is no longer read-only. {bar}")
            result = await connection.call(offer.tool, arguments)
        except (TeamtreeError, OSError) as error:
            raise Refused(host.hide(server, f"The MCP server {server.name} failed. {error}")) from None
        if not bar and not now.read_only and server.definition.is_local:
            desk.wrote()
        text = host.hide(server, result.text)
        if len(text) > MAX_OUTPUT:
            text = (
                f"{text[:MAX_OUTPUT]}\n[{len(text) - MAX_OUTPUT:,} more characters were cut. Ask for less.]"
            )
        return replace(result, text=text)

    async def close(self) -> None:
        await asyncio.gather(*(each.close() for each in self._running.values()))
        self._running.clear()

    async def _connect(self, server: Server, place: Place) -> "Connection":
        if running := self._running.get(server.name):
            if running.place == place and running.connection and running.connection.alive:
                return running.connection
            await running.close()
        running = self._running[server.name] = Running(place, ExitStack())
        return await running.open(self._host, server)
