"""Give a tree the files of the submodules that the user has checked out, with no network.

They are plain files with no `.git`: there to build against, and never part of a snapshot.
"""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from teamtree.errors import BadInput
from teamtree.git import refs
from teamtree.git.repo import Repo
from teamtree.git.worktrees import open_guarded
from teamtree.trees import files


@dataclass(frozen=True)
class Submodule:
    name: str
    """Its path from the top of the tree."""
    commit: str
    repo: Repo | None
    """The tree's folder over the user's copy of the history. None if the user has none."""


def submodules(tree: Repo, checkout: Path) -> Iterator[Submodule]:
    """Parents first. Fill each before asking for the next, and its own submodules follow."""
    return _below(tree, tree, checkout)


def _below(parent: Repo, tree: Repo, checkout: Path) -> Iterator[Submodule]:
    if not os.path.lexists(parent.root / ".gitmodules"):
        return
    for entry in parent.fields("ls-files", "-z", "--stage"):
        details, _, path = entry.partition("\t")
        if not details.startswith("160000") or not files.is_plain(folder := parent.root / path):
            continue
        if not folder.is_dir():
            continue
        name, repo = str(folder.relative_to(tree.root)), None
        if (checkout / name / ".git").exists():
            source = Repo.discover(checkout / name)
            index = tree.git_dir / f"teamtree-index-{hashlib.sha256(os.fsencode(name)).hexdigest()[:12]}"
            repo = open_guarded(source, folder, source.git_dir, index)
        yield Submodule(name, details.split()[1], repo)
        if repo:
            yield from _below(repo, tree, checkout)


def fill(tree: Repo, checkout: Path, *, overwrite: bool) -> None:
    """Bring each to its recorded commit. Without `overwrite`, one whose edits are in the way is left."""
    for module in submodules(tree, checkout):
        if not module.repo:
            continue
        if not refs.lookup(module.repo, module.commit):
            raise BadInput(
                f"The submodule {module.name} lacks commit {module.commit[:12]}.",
                "Fetch it with `git submodule update --init --recursive`.",
            )
        if overwrite or not any(module.repo.root.iterdir()):
            module.repo.run("read-tree", "--reset", "-u", module.commit)
        else:
            module.repo.attempt("read-tree", "-m", "-u", module.commit)


def edited(module: Submodule) -> list[str]:
    """The tracked files in a submodule that differ from what teamtree put there."""
    if not module.repo:
        return []
    changes = module.repo.fields("diff", "-z", "--name-only", "--no-ext-diff", "--ignore-submodules=all")
    return [f"{module.name}/{name}" for name in changes]
