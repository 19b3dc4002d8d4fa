"""What every format of a review says. The results are bare text, which each format must make safe."""

from collections import Counter, defaultdict

from teamtree.phrases import counted, line_range
from teamtree.review.model import Coverage, Finding, Result, Review, Severity, Standing

TITLES = {
    Standing.UPHELD: "Upheld",
    Standing.UNJUDGED: "Unjudged (nobody checked these)",
    Standing.REFUTED: "Refuted",
}


def findings(review: Review, status: Standing) -> list[Finding]:
    """The most severe first, without those that were folded into another."""
    own = (finding for finding in review.having(status) if finding.duplicate_of is None)
    return sorted(own, key=lambda finding: -finding.severity.rank)


def warning(result: Result) -> str:
    """Why the result cannot be taken as whole, or "" if it can."""
    kind = "review" if isinstance(result, Review) else "investigation"
    if result.outcome == "running":
        return f"This {kind} is still running."
    if result.outcome == "finished" and not failures(result):
        return ""
    reason = (result.reason or "").strip()
    return f"This {kind} is incomplete. {reason}{'.' * reason[-1:].isalnum()}".rstrip()


def failures(result: Result) -> list[str]:
    failed = (each for each in result.reviewers if each.state == "failed")
    return [f"{each.name} failed: {each.reason or 'no reason was given'}" for each in failed]


def headline(review: Review) -> str:
    upheld, unjudged, refuted = (findings(review, status) for status in TITLES)
    tally = Counter(finding.severity for finding in upheld)
    severities = ", ".join(f"{tally[each]} {each}" for each in reversed(Severity) if tally[each])
    others = f", {len(unjudged)} unjudged" * bool(unjudged) + f", {len(refuted)} refuted" * bool(refuted)
    if upheld:
        so_far = " so far" * bool(warning(review))
        return f"{counted(len(upheld), 'finding')} upheld{so_far} ({severities}){others}."
    if warning(review):
        return f"No conclusion can be drawn{f' ({others[2:]})' * bool(others)}."
    return f"No finding was upheld{' in what was read' * bool(gaps(review))}{others}."


def coverage(review: Review) -> str:
    tally = Counter(file.coverage for file in review.files)
    rest = {"in part": tally[Coverage.PARTIAL], "skipped": tally[Coverage.SKIPPED]}
    read = f"{tally[Coverage.READ]} of {counted(len(review.files), 'file')} read in full"
    return ", ".join([read, *(f"{count} {how}" for how, count in rest.items() if count)]) + "."


def gaps(review: Review) -> dict[str, list[str]]:
    """The files that were not read in full, under their reason. Rare reasons come first."""
    groups = defaultdict(list)
    for file in review.files:
        if file.coverage is not Coverage.READ:
            how = "Skipped" if file.coverage is Coverage.SKIPPED else "Read in part"
            groups[f"{how}: {file.reason or 'no reason was given'}"].append(file.path)
    return dict(sorted(groups.items(), key=lambda group: len(group[1])))


def place(finding: Finding) -> str:
    return f"{finding.path}:{line_range(finding.line, finding.end_line)}"


def marks(finding: Finding) -> list[str]:
    return ["removed lines, numbered as in the base"] * finding.removed + ["outside the diff"] * (
        not finding.in_diff
    )


def credit(finding: Finding) -> str:
    """Who reported it and who judged it. The judge's reason may follow."""
    judged = f"{finding.status.capitalize()}{f' by {finding.judge}' if finding.judge else ''}"
    return f"Reported by {', '.join(finding.reporters)}. {judged}{':' if finding.reason else '.'}"


def facts(result: Result) -> str:
    commits = "..".join(dict.fromkeys((result.base[:10], result.head[:10])))
    panel = ", ".join(each.name for each in result.reviewers) or "nobody"
    return f"Run {result.run}, on {commits}, by {panel}. Cost ${result.cost_usd:.2f}."
