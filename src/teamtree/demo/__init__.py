"""Set the stage for `teamtree demo`: a sample project, a scripted model, and none of the user's settings."""

import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from teamtree.demo import project
from teamtree.git.repo import Repo
from teamtree.runner.preflight import Options
from teamtree.scripted import ScriptedServer, load_script

GOAL = "Add discounts and shipping to the shop"

OPENING = f"""\
This is a demo. The model's replies are scripted, so no key is used and the
cost shown is not real. Git, the worktrees and the tests are real.

Goal: {GOAL}"""

CLOSING = """
The replies were scripted, and nothing was spent. The project is yours to try:
  cd {folder}
  teamtree status; teamtree log; teamtree land
If teamtree is not on your PATH, first run `uv tool install .` in its clone."""

# What programs need in order to start and to draw. Keys, endpoints, proxies and GIT_* are left behind.
_KEPT = {"LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR", "LD_LIBRARY_PATH", "GIT_EXEC_PATH", "TEAMTREE_SANDBOX"}
_KEPT |= {"TERM", "COLORTERM", "NO_COLOR", "COLUMNS", "LINES"}


@contextmanager
def staged(folder: Path | None, *, sandboxed: bool = True) -> Iterator[tuple[Repo, Options]]:
    """The sample repository and the run to start in it. Afterwards only the repository is left."""
    with (
        tempfile.TemporaryDirectory(prefix="teamtree-home-") as home,
        ScriptedServer(load_script(project.FILES / "script.toml")) as server,
        _environment(_private(Path(home)) | server.env),
        project.created(folder) as repo,
    ):
        yield repo, Options(GOAL, name="demo", sandboxed=sandboxed)


def _private(home: Path) -> dict[str, str]:
    """An environment with an empty home, in which `python3` is this Python."""
    python, programs = Path(sys.executable).resolve(), home / "bin"
    programs.mkdir()
    (programs / "python3").symlink_to(python)
    return {name: value for name, value in os.environ.items() if name in _KEPT} | {
        "HOME": str(home),
        # Naming Python's folder lets the sandbox see it, even under /tmp.
        "PATH": os.pathsep.join([str(programs), *os.get_exec_path(), str(python.parent)]),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ATTR_NOSYSTEM": "1",
        "NO_PROXY": "*",  # With no proxy variable at all, Python on macOS asks the system for one.
    }


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.clear()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
