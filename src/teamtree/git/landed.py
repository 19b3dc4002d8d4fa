"""Whether work has landed, even where it went in as another commit: squashed, or signed anew."""

from teamtree.git import refs
from teamtree.git.repo import Repo

_LANDED = "refs/teamtree/landed/"


def record_landing(repo: Repo, commit: str, landed_as: str) -> None:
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
