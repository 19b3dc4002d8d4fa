"""Compare the writers' work in progress."""

import asyncio

from teamtree.conflicts.compare import compare
from teamtree.conflicts.model import Report, Side, Verdict
from teamtree.runner import letters
from teamtree.runner.runs import StoredRun
from teamtree.runner.workshop import Workshop


class Radar:
    def __init__(self, run: StoredRun, workshop: Workshop) -> None:
        self._run, self._workshop = run, workshop

    async def _look(self) -> Report:
        run, sides = self._run, []
        for name, tree in list(self._workshop.trees.items()):
            if run.team.members[name].holds:
                shot = await asyncio.to_thread(tree.snapshot)
                sides.append(Side(name, shot.commit, shot.uncommitted))
        return await asyncio.to_thread(compare, run.repo, Side(run.branch, run.job.commit), sides)

    async def describe(self) -> str:
        """The lead's view."""
        lines = []
        for pair in (await self._look()).pairs:
            if pair.verdict is not Verdict.CLEAN:
                where = letters.clash_lines(pair.files, f"{pair.a}'s") or letters.listed(pair.shared)
                lines.append(f"{pair.a} and {pair.b}: {pair.verdict}\n{pair.reason or where}")
        return "\n".join(lines) or "No two writers' unsubmitted work conflicts or overlaps."
