"""List remotes, and fetch from them without touching anything of the user's."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from teamtree.git import config
from teamtree.git.repo import Repo

_PATIENCE = 900
_FAVOURED = ("upstream", "github", "origin")
# An empty refmap keeps git from moving remote-tracking branches on the side.
_ONLY_THESE = (
    *("--quiet", "--refmap=", "--no-tags", "--no-prune", "--no-write-fetch-head"),
    *("--no-recurse-submodules", "--no-write-commit-graph", "--stdin"),
)


@dataclass(frozen=True)
class Remote:
    name: str
    urls: tuple[str, ...]
    """As it is configured, and as `insteadOf` rewrites it."""


def remotes(repo: Repo) -> list[Remote]:
    """The one that pull requests most likely go to comes first. `gh repo set-default` has a say."""
    urls: dict[str, str] = {}
    favoured = list(_FAVOURED)
    for key, value in config.matching(repo, r"^remote\..*\.(url|gh-resolved)$"):
        name, _, setting = key.removeprefix("remote.").rpartition(".")
        if setting == "url":
            urls.setdefault(name, value)
        elif value == "base":
            favoured.insert(0, name)
    names = [name for name in dict.fromkeys([*favoured, *urls]) if name in urls]
    return [Remote(name, (urls[name], repo.text("ls-remote", "--get-url", "--", name))) for name in names]


def fetch(repo: Repo, source: str, refspecs: Sequence[str]) -> str | None:
    """Fetch from a remote or a URL. The answer is what went wrong, if anything did."""
    asked = os.fsencode("".join(f"{refspec}\n" for refspec in refspecs))
    try:
        done = repo.attempt("fetch", *_ONLY_THESE, "--", source, stdin=asked, patience=_PATIENCE)
    except TimeoutError:
        return f"It took more than {_PATIENCE // 60} minutes."
    return (done.stderr or "git fetch failed.") if done.code else None


def absent(repo: Repo, commits: Collection[str]) -> set[str]:
    """Those of these full ids that the repository lacks. A partial clone is kept from fetching each."""
    asked = "".join(f"{commit}\n" for commit in commits).encode()
    flags = ("--no-walk", "--ignore-missing", "--missing=allow-any", "--stdin")
    return set(commits) - set(repo.text("rev-list", *flags, stdin=asked).split())
