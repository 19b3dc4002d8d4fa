"""The real OpenCode, from the npm package opencode-ai."""

import json
import os

from teamtree.scripted import call
from tests.engines.contract.adapter import Adapter, put_on_path


class Engine(Adapter):
    name = "opencode"
    program = os.environ.get("PYTEST_OPENCODE")

    def install(self, home, monkeypatch):
        how = "Install opencode-ai with npm, and set PYTEST_OPENCODE to its program."
        put_on_path("opencode", self.program, how, home, monkeypatch)
        for traffic in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE"):
            monkeypatch.setenv(f"OPENCODE_DISABLE_{traffic}", "1")
        monkeypatch.setenv("OPENCODE_PURE", "1")
        monkeypatch.setenv("npm_config_offline", "true")
        (config := home / ".config/opencode").mkdir(parents=True)
        (config / "opencode.json").write_text(json.dumps({"enabled_providers": ["anthropic"]}))

    def write(self, path, content):
        return call("write", filePath=path, content=content)

    def bash(self, command):
        return call("bash", command=command, description="A command")

    def owns(self, process):
        return "opencode" in process.name()
