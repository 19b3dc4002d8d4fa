"""List, read and search files, in a commit or in a worktree."""

import os
import re
from collections.abc import Sequence

from teamtree.errors import GitError
from teamtree.git.repo import Repo


def list_files(repo: Repo, commit: str | None) -> list[str]:
    """Every file of `commit`; without one, of the worktree, less what is ignored."""
    if commit:
        return repo.fields("ls-tree", "-r", "-z", "--name-only", "--full-tree", commit)
    listed = repo.fields("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return sorted(set(listed) - set(repo.fields("ls-files", "-z", "--deleted")))


def read_file(repo: Repo, commit: str, path: str) -> bytes | None:
    """The file's bytes, or None if there is none. Links are followed while they stay in the commit."""
    asked = os.fsencode(f"{commit}:{path}") + b"\0"
    header, _, body = repo.run(
        "cat-file", "--batch=%(objecttype)", "--follow-symlinks", "-z", stdin=asked
    ).partition(b"\n")
    return body[:-1] if header == b"blob" else None


def file_size(repo: Repo, commit: str, path: str) -> int:
    """How much `read_file` would load."""
    asked = os.fsencode(f"{commit}:{path}") + b"\0"
    answer = repo.run("cat-file", "--batch-check=%(objectsize)", "--follow-symlinks", "-z", stdin=asked)
    return int(answer) if answer.strip().isdigit() else 0


def grep(repo: Repo, commit: str | None, pattern: str, paths: Sequence[str]) -> list[tuple[str, int, str]]:
    """Path, line number and text of each match, in `commit` or in the worktree."""
    plain = ("-c", "submodule.recurse=false", "-c", "grep.column=false", "--literal-pathspecs")
    flags = (
        "-n",
        "-z",
        "-I",
        "--no-color",
        "--full-name",
        "-e",
        pattern,
        commit or "--untracked",
        "--",
        *paths,
    )
    done = repo.attempt(*plain, "grep", "-P", *flags)
    if "USE_LIBPCRE" in done.stderr:  # Apple builds git without Perl patterns.
        done = repo.attempt(*plain, "grep", "-E", *flags)
    if done.code > 1:
        raise GitError(done.stderr.removeprefix("fatal: "))
    rows = re.findall(rb"([^\0]*)\0(\d+)\0(.*)\n", done.stdout)
    prefix = f"{commit}:" if commit else ""
    return [
        (os.fsdecode(row[0]).removeprefix(prefix), int(row[1]), row[2].decode(errors="replace").rstrip("\r"))
        for row in rows
    ]
