"""Move a user's branch forward, and their files with it, without overwriting anything."""

import os
from pathlib import Path, PurePosixPath

from teamtree.git import refs
from teamtree.git.history import deltas
from teamtree.git.repo import Repo, nul_joined
from teamtree.git.snapshot import status

_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick",
    "BISECT_START": "bisect",
}
_IN_REFTABLE = ("CHERRY_PICK_HEAD", "REVERT_HEAD")
# While these run, HEAD is detached, and only such a file tells which branch they will come back to.
_CLAIMS = ("rebase-merge/head-name", "rebase-merge/update-refs", "rebase-apply/head-name", "BISECT_START")
_LANDED = "refs/teamtree/landed/"


def operation(repo: Repo) -> str | None:
    """The git command that is part-way through in this worktree, if any."""
    for mark, name in _OPERATIONS.items():
        if (repo.git_dir / mark).exists() or (mark in _IN_REFTABLE and _in_reftable(repo, mark)):
            return name
    return None


def _in_reftable(repo: Repo, ref: str) -> bool:
    return (repo.git_dir / "reftable").is_dir() and refs.lookup(repo, ref) is not None


def operation_on(repo: Repo, branch: str) -> str | None:
    """The git command that holds `branch` in any worktree, though it is checked out in none."""
    for git_dir in (repo.common_dir, *repo.common_dir.glob("worktrees/*")):
        for claim in _CLAIMS:
            if (git_dir / claim).is_file():
                lines = os.fsdecode((git_dir / claim).read_bytes()).split("\n")
                if branch in lines or f"refs/heads/{branch}" in lines:
                    return _OPERATIONS[claim.partition("/")[0]]
    return None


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
    tracked = set(repo.fields("ls-tree", "-r", "-z", "--name-only", old))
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


def _failing_filter(repo: Repo, old: str, new: str) -> str | None:
    """Try each filter, such as LFS, on one file. Git would stop with half of the files written."""
    written = [path for path, edit in deltas(repo, [(old, new)])[0].files.items() if edit.new]
    fields = repo.fields("check-attr", "-z", "--stdin", "filter", stdin=nul_joined(written))
    for name, path in dict(zip(fields[2::3], fields[::3], strict=True)).items():
        if name != "unspecified" and (done := repo.attempt("cat-file", "--filters", f"{new}:{path}")).code:
            return done.stderr
    return None


def fast_forward(repo: Repo, old: str, commit: str) -> str | None:
    """Bring this worktree and its HEAD from `old` to `commit`. Returns git's objection, if it has one."""
    if failure := _failing_filter(repo, old, commit):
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


def record(repo: Repo, commit: str, landed_as: str) -> None:
    """Note that `commit` goes in as another commit, squashed or signed, since history will not show it."""
    refs.move(repo, _LANDED + commit, landed_as)


def last_landed(repo: Repo, commit: str, target: str) -> tuple[str, str] | None:
    """The newest commit in `commit`'s history that `target` holds only as another commit, and that one."""
    records = refs.under(repo, _LANDED)
    if records:
        for each in repo.text("rev-list", "--topo-order", commit, f"^{target}").split():
            if (landed_as := records.get(_LANDED + each)) and refs.is_ancestor(repo, landed_as, target):
                return each, landed_as
    return None


def has_landed(repo: Repo, commit: str, target: str) -> bool:
    """Whether the commit `target` holds `commit`: in its history, squashed, or signed anew."""
    if refs.is_ancestor(repo, commit, target):
        return True
    # It may have gone in as part of a later commit, such as a merge of several branches.
    landed = repo.text("for-each-ref", "--format=^%(refname:lstrip=-1)", f"--merged={target}", _LANDED)
    flags = ("--max-count=1", "--ignore-missing", "--stdin")
    return bool(landed) and not repo.text("rev-list", *flags, commit, stdin=f"{landed}\n".encode())


def subjects(repo: Repo, commit: str, *without: str) -> list[str]:
    """The first lines of the commits that `commit` has and the others lack, oldest first."""
    flags = ("--reverse", "--topo-order", "--no-merges", "--no-commit-header", "--encoding=UTF-8")
    listed = repo.run("rev-list", *flags, "--format=%s", commit, "--not", *without)
    return listed.decode(errors="replace").split("\n")[:-1]
