"""Paths, folders and globs, anchored at the repository root."""

import posixpath
import re
from collections.abc import Callable, Sequence
from functools import cache

from pathspec import GitIgnoreSpec

from teamtree.errors import Refused

_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_ROUTE_FOLDER = re.compile(r"(^|/)\[[^/]*\](/|$)")


def normalise(pattern: str) -> str:
    """`pattern` as it is stored. Refuses one that points outside the repository."""
    text = pattern.strip()
    path = posixpath.normpath(text.lstrip("/") or ".")
    if not text or path.split("/")[0] == ".." or "\n" in text:
        raise Refused(f"{pattern!r} is not a path in the repository.", "Give paths from the repository root.")
    if path == ".":
        return "**"
    return f"{path}/" if text.endswith("/") else path


def expand_braces(pattern: str) -> list[str]:
    if not (found := _BRACES.search(pattern)):
        return [pattern]
    head, tail = pattern[: found.start()], pattern[found.end() :]
    return [full for choice in found[1].split(",") for full in expand_braces(head + choice + tail)]


@cache
def glob(pattern: str, *, anchored: bool = True, classes: bool = False) -> GitIgnoreSpec:
    """A matcher for `pattern`. Brackets are a character class only with `classes`, and never as `[id]/`."""
    if not classes or _ROUTE_FOLDER.search(pattern):
        pattern = pattern.replace("[", r"\[").replace("]", r"\]")
    # At the start of a line of .gitignore, # and ! have meanings of their own.
    lines = [f"/{line}" if anchored else re.sub("^[#!]", r"\\\g<0>", line) for line in expand_braces(pattern)]
    try:
        return GitIgnoreSpec.from_lines(lines)
    except (ValueError, re.error):
        raise Refused(f"{pattern!r} is not a valid glob.", "Use *, ** and ?.") from None


def matches(pattern: str, path: str, *, classes: bool = False) -> bool:
    """Whether `pattern` covers `path`, which must have been resolved: `src/**` matches `src/../secret`."""
    literal = pattern.rstrip("/")
    if path == literal or path.startswith(f"{literal}/"):
        return True
    return glob(pattern, classes=classes).match_file(path)


def overlap(one: str, other: str) -> bool:
    """Whether some path, existing or not, is covered by both patterns."""
    if matches(one, other, classes=True) or matches(other, one, classes=True):
        return True
    return any(_meet(a, b, "**", _segments_meet) for a in _readings(one) for b in _readings(other))


def _readings(pattern: str) -> list[list[str]]:
    """The pattern's segments. One that may name a folder covers all below it."""
    readings = []
    for text in expand_braces(pattern):
        segments = text.rstrip("/").split("/")
        folder = text.endswith("/") or "." not in segments[-1][1:]
        readings.append([*segments, "**"] if folder else segments)
    return readings


def _segments_meet(one: str, other: str) -> bool:
    return _meet(one, other, "*", lambda a, b: a == b or "?" in (a, b))


def _meet(one: Sequence[str], other: Sequence[str], star: str, same: Callable[[str, str], bool]) -> bool:
    """Whether two sequences, in which `star` stands for any run of items, can spell the same thing."""

    @cache
    def rest(i: int, j: int) -> bool:
        a, b = i < len(one), j < len(other)
        if (a and one[i] == star) or (b and other[j] == star):
            return (a and rest(i + 1, j)) or (b and rest(i, j + 1))
        return same(one[i], other[j]) and rest(i + 1, j + 1) if a and b else not (a or b)

    return rest(0, 0)
