"""The nono back end, and running with no sandbox. Both start the command under warden.py."""

import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from teamtree.shell.command import Launch
from teamtree.shell.policy import Policy, short_temp, temp_folders

_WARDEN = str(Path(__file__).with_name("warden.py"))
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm")
_EASY_PATH = re.compile(r"[A-Za-z0-9/._-]{1,60}")


def nono_library() -> str | None:
    """The file of nono-py's compiled core, which loads in a fraction of the time that the package takes."""
    package = find_spec("nono_py")
    core = package and PathFinder.find_spec("_nono_py", package.submodule_search_locations)
    return core.origin if core else None


def wrap(library: str | None, argv: Sequence[str], env: Mapping[str, str], policy: Policy) -> Launch:
    """With no `library`, nothing is confined, but children are still cleared up."""
    policy = replace(policy, temp=_tmpdir(policy.temp))
    rules = [f"library={library}", *_rules(policy)] if library else []
    warden = [sys.executable, "-I", "-S", _WARDEN, str(os.getpid()), *rules, "--"]
    return Launch([*warden, *argv], {**env, "TMPDIR": str(policy.temp)}, policy.cwd)


def _rules(policy: Policy) -> Iterator[str]:
    hidden = {*policy.hidden, *(path for stand_in in policy.stand_ins for path in stand_in.otherwise)}
    for root in (Path("/"), *policy.readonly):
        yield from (f"read={path}" for path in _around(root, hidden))
    for root in (policy.temp, *policy.writable, *(Path("/dev", name) for name in _DEVICES)):
        yield from (f"write={path}" for path in _around(root, (*hidden, *policy.readonly)))
    if not policy.network:
        yield "offline="
        yield from (f"port={port}" for port in policy.ports)


def _around(root: Path, excluded: Collection[Path]) -> Iterator[str]:
    """The largest pieces of `root` that hold nothing excluded. Landlock can only allow, never deny."""
    start = str(root)
    below = [name for name in map(str, excluded) if name.startswith(start.rstrip("/") + "/")]
    if not below:
        yield start
        return
    with suppress(OSError), os.scandir(start) as entries:
        for entry in entries:
            if entry.path in below or entry.is_symlink():  # A link's target is judged where it lies.
                continue
            if any(name.startswith(entry.path + "/") for name in below):
                yield from _around(Path(entry.path), excluded)
            else:
                yield entry.path


def _tmpdir(temp: Path) -> Path:
    """`temp`, or a folder in /tmp if its path is too long for a socket or would trip a careless script."""
    if _EASY_PATH.fullmatch(str(temp)):
        return temp
    with suppress(OSError):
        short_temp(temp).mkdir(mode=0o700)
    return temp_folders(temp)[-1]
