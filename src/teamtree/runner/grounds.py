"""Where commands run: a checkout's settings, its sandbox and trees, and the check."""

import threading
from dataclasses import dataclass, field
from typing import Self

from teamtree.config import settings as config
from teamtree.config.propose import propose
from teamtree.git.repo import Repo
from teamtree.merge.checker import Checker
from teamtree.shell.sandbox import Sandbox
from teamtree.trees.forest import Forest


@dataclass(frozen=True)
class Grounds:
    forest: Forest
    checker: Checker | None
    halt: threading.Event = field(default_factory=threading.Event)
    """Set it to cut a running check short."""

    @classmethod
    def of(cls, repo: Repo, *, check: str | None = None, sandboxed: bool = True) -> Self:
        """The check is `check`, else teamtree.toml's, else what `init` would propose. "" means none."""
        settings = config.load(repo.root)
        if settings.check is None:
            proposal = propose(repo.root)
            setup = proposal.setup if settings.setup is None else settings.setup
            settings = settings.model_copy(update={"check": proposal.check, "setup": setup})
        command = ((settings.check or "") if check is None else check).strip()
        forest = Forest(repo, settings, Sandbox.choose(settings.sandbox, enabled=sandboxed))
        halt = threading.Event()
        checker = Checker(repo, command, lambda commit: forest.check(commit, command, halt))
        return cls(forest, checker if command else None, halt)

    @property
    def settings(self) -> config.Settings:
        return self.forest.settings

    @property
    def command(self) -> str:
        return self.checker.command if self.checker else ""


def idle_forest(repo: Repo) -> Forest:
    """The repository's trees, for work that runs no command in them, and so needs no sandbox."""
    settings = config.load(repo.root)
    return Forest(repo, settings, Sandbox.choose(settings.sandbox, enabled=False))
