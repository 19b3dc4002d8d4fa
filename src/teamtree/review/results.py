"""A review's or an investigation's result, computed from its store."""

from collections import defaultdict

from teamtree.review import panel
from teamtree.review.findings import SKEPTIC, findings
from teamtree.review.inquiry import hypotheses
from teamtree.review.model import Coverage, FileCoverage, Investigation, Review, Reviewer, Standing
from teamtree.runner.report import Outcome, RunReport, report
from teamtree.runner.runs import StoredRun
from teamtree.team.members import Member, State

_ORDER = (Standing.UPHELD, Standing.UNJUDGED, Standing.REFUTED)


def review(run: StoredRun) -> Review:
    state, store = report(run), run.store
    duties, count = list(panel.duties(store)), len(panel.parts(store))
    done = {(duty.role, duty.part) for duty in duties if panel.has_finished(store, duty)}
    roles = [member.role for member in panel.roster(store)] if count else []
    reviewers = []
    for role in roles:
        behind = [
            run.team.members[each.member]
            for each in duties
            if each.role == role and (role, each.part) not in done
        ]
        finished = all((role, part) in done for part in range(1, count + 1))
        reviewers.append(_reviewer(role, finished, behind[0] if behind else None))

    shown_in: dict[str, list[tuple[str, int]]] = defaultdict(list)
    for number, part in enumerate(panel.parts(store), 1):
        for path in part.paths:
            shown_in[path] += [(role, number) for role in roles if role != SKEPTIC]
    files = []
    for path, cut in store.fact("files").items():
        missing = list(dict.fromkeys(role for role, part in shown_in[path] if (role, part) not in done))
        why = "; ".join(filter(None, [cut, f"not finished by {', '.join(missing)}" * bool(missing)])) or None
        some = Coverage.PARTIAL if done.intersection(shown_in[path]) else Coverage.SKIPPED
        files.append(FileCoverage(path, some if why else Coverage.READ, why))

    found = [each for each in findings(store) if not each.duplicate_of]
    found.sort(key=lambda each: (_ORDER.index(each.status), -each.severity.rank))
    nothing = "There is nothing to review: no text file changes." * (not count)
    return Review(
        run.name,
        store.fact("subject"),
        run.job.base,
        run.job.commit,
        state.outcome,
        _reason(state),
        run.job.summary or nothing,
        round(state.cost, 6),
        tuple(reviewers),
        tuple(files),
        tuple(found),
    )


def investigation(run: StoredRun) -> Investigation:
    state, job = report(run), run.job
    reviewers = (_reviewer(each.name, each.briefed and not each.in_turn, each) for each in run.team.teammates)
    claims = sorted(hypotheses(run.team).values(), key=lambda each: _ORDER.index(each.status))
    facts = (job.base, job.commit, state.outcome, _reason(state), job.summary, round(state.cost, 6))
    return Investigation(run.name, job.goal, *facts, tuple(reviewers), tuple(claims))


def _reason(state: RunReport) -> str | None:
    return state.job.why if state.outcome is Outcome.INCOMPLETE else None


def _reviewer(name: str, finished: bool, member: Member | None) -> Reviewer:
    if finished:
        return Reviewer(name, "done")
    troubled = member and member.state in (State.FAILED, State.STOPPED, State.HELD)
    return Reviewer(
        name, "failed", member.detail if member and troubled else "The run stopped before it finished."
    )
