"""The first thing that a member reads: the check, the team, and the goal or the repository."""

import posixpath
from collections import Counter
from collections.abc import Sequence

from teamtree.phrases import abridged
from teamtree.runner.letters import check_line
from teamtree.runner.runs import StoredRun
from teamtree.team.members import Member
from teamtree.tools.teamwork import roster

_LAYOUT_LINES = 200
_PLAN_FIRST = "You need an approved plan before you change anything. Read the code, then call SubmitPlan."


def lead_briefing(run: StoredRun) -> str:
    return "\n\n".join(
        [
            f"{check_line(run)} The budget for the whole team is ${run.job.budget:.2f}.",
            *([roster(run.team, "lead")] if run.team.teammates or run.store.fact("shared") else []),
        ]
    )


def layout(files: Sequence[str]) -> str:
    """Every file if they are few; else folders with their sizes, as deep as will fit."""
    best: list[str] = []
    for depth in range(1, 12):
        parts = (path.split("/") for path in files)
        counts = Counter(posixpath.join(*part[:depth], *[""] * (len(part) > depth)) for part in parts)
        if best and len(counts) > _LAYOUT_LINES:
            break
        best = [f"{name} ({count} files)" if name[-1] == "/" else name for name, count in counts.items()]
    more = ["..."] * (len(best) > _LAYOUT_LINES)
    return "\n".join([f"The repository has {len(files)} files:", *best[:_LAYOUT_LINES], *more])


def teammate_briefing(run: StoredRun, member: Member) -> str:
    where = f" Your worktree is {member.worktree}; give paths from its root." if member.worktree else ""
    return "\n\n".join(
        [
            f"You are {member.name}, a {member.kind}.{where}\n{check_line(run)}",
            roster(run.team, member.name),
            f"The user's goal for the whole team, for context:\n{abridged(run.job.goal, 4000)}",
            *[f"Your brief from the lead:\n{member.prompt}"] * bool(member.prompt),
            *[_PLAN_FIRST] * member.plan_state.outstanding,
        ]
    )
