"""The real OpenCode, from the npm package opencode-ai."""

import os

from tests.engines.contract.adapter import Adapter, put_on_path


class Engine(Adapter):
    name = "opencode"
    program = os.environ.get("PYTEST_OPENCODE")

    def install(self, home, monkeypatch):
        how = "Install opencode-ai with npm, and set PYTEST_OPENCODE to its program."
        put_on_path("opencode", self.program, how, home, monkeypatch)

    def owns(self, process):
        return "opencode" in process.name()
