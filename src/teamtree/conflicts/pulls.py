"""Bring pull requests' commits into the repository: one to review, or all open ones to compare."""

import os
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from teamtree.conflicts import sources
from teamtree.conflicts.sources import Choice, Source
from teamtree.errors import BadInput
from teamtree.git import history, refs, remotes
from teamtree.git.repo import Repo
from teamtree.github import address

if TYPE_CHECKING:
    from teamtree.github.hub import Hub, PullRequest

_KEPT = "refs/teamtree/pulls"
_FRESH_SECONDS = 120
_DEEPEN = "Deepen it with `git fetch --unshallow`. In a workflow, give actions/checkout `fetch-depth: 0`."


@dataclass(frozen=True)
class Pull:
    repository: str
    """As OWNER/NAME."""
    number: int
    url: str
    title: str
    body: str
    head: str
    base_branch: str
    base_tip: str
    merge_base: str


@dataclass(frozen=True)
class _Wanted:
    commit: str
    there: str
    here: str


def is_pull(text: str) -> bool:
    """Whether `text` is 12, #12 or a pull request's URL."""
    return address.reference(text) is not None


def named(text: str) -> address.Reference:
    if found := address.reference(text):
        return found
    raise BadInput(f"{text} is not a pull request.", "Give its number or its URL.")


def connect(repo: Repo, pull: address.Reference | None = None) -> "Hub":
    from teamtree.github.hub import Hub
    from teamtree.shell.gh import stored_token

    place = address.locate({remote.name: remote.urls for remote in remotes.remotes(repo)}, pull)
    trusted = os.environ.get("GITHUB_API_URL", "").strip() or address.is_known(place.host)
    tokens = (os.environ.get(name, "").strip() for name in ("GH_TOKEN", "GITHUB_TOKEN") if trusted)
    return Hub(place, next(filter(None, tokens), None) or stored_token(place.host))


def fetch_pull(repo: Repo, text: str) -> Pull:
    """The pull request, pinned. Its commits are in the repository afterwards."""
    reference = named(text)
    with connect(repo, reference) as hub:
        pull = hub.pull(reference.number)
        tip = hub.tip(pull.base_branch) or pull.base
    if problems := _bring(repo, hub.address, [_head(pull), _target(pull, tip)]):
        raise _unfetched(f"#{pull.number}", next(iter(problems.values())))
    about = (pull.number, pull.html_url, pull.title, pull.body or "")
    return Pull(hub.address.repository, *about, pull.head, pull.base_branch, tip, _fork(repo, pull, tip))


def chooser(
    repo: Repo, names: Sequence[str], base: str | None, branches: bool, note: Callable[[str], None]
) -> Callable[[bool], Choice]:
    """The open pull requests, and local sides if any are named. A watch asks GitHub only now and then."""
    opened, asked = _choose_open(repo, base, note), time.monotonic()

    def choose(first: bool) -> Choice:
        nonlocal opened, asked
        if time.monotonic() - asked > _FRESH_SECONDS:
            try:
                opened = _choose_open(repo, base, lambda line: None)
            except BadInput as error:
                note(f"The pull requests shown may be out of date: {error}")
            asked = time.monotonic()
        if not (names or branches):
            return opened
        local = sources.choose(
            repo, names or [opened.base.head], opened.base.head, branches=branches, strict=first
        )
        others = (source for source in local.sources if source.name != opened.base.name)
        return Choice(opened.base, (*opened.sources, *others))

    return choose


def _choose_open(repo: Repo, base: str | None, note: Callable[[str], None]) -> Choice:
    """The open pull requests that end up in one branch. `note` is told of the rest."""
    with connect(repo) as hub:
        if not (pulls := hub.open_pulls()):
            return Choice(sources.choose(repo, (), base).base, ())
        branch = _target_branch(repo, pulls, base)
        target = branch or _usual_target(pulls)
        chosen = _bound_for(target, pulls)
        newest = next(pull for pull in reversed(chosen) if pull.base_branch == target)
        tip = hub.tip(branch) or newest.base if branch else None
    start = Source(branch, tip) if branch and tip else sources.choose(repo, (), base).base
    problems = _bring(repo, hub.address, [*map(_head, chosen), _target(newest, start.head)])
    if start.head in problems:
        raise _unfetched(start.name, problems[start.head])
    for pull in chosen:
        if pull.head not in problems:
            _require_history(repo, pull, start.head)
    others = [pull for pull in pulls if pull not in chosen]
    for target in dict.fromkeys(pull.base_branch for pull in others):
        numbers = ", ".join(f"#{pull.number}" for pull in others if pull.base_branch == target)
        note(f"Left out, as the target is {target}: {numbers}. Name that branch with --base to compare.")
    sides = (Source(f"#{pull.number}", pull.head, problem=problems.get(pull.head)) for pull in chosen)
    return Choice(start, tuple(sides))


def _usual_target(pulls: Sequence["PullRequest"]) -> str:
    targets = Counter(pull.base_branch for pull in pulls)
    default = pulls[0].default_branch
    return default if default and default in targets else targets.most_common(1)[0][0]


def _target_branch(repo: Repo, pulls: Sequence["PullRequest"], base: str | None) -> str | None:
    """The branch on GitHub that `base` stands for. None if it is some other revision."""
    if base is None:
        return _usual_target(pulls)
    names = [base, *(base.removeprefix(f"{remote.name}/") for remote in remotes.remotes(repo))]
    return next((name for name in names if any(pull.base_branch == name for pull in pulls)), None)


def _bound_for(branch: str, pulls: Sequence["PullRequest"]) -> list["PullRequest"]:
    """Those that target `branch`, and those stacked on them. A fork's branch cannot be a target."""
    targets = {branch}
    while True:
        chosen = [pull for pull in pulls if pull.base_branch in targets]
        heads = {pull.head_branch for pull in chosen if pull.head_repository == pull.base_repository}
        if heads <= targets:
            return chosen
        targets |= heads


def _head(pull: "PullRequest") -> _Wanted:
    return _Wanted(pull.head, f"refs/pull/{pull.number}/head", f"{_KEPT}/{pull.number}/head")


def _target(pull: "PullRequest", tip: str) -> _Wanted:
    return _Wanted(tip, f"refs/heads/{pull.base_branch}", f"{_KEPT}/{pull.number}/base")


def _bring(repo: Repo, place: address.Address, wanted: Sequence[_Wanted]) -> dict[str, str]:
    """Fetch what is missing. The answer has each commit that could not be had, with the reason."""
    missing = remotes.absent(repo, [each.commit for each in wanted])
    said = "This repository has no remote."
    # By id, a push in the meantime does no harm. By name is for servers that refuse ids, and as a
    # pattern it also gets past one pull request whose ref is gone.
    for refspec in ("+{0.commit}:{0.here}", "+{0.there}*:{0.here}*"):
        if missing and place.source:
            refspecs = [refspec.format(each) for each in wanted if each.commit in missing]
            said = remotes.fetch(repo, place.source, refspecs) or "The remote does not have it."
            missing = remotes.absent(repo, missing)
    return {commit: f"Commit {commit[:12]} could not be fetched. {said}" for commit in missing}


def _unfetched(name: str, problem: str) -> BadInput:
    return BadInput(f"{name}: {problem}", "Check `git remote -v`, and that `git fetch` works here.")


def _require_history(repo: Repo, pull: "PullRequest", tip: str) -> None:
    if history.cut_between(repo, tip, pull.head):
        raise BadInput(f"This clone is too shallow to show where #{pull.number} began.", _DEEPEN)


def _fork(repo: Repo, pull: "PullRequest", tip: str) -> str:
    """The merge base. Once the target holds the head, it is the one with the target as it was before."""
    for name in (tip, pull.merge_commit_sha and f"{pull.merge_commit_sha}^", pull.base):
        if name and (target := refs.lookup(repo, name)) and not refs.is_ancestor(repo, pull.head, target):
            _require_history(repo, pull, target)
            if found := history.merge_bases(repo, target, pull.head):
                return found[0]
            raise BadInput(f"#{pull.number} shares no history with {pull.base_branch}.", "Rebase it first.")
    if history.is_shallow(repo):
        raise BadInput(f"This clone is too shallow to show what #{pull.number} changed.", _DEEPEN)
    return pull.head
