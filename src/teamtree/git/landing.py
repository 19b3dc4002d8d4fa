"""Move a user's branch forward, and their files with it, without overwriting anything."""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from teamtree.git import objects, refs
from teamtree.git.entries import Entry
from teamtree.git.files import list_files
from teamtree.git.history import deltas
from teamtree.git.repo import Repo, nul_joined
from teamtree.git.snapshot import status


def in_the_way(repo: Repo, old: str, new: str) -> list[str]:
    """The user's staged, unstaged, untracked and ignored files that going from `old` to `new` would hit."""
    changed = set(deltas(repo, [(old, new)])[0].files)
    folders = {folder for path in changed for folder in _folders(path)}
    entries = status(repo)
    found = {
        path
        for code, path in entries
        if "U" in code or path in changed or path in folders or not changed.isdisjoint(_folders(path))
    }
    # Status leaves out ignored files. Any file on disk that the old commit lacks is the user's.
    tracked = set(list_files(repo, old))
    found.update(
        path
        for path in (changed | folders) - tracked
        if tracked.isdisjoint(_folders(path)) and _is_file(repo.root / path)
    )
    return sorted(found)


def _folders(path: str) -> list[str]:
    return [str(folder) for folder in PurePosixPath(path).parents[:-1]]


def _is_file(path: Path) -> bool:
    return path.is_symlink() or path.is_file()


def _unwritable(repo: Repo, changed: Iterable[str]) -> str | None:
    for folder in sorted({(repo.root / path).parent for path in changed}):
        nearest = next(each for each in (folder, *folder.parents) if each.is_dir())
        if not os.access(nearest, os.W_OK | os.X_OK):
            return f"{nearest} cannot be written. Change its permissions, then land again."
    return None


def _too_large(repo: Repo, written: Mapping[str, Entry]) -> str | None:
    sizes = objects.find(repo, [entry.oid for entry in written.values()])
    if sum(found[1] for found in sizes if found) > shutil.disk_usage(repo.root).free:
        return f"The disk that holds {repo.root} is too full. Make room, then land again."
    return None


def _failing_filter(repo: Repo, new: str, written: Sequence[str]) -> str | None:
    """Try each filter, such as LFS, on one file."""
    fields = repo.fields("check-attr", "-z", "--stdin", "filter", stdin=nul_joined(written))
    for name, path in dict(zip(fields[2::3], fields[::3], strict=True)).items():
        if name != "unspecified" and (done := repo.attempt("cat-file", "--filters", f"{new}:{path}")).code:
            return done.stderr
    return None


def fast_forward(repo: Repo, old: str, commit: str) -> str | None:
    """Bring this worktree and its HEAD from `old` to `commit`. Returns git's objection, if it has one."""
    # Git would meet any of these with half of the files written, and leave them so.
    edits = deltas(repo, [(old, commit)])[0].files
    written = {path: edit.new for path, edit in edits.items() if edit.new}
    if (
        failure := _unwritable(repo, edits)
        or _too_large(repo, written)
        or _failing_filter(repo, commit, [*written])
    ):
        return failure
    # Options that the user set for their own merges could squash, or stash their edits.
    branch = refs.current_branch(repo)
    plain = [f"--config-env=branch.{branch}.mergeOptions=TEAMTREE_NO_OPTIONS"] if branch else []
    flags = ("--quiet", "--ff-only", "--no-overwrite-ignore", "--no-autostash")
    landing = repo.with_env(GIT_REFLOG_ACTION="teamtree land", TEAMTREE_NO_OPTIONS="")
    done = landing.attempt(*plain, "merge", *flags, commit)
    return done.stderr if done.code else None


def move_branch(repo: Repo, branch: str, old: str, new: str) -> str | None:
    """Move a branch that is checked out nowhere, if it is still at `old`. Returns git's objection."""
    done = repo.attempt("update-ref", "-m", "teamtree land", f"refs/heads/{branch}", new, old)
    return done.stderr if done.code else None
