"""Rows for a terminal of a given width: wrapped, folded, painted, and safe to print."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

from teamtree.phrases import counted
from teamtree.render.conflicts_digest import STATES
from teamtree.render.terminal import one_line, plain
from teamtree.render.widths import folds, wrapped

_NARROWEST = 40
_MOST_FOLDS = 3
_STYLES = dict(zip(STATES, ("1;31", "31", "1;35", "1;36", "33", "32"), strict=True))
_STYLES |= {"title": "1", "side": "36", "faint": "2"}


@dataclass(frozen=True)
class Screen:
    width: int
    colour: bool

    @classmethod
    def of(cls, width: int, colour: bool) -> Self:
        return cls(max(width, _NARROWEST), colour)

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


def spaced(blocks: Sequence[Sequence[str]]) -> list[str]:
    return [row for block in blocks if block for row in ("", *block)][1:]
