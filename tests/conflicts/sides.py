"""Shorthand for stories about sides."""

from teamtree.conflicts.compare import compare
from teamtree.conflicts.model import Side


def text(**edits):
    """Forty numbered lines. `text(l5="x")` replaces the fifth, and `l5=None` deletes it."""
    lines = [edits.get(f"l{number}", f"line {number}") for number in range(1, 41)]
    return "".join(f"{line}\n" for line in lines if line is not None)


def side(project, name):
    return Side(name, project.git("rev-parse", name))


def report(project, *names):
    return compare(project.repo, side(project, "main"), [side(project, name) for name in names])


def verdicts(found):
    return {f"{pair.a} {pair.b}": pair.verdict for pair in found.pairs}
