"""The files that tell a team how to work: instructions and roles, from a source that the user vouches for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from teamtree.git.files import list_files, read_file
from teamtree.git.repo import Repo
from teamtree.runner import instructions
from teamtree.team.roles import Roles


@dataclass(frozen=True)
class Project:
    read: Callable[[str], bytes | None]
    tracked: list[str]
    settings_files: list[str]
    """Those under .claude/, which people often keep out of git."""

    @classmethod
    def of_checkout(cls, repo: Repo, commit: str) -> Self:
        """The user's own checkout, as it is on disk. A link that leads out of it is not followed."""
        root = repo.root.resolve()

        def read(path: str) -> bytes | None:
            full = (root / path).resolve()
            return full.read_bytes() if full.is_relative_to(root) and full.is_file() else None

        found = (path for folder in ("agents", "skills") for path in (root / ".claude" / folder).rglob("*"))
        return cls(
            read, list_files(repo, commit), sorted(path.relative_to(root).as_posix() for path in found)
        )

    @classmethod
    def at(cls, repo: Repo, commit: str) -> Self:
        """One commit, whatever is checked out."""
        tracked = list_files(repo, commit)
        return cls(
            partial(read_file, repo, commit),
            tracked,
            [path for path in tracked if path.startswith(".claude/")],
        )

    @cached_property
    def instructions(self) -> str:
        return instructions.project_instructions(self.read, set(self.tracked))

    @cached_property
    def roles(self) -> Roles:
        return Roles(self.read, self.settings_files, Path.home())

    def has_role(self, name: str) -> bool:
        """Whether a file claims this name, be it readable or not."""
        return any(role.name == name for role in self.roles) or any(
            f"/{name}.md" in each for each in self.roles.problems
        )
