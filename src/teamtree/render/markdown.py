"""Markdown for GitHub, in which text from a repository or a model stays text: no markup, links or pings."""

import re
from collections.abc import Sequence

from teamtree.render.terminal import one_line, plain

COMMENT_LIMIT = 65_536

JOINER = "\u2060"
"""Invisible. GitHub finds mentions, references, addresses, emoji and maths after it has undone escapes."""

_TRIGGER = re.compile(r"(?<=[@#:])(?=\S)|(?<=www)(?=\.)|(?<=gh-)(?=\d)|(?<=/)(?=/)|(?=\$)", re.I)
_MARKUP = re.compile(r"[\\`*_~\[\]<>&#!$]|^[-+=:]|(?<=\d)[.)](?= |$)")


def inline(text: str) -> str:
    """`text` as prose on one line."""
    inert = _TRIGGER.sub(JOINER, one_line(text))
    return _MARKUP.sub(r"\\\g<0>", inert).replace("|", "&#124;")


def code(text: str) -> str:
    """`text` as a code span, which can be copied exactly. Keep two spans apart with a space or a comma."""
    text = plain(text).replace("\n", "\\n").replace("\t", "\\t") or " "
    ticks = _ticks(text, 1)
    pad = " " if text.strip() and (text[0] in "` " or text[-1] in "` ") else ""
    return f"{ticks}{pad}{text}{pad}{ticks}"


def fenced(text: str) -> str:
    """`text` as a code block. It must start a line, outside any list or quotation."""
    ticks = _ticks(text, 3)
    return f"{ticks}text\n{plain(text)}\n{ticks}"


def cell(markdown: str) -> str:
    """What `inline` and `code` made, for a table, where a bar ends the cell even inside a code span."""
    return markdown.replace("|", "\\|")


def table(rows: Sequence[Sequence[str]]) -> str:
    """Rows of what `inline` and `code` made. The first is the heading."""
    ruled = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join(f"| {' | '.join(map(cell, row))} |" for row in ruled)


def block_size(block: str) -> int:
    """With the blank line after it. In bytes, which are never fewer than characters, however counted."""
    return len(block.encode()) + 2


def _ticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])
