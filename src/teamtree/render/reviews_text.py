"""A review or an investigation for a terminal. Colour only repeats what the text says."""

from collections.abc import Mapping

from teamtree.phrases import counted
from teamtree.render import reviews_digest as digest
from teamtree.render.prose import BULLET, blocks
from teamtree.render.screen import Screen, spaced
from teamtree.render.terminal import one_line
from teamtree.render.widths import folds
from teamtree.review.model import Finding, Hypothesis, Investigation, Result, Review, Severity, Standing

_MOST_QUOTED = 8
_ALARM = "conflict"
_STYLES = {
    Severity.CRITICAL: _ALARM,
    Severity.HIGH: _ALARM,
    Severity.MEDIUM: "overlap",
    Severity.LOW: "title",
}
_FATES = {Standing.UPHELD: "Survived", Standing.UNJUDGED: "Undecided", Standing.REFUTED: "Fell"}


def review_text(review: Review, *, width: int = 80, colour: bool = False) -> str:
    """The review, with no final newline. Widths under 40 count as 40."""
    screen = Screen.of(width, colour)
    sections = {
        title: spaced([_finding(screen, finding) for finding in digest.findings(review, status)])
        for status, title in digest.TITLES.items()
    }
    sections["Not read in full"] = [
        row
        for why, paths in digest.gaps(review).items()
        for row in screen.say(f"{why} ({counted(len(paths), 'file')})")
        + screen.say(", ".join(paths), 4, "faint", hang="")
    ]
    outcome = f"{digest.headline(review)} {digest.coverage(review)}"
    return _page(screen, review, f"Review of {review.subject}", sections, outcome)


def investigation_text(investigation: Investigation, *, width: int = 80, colour: bool = False) -> str:
    """What survived, what fell, and on what evidence."""
    screen = Screen.of(width, colour)
    fates = {
        fate: [_hypothesis(screen, each) for each in investigation.hypotheses if each.status is status]
        for status, fate in _FATES.items()
    }
    tally = ", ".join(f"{len(found)} {fate.lower()}" for fate, found in fates.items() if found)
    outcome = f"Hypotheses: {tally}." if tally else "No hypothesis was put forward."
    sections = {fate: spaced(found) for fate, found in fates.items()}
    return _page(screen, investigation, f"Investigation: {investigation.question}", sections, outcome)


def _page(
    screen: Screen,
    result: Result,
    title: str,
    sections: Mapping[str, list[str]],
    outcome: str,
) -> str:
    warning = digest.warning(result)
    alarm = screen.say(warning, 0, _ALARM, hang="") if warning else []
    sections = {
        **sections,
        "Failed reviewers": [row for failure in digest.failures(result) for row in screen.say(failure)],
        f"The lead's verdict{' on the part that was done' * bool(warning)}": _prose(
            screen, result.summary, 2
        ),
    }
    parts = [
        alarm,
        screen.say(title, 0, "title"),
        *([*screen.say(name, 0, "title"), *rows] for name, rows in sections.items() if rows),
        # The outcome comes last, where a long report leaves it on the screen.
        screen.say(digest.facts(result), 0, "faint", hang="")
        + screen.say(outcome, 0, "title", hang="")
        + alarm,
    ]
    return "\n".join(spaced(parts))


def _finding(screen: Screen, finding: Finding) -> list[str]:
    style = _STYLES[finding.severity] if finding.status is Standing.UPHELD else ""
    label = finding.severity if finding.status is Standing.UPHELD else f"{finding.status}, {finding.severity}"
    # The place is never folded, so that a terminal can open it.
    rows = [
        *screen.say(f"[{label}] {finding.title}", 2, style),
        f"    {screen.paint(one_line(digest.place(finding)), 'side')}",
        *(row for mark in digest.marks(finding) for row in screen.say(f"({mark})", 4)),
    ]
    if finding.status is not Standing.REFUTED:
        lines = finding.quote.replace("\r\n", "\n").rstrip("\r\n").split("\n")
        digits = len(str(finding.line + len(lines) - 1))
        for number, line in enumerate(lines[:_MOST_QUOTED], finding.line):
            rows += screen.quote(line, f"    {number:>{digits}} ")
        rows += screen.more(len(lines) - _MOST_QUOTED, "line", 4) + _prose(screen, finding.body, 4)
    return rows + screen.say(digest.credit(finding), 4, "faint") + _prose(screen, finding.reason, 6)


def _hypothesis(screen: Screen, hypothesis: Hypothesis) -> list[str]:
    claim = screen.say(f"{hypothesis.owner}: {hypothesis.claim}", 2, "side")
    return claim + _prose(screen, hypothesis.evidence.strip() or "No evidence was given.", 4)


def _prose(screen: Screen, text: str, indent: int) -> list[str]:
    """A model's text. All of it is indented, so that none can pass for a heading or the outcome."""

    def rows(line: str, is_code: bool) -> list[str]:
        if not is_code:
            return screen.say(line, indent, hang="  " * bool(BULLET.match(line)))
        folded = folds(line.expandtabs(4), screen.width - indent - 2)
        return [f"{' ' * indent}{screen.paint('|', 'faint')} {row}".rstrip() for row in folded]

    return spaced([[row for line in lines for row in rows(line, is_code)] for is_code, lines in blocks(text)])
