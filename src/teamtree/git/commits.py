"""Make commits with plumbing: no hook, no editor, no signing program."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache

from teamtree.git.repo import Repo

_FULL_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
OWN_IDENTITY = {
    "GIT_AUTHOR_NAME": "teamtree",
    "GIT_AUTHOR_EMAIL": "teamtree@localhost",
    "GIT_COMMITTER_NAME": "teamtree",
    "GIT_COMMITTER_EMAIL": "teamtree@localhost",
}


@cache
def _has_identity(repo: Repo) -> bool:
    return repo.attempt("-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT").code == 0


def with_identity(repo: Repo) -> Repo:
    """`repo`, able to commit: as the user where git knows them, else as teamtree."""
    return repo if _has_identity(repo) else repo.with_env(**OWN_IDENTITY)


def commit_tree(repo: Repo, tree: str, parents: Sequence[str], message: str) -> str:
    """A new commit of `tree`. No ref moves."""
    flags = [arg for parent in parents for arg in ("-p", parent)]
    text = message.replace("\0", "").rstrip() + "\n"
    return with_identity(repo).text(
        *("-c", "i18n.commitEncoding=UTF-8", "commit-tree", "--no-gpg-sign", *flags, tree),
        stdin=text.encode(errors="replace"),
    )


def tree_of(repo: Repo, commit: str) -> str:
    return (_known_tree if _FULL_ID.fullmatch(commit) else _asked_tree)(repo, commit)


def _asked_tree(repo: Repo, commit: str) -> str:
    return repo.text("rev-parse", f"{commit}^{{tree}}")


_known_tree = lru_cache(maxsize=4096)(_asked_tree)  # A commit's tree never changes, but a name's does.
