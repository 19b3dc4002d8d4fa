"""Tidy up after a run. Whatever has not been landed is saved under a ref, or left where it is."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from teamtree.git import refs
from teamtree.git.landed import has_landed
from teamtree.git.worktrees import worktrees
from teamtree.phrases import counted, listed
from teamtree.runner.runs import StoredRun
from teamtree.runner.workshop import Workshop
from teamtree.trees.forest import Forest


@dataclass
class Cleaned:
    run: str
    removed: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)
    """Worktrees and branches, with the reason."""
    saved: dict[str, str] = field(default_factory=dict)
    """Rescue refs, with what each holds."""

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": 1,
            "run": self.run,
            "removed": self.removed,
            "kept": [{"name": name, "why": why} for name, why in self.kept.items()],
            "saved": [{"ref": ref, "why": why} for ref, why in self.saved.items()],
        }


def clean(run: StoredRun, forest: Forest) -> Cleaned:
    result = Cleaned(run.name)
    with run.held():
        _clear_trees(run, forest, result)
        _clear_branches(run, result)
        if count := forest.drain():
            result.removed.append(counted(count, "idle check tree"))
        held = refs.under(run.repo, f"refs/teamtree/{run.name}/")
        result.saved = {rescue.ref: rescue.why for rescue in run.team.rescues if rescue.ref in held}
        run.set_job(cleaned=not result.kept)
    return result


def _clear_trees(run: StoredRun, forest: Forest, result: Cleaned) -> None:
    workshop = Workshop(run, forest)

    async def save() -> None:
        await workshop.open_trees()
        await workshop.save_all()

    asyncio.run(save())
    locked = {tree.path for tree in worktrees(run.repo) if tree.locked}
    for member in run.team.teammates:
        tree = workshop.trees.get(member.name) or forest.open(run.name, member.name)
        if tree and (unsaved := tree.unsaved()):
            why = f"git cannot save {listed(unsaved, 5)}. Move or delete that, and clean again"
            result.kept[str(tree.path)] = why
        elif tree and tree.path in locked:
            result.kept[str(tree.path)] = "it is locked. Run `git worktree unlock` on it, and clean again"
        elif member.is_writer:
            forest.remove(run.name, member.name)
            run.team.forget_worktree(member.name)
            result.removed += [str(tree.path)] if tree else []


def _clear_branches(run: StoredRun, result: Cleaned) -> None:
    """A branch goes only if another ref has its commits, or they were landed squashed or signed."""
    repo, prefix = run.repo, f"refs/heads/teamtree/{run.name}/"
    in_use = {f"refs/heads/{tree.branch}" for tree in worktrees(repo)}
    branches, target = refs.under(repo, prefix), refs.lookup(repo, run.job.target or "HEAD")
    for ref, commit in sorted(branches.items(), key=lambda item: item[0] == run.ref):
        name = ref.removeprefix("refs/heads/")
        holders = set(refs.containing(repo, commit)) - {ref}
        if ref == run.ref:
            holders = {each for each in holders if "/teamtree/" not in each}
        if ref in in_use:
            result.kept[name] = "it is checked out"
        elif holders or commit == run.job.base or (target and has_landed(repo, commit, target)):
            refs.delete(repo, ref)
            result.removed.append(name)
        elif ref == run.ref:
            result.kept[name] = f"it is not landed. Land it with `teamtree land {run.name}`"
        else:
            result.kept[name] = "it has commits that no other ref has"
