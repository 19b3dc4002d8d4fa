"""Which of a repository's MCP servers the user has agreed to. Only the user's own files have a say."""

import hashlib
import json
import os
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from platformdirs.unix import Unix

from teamtree.config import claude
from teamtree.git.links import is_tracked
from teamtree.git.repo import Repo
from teamtree.team.servers import Server

_LOCAL_SETTINGS = ".claude/settings.local.json"


class Answer(StrEnum):
    AGREED = "agreed"
    DECLINED = "declined"
    UNASKED = "unasked"


class Agreements:
    def __init__(self, repo: Repo) -> None:
        self._repo = repo

    def answer(self, server: Server) -> Answer:
        """What the user told teamtree, or else Claude Code."""
        if (path := self._record(server)).is_file():
            return Answer.AGREED if path.read_bytes() == Answer.AGREED.encode() else Answer.DECLINED
        if self._lists("disabledMcpjsonServers", server):
            return Answer.DECLINED
        blanket = [each.get("enableAllProjectMcpServers") for each in self._claude_settings]
        everything = next((each for each in blanket if each is not None), None) is True
        return Answer.AGREED if everything or self._lists("enabledMcpjsonServers", server) else Answer.UNASKED

    def record(self, server: Server, *, agreed: bool) -> None:
        (path := self._record(server)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(Answer.AGREED if agreed else Answer.DECLINED)

    def _record(self, server: Server) -> Path:
        key = json.dumps([str(self._repo.common_dir), server.name, server.written])
        return Path(Unix("teamtree").user_config_dir, "servers", hashlib.sha256(key.encode()).hexdigest())

    def _lists(self, key: str, server: Server) -> bool:
        lists = (each.get(key) for each in self._claude_settings)
        return any(isinstance(names, list) and server.name in names for names in lists)

    @cached_property
    def _claude_settings(self) -> list[dict[str, Any]]:
        """The most particular first."""
        root = self._repo.root.resolve()
        local = root / _LOCAL_SETTINGS
        # A link could lead to a file that came with the clone.
        own = local.is_file() and os.path.realpath(local) == str(local)
        own = own and not is_tracked(self._repo, _LOCAL_SETTINGS)
        projects = _table(_load(claude.state_file()).get("projects"))
        return [
            _load(local) if own else {},
            _table(projects.get(str(root))),
            _load(claude.folder() / "settings.json"),
        ]


def _load(path: Path) -> dict[str, Any]:
    """A file that cannot be read agrees to nothing."""
    try:
        return _table(json.loads(path.read_bytes()))
    except (OSError, ValueError):
        return {}


def _table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
