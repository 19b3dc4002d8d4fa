"""A model's text, which keeps its paragraphs, lists, code spans and fenced blocks, and no other markup."""

import re
import textwrap
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from teamtree.render.markdown import code, fenced, inline
from teamtree.render.terminal import plain

BULLET = re.compile(r"\s*([-*+]|\d{1,3}[.)]) +(?=\S)")
_OPENING = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
_SPAN = re.compile(r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)")
_BOLD = re.compile(r"(?<!\S)\*\*(\w[^*]{0,200}(?<=\S))\*\*(?![\w*])")


class Block(NamedTuple):
    is_code: bool
    lines: list[str]


def blocks(text: str) -> Iterator[Block]:
    """Paragraphs and code, made `plain`. A fence that is never closed runs to the end."""
    lines = iter(plain(text).split("\n"))
    paragraph: list[str] = []
    for line in lines:
        opening = _OPENING.match(line)
        if line.strip() and not opening:
            paragraph.append(line)
            continue
        if paragraph:
            yield Block(False, paragraph)
            paragraph = []
        if opening:
            yield _code(lines, opening[1])
    if paragraph:
        yield Block(False, paragraph)


def _code(lines: Iterator[str], fence: str) -> Block:
    inside = takewhile(lambda line: not re.fullmatch(rf"\s*{fence}+\s*", line), lines)
    return Block(True, textwrap.dedent("\n".join(inside)).split("\n"))


def prose(text: str) -> str:
    """`text` as Markdown blocks. It must start a line, outside any list or quotation."""
    return "\n\n".join(
        fenced("\n".join(lines)) if is_code else "\n".join(map(_line, lines))
        for is_code, lines in blocks(text)
    )


def _line(line: str) -> str:
    bullet = BULLET.match(line)
    return f"{bullet[1]} {phrase(line[bullet.end() :])}" if bullet else phrase(line)


def phrase(text: str) -> str:
    """`text` as Markdown on one line, with its code spans."""
    parts = _SPAN.split(" ".join(text.split()))
    said = _words(parts[0])
    for span, after in zip(parts[2::3], parts[3::3], strict=True):
        said += code(span.strip()) + _words(after)
    return said


def _words(text: str) -> str:
    """`inline`, but with the spaces at either end. Bold loses its stars, which would only be clutter."""
    if not text.strip():
        return text
    return " " * text.startswith(" ") + inline(_BOLD.sub(r"\1", text)) + " " * text.endswith(" ")


def clipped(text: str, most: int) -> str:
    """At most `most` characters of `text`, and a note if there were more. Clip first, then escape."""
    return text if len(text) <= most else f"{text[:most]}… [{len(text) - most} more characters in --json]"
