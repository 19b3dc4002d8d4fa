"""Play a stored run of any kind to its end, showing its progress."""

from typing import TYPE_CHECKING

from teamtree.cli.output import Exit, say

if TYPE_CHECKING:
    from teamtree.runner.grounds import Grounds
    from teamtree.runner.playbook import Playbook
    from teamtree.runner.runs import StoredRun


def playbook(stored: "StoredRun", grounds: "Grounds") -> "Playbook":
    from teamtree.review.inquiry import Inquiry
    from teamtree.review.panel import Panel
    from teamtree.runner.playbook import Playbook
    from teamtree.runner.runs import Purpose

    kinds = {Purpose.REVIEW: Panel, Purpose.INVESTIGATION: Inquiry}
    return kinds.get(stored.job.purpose, Playbook)(stored, grounds)


def play(stored: "StoredRun", grounds: "Grounds", budget: float | None = None) -> Exit:
    from teamtree.cli.progress import progress
    from teamtree.runner import session

    with progress(stored) as on_event:
        session.drive(playbook(stored, grounds), on_event, budget)
    say("")
    if stored.job.why == session.INTERRUPTED:
        return Exit.INTERRUPTED
    return Exit.DONE if stored.job.finished else Exit.INCOMPLETE
