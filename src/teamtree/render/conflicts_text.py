"""A conflict report for a terminal: a matrix, then details. Colour only repeats what the text says."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from teamtree.conflicts.model import Report, Verdict
from teamtree.render import conflicts_digest as digest
from teamtree.render.conflicts_digest import MARKS, STATES, Clash, Excerpt, listed, who
from teamtree.render.terminal import counted, one_line, plain
from teamtree.render.widths import fitted, folds, width_of, wrapped

_NARROWEST = 40
_NAME_WIDTH = 16  # The least that the matrix leaves for a long name.
_MOST_ROWS = 10
_MOST_VERSIONS = 4
_MOST_PLACES = 5
_MOST_LINES = 8
_MOST_FOLDS = 3
_MOST_OUTPUT = 40
_STYLES = dict(zip(STATES, ("1;31", "31", "1;35", "1;36", "33", "32"), strict=True))
_STYLES |= {"title": "1", "side": "36", "faint": "2"}


@dataclass(frozen=True)
class _Screen:
    width: int
    colour: bool

    def paint(self, text: str, style: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self.colour and style else text

    def say(self, text: str, indent: int = 2, style: str = "", hang: str = "  ") -> list[str]:
        return [self.paint(row, style) for row in wrapped(one_line(text), self.width, " " * indent, hang)]

    def more(self, count: int, noun: str, indent: int = 2) -> list[str]:
        return self.say(f"… and {counted(count, f'more {noun}')}", indent, "faint") if count > 0 else []

    def quote(self, line: str, margin: str) -> Iterator[str]:
        """A line of code or output. It is folded, since the difference may be at its end."""
        room = self.width - len(margin) - 3
        rows = list(islice(folds(plain(line).expandtabs(4), room), _MOST_FOLDS + 1))
        for index, row in enumerate(rows[:_MOST_FOLDS]):
            gutter = self.paint(f"{' ' * len(margin) if index else margin}|", "faint")
            cut = "…" * (index == _MOST_FOLDS - 1 and len(rows) > _MOST_FOLDS)
            yield f"{gutter} {row}{cut}".rstrip()


def report_text(report: Report, *, width: int = 80, colour: bool = False) -> str:
    """The report, with no final newline. Widths under 40 count as 40."""
    screen = _Screen(max(width, _NARROWEST), colour)
    uncommitted = [side.name for side in report.sides if side.uncommitted]
    sections = {
        "Conflicts": _spaced([list(_clash(screen, clash)) for clash in digest.clashes(report)]),
        "Inherited conflicts": [
            row
            for via, couples in digest.inherited(report).items()
            for row in screen.say(f"via {listed(via, str)}: {who(couples, str)}")
        ],
        "Merge, but fail together": _reasons(screen, report, Verdict.BREAKS),
        "Other failures of the check": [
            row
            for finding in report.findings
            for row in screen.say(finding.message, style="breaks") + _output(screen, finding.output)
        ],
        "Unknown": _reasons(screen, report, Verdict.UNKNOWN),
        "Overlaps (they merge)": _brief(screen, digest.overlaps(report, str), "file"),
        "Notes": _brief(
            screen,
            [
                f"{who(couples, str)}: {reason}"
                for reason, couples in digest.reasons(report, Verdict.CLEAN, Verdict.OVERLAP).items()
            ],
            "note",
        ),
        "Check": _brief(screen, digest.coverage(report, str), "line"),
        "Most contested files": _brief(screen, digest.contested(report, str), "file"),
        "Merge order (simulated)": _order(screen, report),
        "Warnings": [row for warning in digest.warnings(report) for row in screen.say(warning)],
    }
    blocks = [
        _matrix(screen, report),
        screen.say(f"With uncommitted work: {listed(uncommitted, str)}", 0) if uncommitted else [],
        *([screen.paint(title, "title"), *rows] for title, rows in sections.items() if rows),
        # The outcome comes last, where a long report leaves it on the screen.
        screen.say(digest.headline(report, str), 0, "title", hang=""),
    ]
    return "\n".join(_spaced(blocks))


def _spaced(blocks: Sequence[Sequence[str]]) -> list[str]:
    return [row for block in blocks if block for row in ("", *block)][1:]


def _brief(screen: _Screen, items: Sequence[str], noun: str) -> list[str]:
    rows = [row for item in items[:_MOST_ROWS] for row in screen.say(item)]
    return rows + screen.more(len(items) - _MOST_ROWS, noun)


def _matrix(screen: _Screen, report: Report) -> list[str]:
    names = digest.matrix_names(report, screen.width - _NAME_WIDTH - 5)
    if not names:
        troubles = [f"{name}: {tally}" for name, tally in digest.troubles(report).items()]
        title = screen.say("Too many sides for a matrix. With the most trouble:", 0, "title")
        return title + _brief(screen, troubles, "side") if troubles else []
    labels = [one_line(name) for name in (f"{names[0]} (base)", *names[1:])]
    digits, longest = len(str(len(names) - 1)), max(map(width_of, labels))
    room = screen.width - digits - 2
    step = next((n for n in (3, 2) if n * len(names) + min(longest, _NAME_WIDTH + 8) <= room), 1)
    label_width = min(longest, room - step * len(names))
    numbers = [str(number).rjust(digits) for number in range(len(names))]
    # Numbers that would touch are written downwards.
    heads = [numbers] if step > digits else [[number[at] for number in numbers] for at in range(digits)]
    margin = " " * (digits + label_width + 2)
    rows = [screen.paint(margin + "".join(n.rjust(step) for n in head), "faint") for head in heads]
    states = digest.matrix(report, names)
    for number, label, row in zip(numbers, labels, states, strict=True):
        cells = "".join(screen.paint(MARKS.get(state, "\\").rjust(step), state or "faint") for state in row)
        rows.append(f"{screen.paint(number, 'faint')} {fitted(label, label_width)} {cells}")
    used = {state for row in states for state in row}
    legend = ", ".join(f"{MARKS[state]} {state}" for state in STATES if state in used)
    hidden = len(report.sides) + 1 - len(names)
    note = screen.say(f"Not shown: {counted(hidden, 'side')} with only clean or overlap pairs.", 0, "faint")
    return [*rows, "", *screen.say(legend, 0, "faint"), *(note if hidden else [])]


def _clash(screen: _Screen, clash: Clash) -> Iterator[str]:
    count = f", {len(clash.couples)} pairs" * (len(clash.couples) > 1)
    yield from screen.say(
        f"{clash.path} ({clash.kind}{count}{digest.done_by(clash.deeds, str)})", style="conflict"
    )
    yield from screen.say(who(clash.couples, str), hang="")
    for index, place in enumerate(clash.places[:_MOST_PLACES]):
        if index:
            yield ""
        versions = list(place.items())[:_MOST_VERSIONS]
        digits = max(len(str(excerpt.span[1])) for excerpt, _ in versions)
        for excerpt, names in versions:
            yield from screen.say(f"{listed(names, str)}: {excerpt.where}", 4, "side")
            yield from _excerpt(screen, excerpt, digits)
        yield from screen.more(len(place) - _MOST_VERSIONS, "version", 4)
    yield from screen.more(len(clash.places) - _MOST_PLACES, "place", 4)


def _excerpt(screen: _Screen, excerpt: Excerpt, digits: int) -> Iterator[str]:
    for number, line in enumerate(excerpt.lines[:_MOST_LINES], excerpt.span[0]):
        yield from screen.quote(line, f"{number:>{digits + 6}} ")
    yield from screen.more(len(excerpt.lines) - _MOST_LINES, "line", 6)


def _reasons(screen: _Screen, report: Report, verdict: Verdict) -> list[str]:
    rows = []
    for reason, couples in digest.reasons(report, verdict).items():
        first, _, output = reason.strip().partition("\n")
        rows += screen.say(who(couples, str), style=verdict) + screen.say(first, 4, hang="")
        rows += _output(screen, output)
    return rows


def _output(screen: _Screen, output: str) -> list[str]:
    """Test runners put the verdict last, so the end is kept."""
    lines = output.rstrip().split("\n") if output.strip() else []
    rows = [row for line in lines[-_MOST_OUTPUT:] for row in screen.quote(line.removesuffix("\r"), "    ")]
    return screen.more(len(lines) - _MOST_OUTPUT, "line", 4) + rows


def _order(screen: _Screen, report: Report) -> list[str]:
    rows = screen.say(", ".join(report.order), hang="") if report.order else []
    if left_out := digest.left_out(report):
        rows += screen.say(f"Left out: {listed(left_out, str, 20)}")
    return rows
