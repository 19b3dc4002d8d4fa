"""Shorthand for stories about a repository's MCP servers."""

import json
import sys
from pathlib import Path

from teamtree.scripted import reply
from tests.teams import done, plan, task, teamtree, writer

SOURCE = Path(__file__).with_name("notes_server.py")
NOTES = {"command": sys.executable, "args": ["notes.py"]}


def define(project, agree=True, **servers):
    project.commit({"notes.py": SOURCE.read_text(), ".mcp.json": json.dumps({"mcpServers": servers})})
    if agree:
        assert teamtree(project, "trust").code == 0


def offered(ran, member):
    return [name for name in ran.server.calls(member)[0].tools if name.startswith("mcp__")]


def one_writer(*calls, **more):
    return {"lead": plan(writer("w", **more), task("Note", "w")), "w": [*map(reply, calls), reply(done(1))]}
