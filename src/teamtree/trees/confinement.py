"""The policy and the variables that a command in a tree gets."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from teamtree.git.repo import LOCAL_VARIABLES
from teamtree.shell import secrets
from teamtree.shell.command import Launch
from teamtree.shell.policy import Policy, short_temp
from teamtree.trees import files
from teamtree.trees.record import Record
from teamtree.trees.site import Site
from teamtree.trees.standins import stand_ins

PORTS = 20
_STARTUP = Path(__file__).resolve().with_name("startup")

_CACHES = {
    "XDG_CACHE_HOME": "xdg",
    "XDG_STATE_HOME": "state",
    "CCACHE_DIR": "ccache",
    "UV_CACHE_DIR": "uv",
    "UV_PYTHON_INSTALL_DIR": "uv-python",
    "UV_TOOL_DIR": "uv-tools",
    "PIP_CACHE_DIR": "pip",
    "POETRY_CACHE_DIR": "poetry",
    "HATCH_DATA_DIR": "hatch",
    "npm_config_cache": "npm",
    "pnpm_config_store_dir": "pnpm",
    "YARN_CACHE_FOLDER": "yarn",
    "YARN_GLOBAL_FOLDER": "yarn-global",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "CARGO_HOME": "cargo",
    "GOPATH": "go",
    "GOMODCACHE": "go/pkg/mod",
    "GOCACHE": "go-build",
    "GRADLE_USER_HOME": "gradle",
    "NUGET_PACKAGES": "nuget",
    "PNPM_HOME": "pnpm-home",
}
# Each would send a tool to the user's own environment or output folder.
_DROPPED = {
    *LOCAL_VARIABLES,
    *("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT", "UV_PROJECT", "UV_SYSTEM_PYTHON", "UV_ACTIVE"),
    *("CARGO_TARGET_DIR", "PYTHONPYCACHEPREFIX", "OLDPWD", "TMP", "TEMP", "BASH_ENV"),
    "GIT_EXTERNAL_DIFF",
}
_FIXED = {
    "UV_LINK_MODE": "copy",  # Through a hard link, an edit in one .venv would change the cache.
    "POETRY_VIRTUALENVS_IN_PROJECT": "true",
    "PIPENV_VENV_IN_PROJECT": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_EDITOR": "true",
    "npm_config_update_notifier": "false",
}

# The user's taste would mislead an agent. And like teamtree's own git, the agent's sees every file.
_PLAIN_GIT = """\
[core]
quotePath = false
sparseCheckout = false
splitIndex = false
fsmonitor = false
[color]
ui = false
diff = false
grep = false
status = false
[status]
showUntrackedFiles = normal
[grep]
patternType = basic
[log]
showSignature = false
[i18n]
logOutputEncoding = UTF-8
"""
_PLAIN_DIFF = 'plain() { diff -u -L "a/$1" -L "b/$1" "$2" "$5"; [ $? -le 1 ]; }; plain'

_PIP = """\
#!/bin/sh
# A virtualenv that uv made has no pip, and the next one on PATH would install into the user's Python.
PATH=${{PATH#*{here}}}
[ -x {python} ] || exec {pip} "$@"
# Under pyenv's shims an install fails, as it tries to rewrite them. So find the real Python beside pip.
real=$("$(dirname "$(command -v {pip})")/python3" -c 'import sys; print(sys.executable)' 2>/dev/null)
[ -x "$real" ] && exec "$real" -m pip --python {python} "$@"
exec {pip} --python {python} "$@"
"""


def launch(
    site: Site,
    tree: Path,
    record: Record,
    argv: Sequence[str],
    env: Mapping[str, str],
    readonly: bool,
    state: Path | None = None,
) -> Launch:
    private = Path(record.private)
    for folder in (private / "tmp", private / "git", site.cache, site.agents):
        folder.mkdir(parents=True, exist_ok=True)
    if any(map(site.config.is_relative_to, site.writable)):
        site.config.mkdir(parents=True, exist_ok=True)  # Only what exists can be guarded.
    policy = _policy(site, tree, record, readonly, state)
    return site.sandbox.wrap(argv, {**_variables(site, tree, record), **env}, policy)


def _policy(site: Site, tree: Path, record: Record, readonly: bool, state: Path | None) -> Policy:
    private = Path(record.private)
    hidden = [*secrets.credential_stores(), site.agents] + ([] if site.trusted else _users_own(site))
    guarded = {*site.checkouts, site.repo.common_dir, site.root, site.caches, *site.readable}
    if any(map(site.config.is_relative_to, site.writable)):
        guarded.add(site.config)
    return Policy(
        cwd=tree,
        temp=private / "tmp",
        writable=(
            *(
                folder
                for folder in site.writable
                if folder not in guarded and not folder.is_relative_to(site.config)
            ),
            *([] if readonly else [tree, private / "git"]),
            site.cache,
            *([state] if state else []),
        ),
        readonly=(*guarded, *([tree] if readonly else [])),
        hidden=tuple(path for path in hidden if not any(map(path.is_relative_to, site.readable))),
        stand_ins=tuple(stand_ins(site, tree, private)),
        network=site.sandbox.settings.network,
        ports=range(record.port, record.port + PORTS),
    )


def _users_own(site: Site) -> list[Path]:
    """The project's secrets, and every place that may hold a copy."""
    paths = [site.repo.root / name for name in site.included]
    paths += [path for checkout in site.checkouts for path in checkout.glob(".env*") if path.is_file()]
    paths += [path for path in site.root.glob("*") if path != site.area]
    paths += [short_temp(private / "tmp") for private in site.root.glob(".private/*")]
    paths += [site.caches / "trusted", site.repo.state_dir]
    if folder := os.environ.get("RUNNER_TEMP"):  # Where GitHub Actions keeps the job's token.
        paths += Path(folder).glob("git-credentials*")
    return [path.resolve() for path in paths if path.exists()]


def _variables(site: Site, tree: Path, record: Record) -> dict[str, str]:
    inherited = secrets.without_secrets(os.environ, site.sandbox.settings.pass_env if site.trusted else ())
    replaced = {name.upper() for name in _CACHES} | _DROPPED  # npm reads its variables in either case.
    env = {name: value for name, value in inherited.items() if name.upper() not in replaced}
    env |= {name: str(site.cache / folder) for name, folder in _CACHES.items()} | _FIXED
    private = Path(record.private)
    if (private / "npmrc").exists() and site.place("~/.npmrc") not in site.readable:
        env.setdefault("NPM_CONFIG_USERCONFIG", str(private / "npmrc"))
    # The condition keeps this from repositories that a test suite makes.
    git_dirs = re.sub(r"([*?\[\\])", r"\\\1", f"{site.repo.common_dir}/worktrees/")
    env |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": f"includeIf.gitdir:{git_dirs}.path"}
    env["GIT_CONFIG_VALUE_0"] = str(private / "gitconfig")
    maven = f"-Dmaven.repo.local={site.cache / 'maven'}"
    return env | {
        "PATH": os.pathsep.join(_search_path(site, tree, private)),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_STARTUP), env.get("PYTHONPATH")])),
        "MAVEN_OPTS": f"{env.get('MAVEN_OPTS', '')} {maven}".strip(),
        "PWD": str(tree),
        "PORT": str(record.port),
        "TEAMTREE_PORTS": f"{record.port}-{record.port + PORTS - 1}",
        "TEAMTREE_TREE": str(tree),
        "TEAMTREE_CHECKOUTS": os.pathsep.join(map(str, site.checkouts)),
    }


def _search_path(site: Site, tree: Path, private: Path) -> list[str]:
    """The user's PATH, after the tree's virtualenv and its own versions of folders in the checkout."""
    users = os.get_exec_path()
    inside = [Path(folder) for folder in users if folder.startswith(f"{site.repo.root}/")]
    own = [tree / ".venv/bin", *(tree / folder.relative_to(site.repo.root) for folder in inside)]
    # uv installs Pythons in teamtree's cache, and finds those that the user has through PATH.
    pythons = site.place(os.environ.get("UV_PYTHON_INSTALL_DIR", "~/.local/share/uv/python")).glob("*/bin")
    return list(dict.fromkeys(map(str, [*own, private / "bin", *users, *sorted(pythons)])))


def furnish(site: Site, tree: Path, private: Path) -> None:
    """Write the helper files of a new tree. Commands can read them, and cannot change them."""
    (private / "bin").mkdir(parents=True, exist_ok=True)
    python, here = shlex.quote(f"{tree}/.venv/bin/python"), shlex.quote(f"{private}/bin:")
    for name in ("pip", "pip3"):
        (private / "bin" / name).write_bytes(os.fsencode(_PIP.format(pip=name, python=python, here=here)))
        (private / "bin" / name).chmod(0o755)
    config = _PLAIN_GIT
    if not site.repo.attempt("config", "diff.external").code:  # It can be replaced, but not unset.
        config += f"[diff]\nexternal = {_quoted(_PLAIN_DIFF)}\n"
    if (site.repo.common_dir / "lfs").is_dir() and shutil.which("git-lfs"):
        # Even `git status` makes LFS store files. Give it a place, with the user's store to read from.
        objects = shlex.quote(str(site.repo.common_dir / "objects"))
        process = f"GIT_ALTERNATE_OBJECT_DIRECTORIES={objects} git-lfs filter-process"
        config += f"[lfs]\nstorage = {_quoted(str(site.cache / 'lfs'))}\n"
        config += f'[filter "lfs"]\nprocess = {_quoted(process)}\n'
    (private / "gitconfig").write_bytes(os.fsencode(config))
    # ~/.npmrc is hidden for its tokens, but also names the registry and its certificate.
    if npmrc := files.read(site.place("~/.npmrc")):
        lines = re.findall(r"(?m)^\s*([@A-Za-z][^=\n]*?)\s*=(.*)", os.fsdecode(npmrc))
        kept = [f"{key}={value}\n" for key, value in lines if not secrets.is_secret(key, value)]
        (private / "npmrc").write_bytes(os.fsencode("".join(kept)))


def _quoted(value: str) -> str:
    """`value` as git config reads it."""
    return json.dumps(value, ensure_ascii=False)
