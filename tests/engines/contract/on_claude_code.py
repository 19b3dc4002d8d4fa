"""The real Claude Code, as the claude-agent-sdk package bundles it."""

import os
from importlib.util import find_spec
from pathlib import Path

from tests.engines.contract.adapter import Adapter, put_on_path


def bundled():
    spec = find_spec("claude_agent_sdk")
    return os.environ.get("PYTEST_CLAUDE") or (spec and Path(spec.origin).parent / "_bundled" / "claude")


class Engine(Adapter):
    name = "claude-code"
    program = bundled()

    def install(self, home, monkeypatch):
        put_on_path("claude", self.program, "Run `uv sync --all-extras --group engines`.", home, monkeypatch)
        monkeypatch.setenv("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")

    def owns(self, process):
        return process.name() == "claude"
