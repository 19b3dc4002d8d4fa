"""Tell the code in a model's text from its prose, as CommonMark does: in blocks, and in spans."""

import re
import textwrap
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from teamtree.render.terminal import plain

BULLET = re.compile(r"\s*([-*+]|\d{1,3}[.)]) +(?=\S)")
SPAN = re.compile(r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)")
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
_CODE_INDENT = 4


class Block(NamedTuple):
    is_code: bool
    lines: list[str]


def blocks(text: str) -> Iterator[Block]:
    """Paragraphs and code, made `plain`. A fence that is never closed runs to the end."""
    lines = deque(plain(text).split("\n"))
    margins = [0]  # Where the text of each open list item starts. Code is indented from the innermost.
    while lines:
        if not lines[0].strip():
            lines.popleft()
            continue
        _close_items(margins, lines[0])
        if fence := _FENCE.match(lines[0]):
            yield _fenced(lines, fence[1])
        elif _is_code(lines[0], margins):
            yield _indented(lines, margins)
        else:
            yield _paragraph(lines, margins)


def _fenced(lines: deque[str], fence: str) -> Block:
    lines.popleft()
    inside = []
    while lines and not re.fullmatch(rf"\s*{fence}+\s*", line := lines.popleft()):
        inside.append(line)
    return _code("\n".join(inside))


def _indented(lines: deque[str], margins: list[int]) -> Block:
    inside = []
    while lines and (not lines[0].strip() or _is_code(lines[0], margins)):
        inside.append(lines.popleft())
    return _code("\n".join(inside).rstrip())


def _code(text: str) -> Block:
    return Block(True, textwrap.dedent(text).split("\n"))


def _paragraph(lines: deque[str], margins: list[int]) -> Block:
    """It may hold list items, which are opened and closed in `margins`."""
    taken = []
    while True:
        taken.append(line := lines.popleft())
        bullet = BULLET.match(line.expandtabs(4))
        if bullet and not _is_code(line, margins):
            _close_items(margins, line)
            margins.append(bullet.end())
        if not lines or _interrupts(lines[0], line, margins):
            return Block(False, taken)


def _interrupts(line: str, previous: str, margins: list[int]) -> bool:
    """CommonMark wants a blank line before indented code. After a colon, models often leave it out."""
    if not line.strip() or _FENCE.match(line):
        return True
    return previous.rstrip().endswith(":") and _is_code(line, margins) and not BULLET.match(line)


def _close_items(margins: list[int], line: str) -> None:
    while _indent(line) < margins[-1]:
        margins.pop()


def _is_code(line: str, margins: list[int]) -> bool:
    return _indent(line) >= margins[-1] + _CODE_INDENT


def _indent(line: str) -> int:
    spaced = line.expandtabs(4)
    return len(spaced) - len(spaced.lstrip(" "))
