"""What the benchmarks share: a synthetic repository, and a meter for commands."""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

TEAMTREE = str(Path(sys.executable).with_name("teamtree"))
ENV = {
    "PATH": os.environ["PATH"],
    "LANG": "C.UTF-8",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "Benchmark" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "benchmark@example.com" for role in ("AUTHOR", "COMMITTER")},
}
BUSY = "src/registry.py"
_LINES = 60
_FORKS = 16


def git(folder: Path, *args: str, stdin: bytes | None = None) -> str:
    done = subprocess.run(["git", *args], cwd=folder, env=ENV, input=stdin, capture_output=True, check=True)
    return done.stdout.decode().strip()


def make(folder: Path, sides: int, *, files: int = 5000, forks: bool = False, seed: int = 1) -> list[str]:
    """A repository with `main` checked out, and the names of its other branches.

    Each changes a line in six random files, and every fourth also changes a line of one busy file.
    With `forks`, they start from 16 different commits of main, each of which changes six files.
    """
    chance = random.Random(seed)
    paths = [f"src/part{number // 250}/unit{number // 25}/file{number}.py" for number in range(files - 1)]
    tree = {path: [f"{Path(path).stem}_{n} = {n}\n" for n in range(_LINES)] for path in (*paths, BUSY)}
    marks = iter(range(1, sys.maxsize))
    stream: list[str] = []

    def commit(branch: str, parent: int | None, changes: dict[str, list[str]]) -> int:
        mark = next(marks)
        stream.append(f"commit refs/heads/{branch}\nmark :{mark}\n")
        stream.append(f"committer Benchmark <benchmark@example.com> {1_700_000_000 + mark} +0000\ndata 0\n")
        stream.append(f"from :{parent}\n" if parent else "")
        for path, lines in changes.items():
            stream.append(f"M 100644 inline {path}\ndata {sum(map(len, lines))}\n{''.join(lines)}\n")
        return mark

    def edits(start: dict[str, list[str]], chosen: list[str], author: str) -> Iterator[tuple[str, list[str]]]:
        for path in chosen:
            lines = start[path].copy()
            lines[chance.randrange(_LINES)] = f"changed_by = {author!r}\n"
            yield path, lines

    history = [(commit("main", None, tree), tree)]
    for number in range(_FORKS if forks else 0):
        changes = dict(edits(tree, chance.sample(paths, 6), f"main {number}"))
        history.append((commit("main", history[-1][0], changes), tree := tree | changes))
    names = [f"side-{number:03}" for number in range(sides)]
    for number, name in enumerate(names):
        parent, start = history[(number + number // _FORKS) % _FORKS if forks else 0]
        commit(name, parent, dict(edits(start, chance.sample(paths, 6) + [BUSY] * (number % 4 == 0), name)))

    folder.mkdir(parents=True)
    git(folder, "init", "-q", "-b", "main")
    git(folder, "fast-import", "--quiet", stdin="".join(stream).encode())
    git(folder, "reset", "-q", "--hard")
    settle([folder])
    return names


def dirty_worktrees(folder: Path, names: Sequence[str]) -> list[Path]:
    """For each branch, a detached worktree at its fork that holds the branch's change, uncommitted."""
    trees = [folder.with_name(f"{folder.name}-{name}") for name in names]
    for name, tree in zip(names, trees, strict=True):
        git(folder, "worktree", "add", "-q", "--detach", str(tree), f"{name}^")
    settle(trees)
    for name, tree in zip(names, trees, strict=True):
        git(tree, "restore", "--source", name, ".")
    return trees


def settle(trees: Sequence[Path]) -> None:
    """Git rereads every file that is as new as the index, which holds only just after a checkout."""
    time.sleep(1.1)
    for tree in trees:
        git(tree, "update-index", "-q", "--refresh", "--force-write-index")


@dataclass(frozen=True)
class Cost:
    cpu: float
    """User and system seconds, of the command and all that it started."""
    wall: float
    mebibytes: float
    """The peak of its largest process."""
    output: str


def measure(folder: Path, command: Sequence[str], *, repeat: int = 1, conflicts: bool = False) -> Cost:
    """The run with the median CPU time. The command must succeed, or with `conflicts` may exit with 1."""
    costs = []
    for _ in range(repeat):
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            began = time.perf_counter()
            process = subprocess.Popen(command, cwd=folder, env=ENV, stdout=output, stderr=errors)
            _, status, usage = os.wait4(process.pid, 0)
            wall = time.perf_counter() - began
            process.returncode = os.waitstatus_to_exitcode(status)
            output.seek(0)
            errors.seek(0)
            if process.returncode not in ((0, 1) if conflicts else (0,)):
                raise SystemExit(f"{command} exited with {process.returncode}:\n{errors.read()}")
            peak = usage.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))
            costs.append(Cost(usage.ru_utime + usage.ru_stime, wall, peak, output.read()))
    return sorted(costs, key=lambda cost: cost.cpu)[repeat // 2]
