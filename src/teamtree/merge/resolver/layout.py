"""Choose the white space and commas between merged items. What neither side touched stays as it was."""

import re
from collections.abc import Sequence

from teamtree.merge.resolver.items import Item
from teamtree.merge.resolver.joining import Row
from teamtree.merge.resolver.model import Declined, Kind, pick
from teamtree.merge.resolver.tokens import Run

Versions = tuple[Run, Run, Run]

_TRAILING = re.compile(rb"[ \t]*(?=\r?\n)")


def choose(base: bytes, ours: bytes, theirs: bytes) -> bytes:
    """Merge white space. If both changed it, a line break wins."""
    return theirs if theirs != base and b"\n" in theirs and b"\n" not in ours else pick(base, ours, theirs)


def gaps(rows: Sequence[Row], runs: Versions, newline: bytes, listed: bool) -> list[bytes]:
    """The gap before each row, and the one after the last."""
    found = []
    spread = _spread(rows) if listed else None
    for at, row in enumerate([*rows, None]):
        above = rows[at - 1] if at else None
        gap = _gap(above, row, runs)
        if row and not row[0] and spread and b"\n" not in (gap or b""):
            gap = spread
        elif gap is None:
            gap = _junction(above, row, runs, b" " if listed else newline)
        if above and b"\n" not in gap and (row or gap != runs[0].tail) and _ends_in_comment(above):
            if row or all(b"\n" in run.tail for run, item in zip(runs, above, strict=True) if item):
                raise Declined("code would land in a comment")
        if row and above and not listed and b"\n" not in gap:
            raise Declined("two lines would run together")
        if row and row[0] and not listed and b"\n" in gap and b"\n" in row[0].gap:
            gap = gap.rpartition(b"\n")[0] + b"\n" + row[0].indent
        found.append(gap)
    return found


def _spread(rows: Sequence[Row]) -> bytes | None:
    """The gap of a list that one side has put on a line for each entry, where the base had not."""
    for side in (1, 2):
        items = [item for row in rows if (item := row[side])]
        together = any(row[0] and b"\n" not in row[0].gap for row in rows)
        if together and len(items) > 1 and all(b"\n" in item.gap for item in items):
            return _without_trailing(items[-1].gap)
    return None


def _gap(above: Row | None, row: Row | None, runs: Versions) -> bytes | None:
    """The gap between two rows, from the versions in which they are neighbours."""
    known: list[bytes | None] = []
    for side, run in enumerate(runs):
        first, second = above and above[side], row and row[side]
        if (above and not first) or (row and not second):
            known.append(None)
        elif second:
            known.append(second.gap if second.before is first else None)
        else:
            known.append(run.tail if not first or not first.after else None)
    base, ours, theirs = known
    if row is None:
        return choose(*(run.tail for run in runs))
    if ours is None or theirs is None:
        return theirs if ours is None else ours
    return choose(ours if base is None else base, ours, theirs) if base is not None else ours


def _junction(above: Row | None, row: Row | None, runs: Versions, separator: bytes) -> bytes:
    """The gap between rows that are neighbours in neither side."""
    item = next(filter(None, (row or ())[1:]))
    if not above:
        return next(run.tokens[0].gap for run in (*runs[1:], runs[0]) if run.tokens)
    last = next(filter(None, above[1:]))
    if item.before:
        gap = _without_trailing(item.gap)
    elif item.after and (following := last.after):
        gap = _without_trailing(following.gap)
        gap = gap.rpartition(b"\n")[0] + b"\n" + item.indent if b"\n" in gap else gap
    elif b"\n" in item.gap:
        gap = item.gap
    else:
        gap = separator + (item.gap if b"\n" in separator else b"")
    trailing = _TRAILING.match(last.after.gap) if last.after and b"\n" in gap else None
    return trailing[0] + gap if trailing else gap


def _without_trailing(gap: bytes) -> bytes:
    return gap.lstrip(b" \t") if b"\n" in gap else gap


def _ends_in_comment(row: Row) -> bool:
    ends = [(item.remark or item.tokens)[-1] for item in row[1:] if item]
    return any(end.kind is Kind.COMMENT and not end.text.endswith(b"*/") for end in ends)


def commas(rows: Sequence[Row], versions: Sequence[Sequence[Item]]) -> list[bytes]:
    """The comma after each entry. The last has one if the list's style is to."""
    real = [at for at, row in enumerate(rows) if not next(filter(None, row)).is_comment]
    styles = [next((bool(i.comma) for i in reversed(items) if not i.is_comment), False) for items in versions]
    found = [b""] * len(rows)
    for at in real if pick(*styles) else real[:-1]:
        found[at] = next((item.comma for item in rows[at] if item and item.comma), b",")
    return found
