"""Name the pair behind a conflict in a run, record it, and explain it to a writer."""

import asyncio
import re
from collections.abc import Sequence

from teamtree.conflicts.model import Pair, Verdict
from teamtree.git import diffs, files
from teamtree.merge.model import Candidate, Left, Reason
from teamtree.merge.queue import merge_candidates
from teamtree.runner import letters, work
from teamtree.runner.runs import StoredRun
from teamtree.team.store import Kind
from teamtree.team.tasks import Task
from teamtree.team.team import MetConflict, Team

_MARKED = re.compile(r"^<{7,} .*?^>{7,} [^\n]*", re.MULTILINE | re.DOTALL)


def label(task: Task) -> str:
    """A task's name in the merge queue, whose notes may quote it."""
    return f"{task.owner}'s task {task.id}"


def labelled(team: Team, name: str) -> Task:
    return team.tasks[name.rpartition(" ")[2]]


def merged_tasks(team: Team) -> list[Candidate]:
    done = sorted((task for task in team.tasks if task.commit), key=lambda task: task.merged_at)
    return [Candidate(label(task), task.commit or "", task.subject) for task in done]


def record(team: Team, pair: Pair, tasks: Sequence[str]) -> bool:
    """Remember that the pair met in these tasks. Returns whether that is news."""
    key = " ".join([pair.verdict, *sorted(tasks)])
    fresh = key not in team.conflicts
    with team.store.transaction():
        team.conflicts.put(key, MetConflict(pair.to_json(), tuple(tasks)))
        if fresh:
            where = f" in {letters.listed([file.path for file in pair.files], 5)}" if pair.files else ""
            what = "fail the check together" if pair.verdict is Verdict.BREAKS else f"conflict{where}"
            team.store.log(Kind.CONFLICT, None, f"{pair.a} and {pair.b} {what}", a=pair.a, b=pair.b)
    return fresh


def record_left(run: StoredRun, task: Task, left: Left) -> None:
    if left.reason not in (Reason.CONFLICT, Reason.BREAKS):
        return
    verdict, name = Verdict(left.reason), task.owner or label(task)
    for partner in (labelled(run.team, each) for each in left.partners):
        pair = Pair(name, partner.owner or label(partner), verdict, left.note or None, left.files)
        record(run.team, pair, [task.id, partner.id])
    if not left.partners:
        record(run.team, Pair(name, run.branch, verdict, left.note or None, left.files), [task.id])


async def about_partners(run: StoredRun, left: Left, commits: dict[str, str]) -> list[str]:
    """Each other party's name, task and change. `commits` has those that were merged just now."""
    parts = []
    for name in left.partners[:3]:
        task = labelled(run.team, name)
        parts.append(f"{task.owner}'s {task}: {task.summary or task.description}")
        if commit := commits.get(name) or task.commit or task.saved:
            paths = [file.path for file in left.files]
            patch = await asyncio.to_thread(diffs.patch, run.repo, f"{commit}^", commit, paths)
            parts.append(f"{task.owner}'s change:\n{letters.fenced(patch, 8000)}")
    return parts


def _marked_passages(run: StoredRun, tip: str, saved: str) -> list[str]:
    """The conflicts as they will stand in the worktree, so that the writer can edit without reading first."""
    contents, marked = work.on_top(run.repo, tip, saved)
    parts = []
    for path in marked[:5]:
        text = (
            (files.read_file(run.repo, contents, path) or b"").decode(errors="replace").replace("\r\n", "\n")
        )
        if passages := _MARKED.findall(text):
            shown = letters.fenced("\n[...]\n".join(passages), 4000)
            parts.append(f"The marked lines of {path}:\n{shown}")
    return parts


async def on_loading(run: StoredRun, task: Task, tip: str, marked: Sequence[str]) -> str:
    """What a writer is told when its saved work does not merge with the team branch."""
    waiting, earlier = [Candidate(label(task), task.saved or "", task.subject)], merged_tasks(run.team)
    result = await asyncio.to_thread(merge_candidates, run.repo, tip, waiting, None, earlier=earlier)
    parts = []
    for left in result.left:
        record_left(run, task, left)
        others = " and ".join(left.partners) or "the team branch"
        parts += [f"Your work conflicts with {others}:\n{letters.clash_lines(left.files)}"]
        parts += await about_partners(run, left, {})
    parts += await asyncio.to_thread(_marked_passages, run, tip, task.saved or "")
    return "\n\n".join(
        [
            *parts,
            f"The team branch is now merged into your worktree. Settle {letters.listed(marked)}. Between the "
            "markers, the team branch's lines come first and yours second. Keep what both sides meant, "
            "and remove the markers. Where git could write none, as for a deleted or binary file, leave the "
            f"file as it should end up. Then run the tests and complete task {task.id}.",
        ]
    )
