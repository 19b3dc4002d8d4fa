"""Bring a teamtree branch onto the user's own: build the commit, check it, sign it, and move the ref last."""

from dataclasses import dataclass, replace
from typing import Any

from teamtree.errors import GitError, Refused
from teamtree.git import history, landing, operations, refs, signing
from teamtree.git.commits import commit_tree, tree_of
from teamtree.git.landed import has_landed, last_landed, record_landing
from teamtree.git.merges import merge_tree
from teamtree.git.repo import Repo
from teamtree.git.worktrees import open_worktree, worktrees
from teamtree.merge.checker import Checker
from teamtree.merge.left import verb
from teamtree.merge.model import CheckState
from teamtree.phrases import listed

_ATTEMPTS = 3  # The user may go on committing while the check runs.


@dataclass(frozen=True)
class Landing:
    landed: bool
    target: str
    """The user's branch, or "HEAD" when it is detached."""
    commit: str | None = None
    """Where the target is now. None if the landing was refused."""
    reason: str | None = None
    """Why it was refused, and the next step."""
    check: CheckState = CheckState.UNTESTED
    already: bool = False
    """The target held the work before, so nothing moved."""
    output: str = ""
    """What the check printed, if it failed."""
    notes: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {"schema": 1, **vars(self), "check": self.check.value}


def land(
    repo: Repo,
    branch: str,
    target: str | None,
    checker: Checker | None,
    *,
    tested: str | None = None,
    squash: bool = False,
    message: str | None = None,
) -> Landing:
    """Land `branch` on `target`, or on this worktree's HEAD. A refusal changes nothing of the user's.

    `tested` is a commit known to pass the check; any other tree is checked first. `message` is for
    the squashed commit, or for the merge commit if the target has moved.
    """
    target = target or refs.current_branch(repo)
    job = _Job(repo, branch, refs.resolve(repo, branch), target, checker, tested, squash, message)
    try:
        if branch == target:
            raise Refused(f"{branch} cannot land on itself.", "Switch to your own branch, then land again.")
        for _ in range(_ATTEMPTS):
            if result := job.attempt():
                return result
        raise Refused(f"{job.name} keeps moving while the check runs.", "Land again once it is at rest.")
    except (Refused, GitError) as error:
        return Landing(False, job.name, reason=str(error))


@dataclass(frozen=True)
class _Job:
    repo: Repo
    branch: str
    commit: str
    target: str | None
    checker: Checker | None
    tested: str | None
    squash: bool
    message: str | None

    @property
    def name(self) -> str:
        return self.target or "HEAD"

    def attempt(self) -> Landing | None:
        """None if the target moved meanwhile."""
        old = self._tip()
        checkout = self._checkout()
        if has_landed(self.repo, self.commit, old):
            return Landing(True, self.name, old, check=self._known(old), already=True)
        previous = last_landed(self.repo, self.commit, old)
        equals = self._equals(previous)
        new = self._build(old, previous[0] if previous else None, equals)
        if new == old:
            record_landing(self.repo, self.commit, old)
            return Landing(True, self.name, old, check=self._known(old), already=True)

        self._require_room(checkout, old, new)
        result = self._check(new)
        if not result.landed:
            return result
        new, landed_as = self._sign(old, new, equals)

        # The check and the signing take time, in which the user may have done anything.
        if self._tip() != old:
            return None
        checkout = self._checkout()
        self._require_room(checkout, old, new)
        if landed_as != self.commit:
            record_landing(self.repo, self.commit, landed_as)
        if checkout:
            objection = landing.fast_forward(checkout, old, new)
        else:
            objection = landing.move_branch(self.repo, self.name, old, new)
        if objection is not None:
            raise Refused(f"{self.name} cannot be moved: {objection}")
        return replace(result, commit=new)

    def _tip(self) -> str:
        if self.target is None and (switched := refs.current_branch(self.repo)):
            raise Refused(f"HEAD was detached, but is now on {switched}.", "Land again to land there.")
        tip = refs.lookup(self.repo, f"refs/heads/{self.target}" if self.target else "HEAD")
        if tip is None:
            hint = f"To take the work onto the branch you are on, run `git merge {self.branch}`."
            raise Refused(f"There is no branch named {self.name} to land on.", hint)
        return tip

    def _checkout(self) -> Repo | None:
        """The worktree whose files must move with the target, if there is one."""
        checkout = self.repo if self.target == refs.current_branch(self.repo) and not self.repo.bare else None
        for worktree in () if checkout else worktrees(self.repo):
            if worktree.branch == self.target:
                if worktree.missing:
                    raise Refused(
                        f"{self.name} is checked out in {worktree.path}, which is missing.",
                        "Restore that folder or run `git worktree prune`, then land again.",
                    )
                checkout = open_worktree(self.repo, worktree)
        busy = operations.operation(checkout) if checkout else operations.operation_on(self.repo, self.name)
        if busy:
            place = f"in {checkout.root}" if checkout else f"on {self.name}"
            raise Refused(f"`git {busy}` is in progress {place}.", "Finish or abort it, then land again.")
        return checkout

    def _equals(self, previous: tuple[str, str] | None) -> dict[str, str]:
        """The commit of the branch that landed before, and the one that signing can put in its place."""
        if previous and signing.wanted(self.repo):
            original, landed_as = previous
            if tree_of(self.repo, original) == tree_of(self.repo, landed_as):
                return {original: landed_as}
        return {}

    def _build(self, old: str, landed: str | None, equals: dict[str, str]) -> str:
        """The commit that the target should move to. `landed` is the part of the branch that it has."""
        if not self.squash and (old in equals.values() or refs.is_ancestor(self.repo, old, self.commit)):
            return self.commit
        merged = merge_tree(self.repo, old, self.commit, landed)
        if merged.tree is None:
            raise Refused(f"Git cannot merge {self.branch} into {self.name}: {merged.error}.")
        if merged.conflicts:
            files = listed([each.name for each in merged.conflicts])
            raise Refused(
                f"{self.name} has moved, and now conflicts with {self.branch} in {files}.",
                f"To settle it by hand, run `git merge {self.branch}` on {self.name}.",
            )
        if merged.tree == tree_of(self.repo, old):
            return old
        if not self.squash:
            message = self.message or f"Merge {self.branch} into {self.name}"
            return commit_tree(self.repo, merged.tree, [old, self.commit], message)
        subjects = history.subjects(self.repo, self.commit, old, landed or old)
        summary = "\n".join([f"Squash {self.branch}\n", *(f"* {subject}" for subject in subjects)])
        message = self.message or (subjects[0] if len(subjects) == 1 else summary)
        return commit_tree(self.repo, merged.tree, [old], message)

    def _require_room(self, checkout: Repo | None, old: str, new: str) -> None:
        if checkout and (paths := landing.in_the_way(checkout, old, new)):
            raise Refused(
                f"Landing would overwrite your uncommitted work in {checkout.root}: {listed(paths)}.",
                "Commit it or move it aside, then land again.",
            )

    def _known(self, commit: str) -> CheckState:
        same = self.tested is not None and tree_of(self.repo, self.tested) == tree_of(self.repo, commit)
        return CheckState.PASSED if same else CheckState.UNTESTED

    def _check(self, new: str) -> Landing:
        known = self._known(new)
        if known is CheckState.PASSED or self.checker is None:
            return Landing(True, self.name, new, check=known)
        if self.checker.check(new).ok or (outcome := self.checker.check(new, again=True)).ok:
            return Landing(True, self.name, new, check=CheckState.PASSED)
        reason = (
            f"The check {verb(outcome)} on {self.name} with {self.branch} merged in. "
            f"To take the work anyway and repair it by hand, run `git merge {self.branch}` on {self.name}."
        )
        return Landing(False, self.name, None, reason, CheckState.FAILED, output=outcome.output)

    def _sign(self, old: str, new: str, equals: dict[str, str]) -> tuple[str, str]:
        """`new`, signed if the user signs; and the commit in it that stands for the branch."""
        if signing.wanted(self.repo):
            equals = signing.sign(self.repo, new, old, equals)
        new = equals.get(new, new)
        return new, new if self.squash else equals.get(self.commit, self.commit)
