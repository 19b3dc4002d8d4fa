"""One worktree that teamtree made: set it up, run commands in it, save it and reset it."""

import hashlib
import os
import shutil
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from filelock import FileLock, Timeout

from teamtree.errors import BadInput, GitError, TeamtreeError
from teamtree.git import refs
from teamtree.git.snapshot import Snapshot, snapshot, status
from teamtree.git.worktrees import RUNNER_INDEX, open_guarded
from teamtree.shell.command import Launch, Outcome, collect
from teamtree.shell.policy import temp_folders
from teamtree.trees import confinement, files, submodules, untracked
from teamtree.trees.lockfiles import is_lockfile, is_manifest
from teamtree.trees.record import Record
from teamtree.trees.site import Site, lock

_NOTHING: Mapping[str, str] = MappingProxyType({})


class SetupFailed(TeamtreeError):
    def __init__(self, command: str, outcome: Outcome) -> None:
        how = "timed out" if outcome.timed_out else f"failed with exit code {outcome.code}"
        super().__init__(
            f"The setup command `{command}` {how}:\n{outcome.output.rstrip()}\n",
            "Fix the cause, or change `setup` in teamtree.toml.",
        )
        self.outcome = outcome


class Tree:
    def __init__(self, site: Site, path: Path, git_dir: Path) -> None:
        self.path = path
        self.repo = open_guarded(site.repo, path, git_dir, git_dir / RUNNER_INDEX)
        self._site = site

    def wrap(
        self,
        argv: Sequence[str],
        *,
        readonly: bool = False,
        env: Mapping[str, str] = _NOTHING,
        state: Path | None = None,
    ) -> Launch:
        """How to start `argv` in this tree's sandbox, for a caller that keeps the process itself.

        It may also write `state`, a folder from `Forest.agent_state`. Call `mend` once it has ended.
        """
        return confinement.launch(self._site, self.path, self._record, argv, env, readonly, state)

    def run(
        self,
        command: str,
        *,
        timeout: float,
        stop: threading.Event | None = None,
        readonly: bool = False,
        stdin: bytes | None = None,
        env: Mapping[str, str] = _NOTHING,
        split_stderr: bool = False,
    ) -> Outcome:
        """Run a shell command in the sandbox. Nothing that it starts outlives it. Raises Stopped."""
        # +h: once a command has made .venv, the next `python` is the one in there.
        launch = self.wrap(["bash", "+h", "-c", command], readonly=readonly, env=env)
        try:
            return collect(launch, timeout=timeout, stop=stop, stdin=stdin, split_stderr=split_stderr)
        finally:
            self.mend()

    def setup(self, stop: threading.Event | None = None) -> None:
        """Run the setup command, unless it has run here for these lockfiles and manifests."""
        if not (command := self._site.settings.setup):
            return
        with self._lock("setup"):
            if (inputs := self._setup_inputs()) in self._record.set_up_for:
                return
            self._settle_setup()
            with self._lock():
                self._remember(set_up_for=[], before_setup=self._signatures(self._untracked()))
            try:
                outcome = self.run(command, timeout=self._site.settings.check_timeout, stop=stop)
            finally:
                self._settle_setup()
            if not outcome.ok:
                raise SetupFailed(command, outcome)
            with self._lock():
                self._remember(set_up_for=[inputs, self._setup_inputs()])

    def snapshot(self) -> Snapshot:
        """The work in the tree, without what .worktreeinclude, setup and well-known tools put there."""
        with self._lock():
            return snapshot(self.repo, leave_out=self._not_work())

    def reset(self, head: str, contents: str | None = None) -> None:
        """Move to `head`, with the files of `contents`. Only what a snapshot would hold is removed."""
        with self._lock():
            not_work = self._not_work()
            untracked.remove(
                self.path, [path for path in self._new_files() if not not_work(path)], self._made()
            )
            self._check_out(head, contents)

    def unsaved(self) -> list[str]:
        """What no snapshot holds, and would be lost with the folder."""
        with self._lock():
            placed = self._record.copied | self._record.made
            in_tool_folder, new_files = untracked.not_work(self.path, ()), self._new_files()
            lost = [
                path
                for path, signature in self._signatures(self._untracked()).items()
                if signature != placed.get(path)
                and (path in placed or path not in new_files)
                and (signature != files.FOLDER or path.endswith("/"))
                and not (in_tool_folder(path) or untracked.is_disposable(path))
            ]
            for module in submodules.submodules(self.repo, self._site.repo.root):
                lost += submodules.edited(module)
            return sorted(lost)

    def recover(self) -> None:
        """Note what a setup that was killed had made, before new work can be mistaken for it."""
        if self._record.before_setup is not None:
            with suppress(Timeout), self._lock("setup").acquire(blocking=False):
                self._settle_setup()

    def populate(self, commit: str) -> None:
        """Give a new tree its files."""
        with self._lock():
            (self.repo.git_dir / "index").symlink_to(self._agent_index)
            confinement.furnish(self._site, self.path, Path(self._record.private))
            self._check_out(commit)
            self._copy_included()
            self._remember(ready=True)

    def recycle(self, commit: str, stop: threading.Event | None) -> None:
        """Make a pooled tree as good as a new one at `commit`, set up. No earlier use leaves a trace."""
        with self._lock():
            record = self._record
            for folder in temp_folders(Path(record.private, "tmp")):
                files.delete(folder)
            self._check_out(commit, pooled=True)
            fresh = {
                name
                for name in (self._site.included if record.copied else ())
                if files.signature(self.path / name)
                == files.signature((self._site.repo.root / name).resolve())
            }
            untracked.remove(self.path, self._untracked() - fresh - set(record.made), record.made)
            self._copy_included()
            intact = untracked.fingerprint(self.path, record.made) == record.made_fingerprint
            if intact and self._setup_inputs() in record.set_up_for:
                return
            if record.made:
                # Installing over the old would keep a package that this commit no longer asks for.
                untracked.remove(self.path, self._untracked().intersection(record.made))
            self._remember(made={}, made_fingerprint="", set_up_for=[])
        if self._site.settings.setup:
            self.setup(stop)
            with self._lock():
                self._check_out(commit, pooled=True)  # The commit is what gets tested, whatever setup edited.
                self._remember(made_fingerprint=untracked.fingerprint(self.path, self._record.made))

    @property
    def _record(self) -> Record:
        if record := Record.load(self.repo.git_dir):
            return record
        raise BadInput(f"The worktree {self.path} has been removed.", "`teamtree resume` makes it again.")

    @property
    def _agent_index(self) -> Path:
        return Path(self._record.private, "git", "index")

    def _remember(self, **changes: Any) -> None:
        replace(self._record, **changes).save(self.repo.git_dir)

    def _lock(self, purpose: str = "files") -> FileLock:
        _ = self._record  # Taking a lock would bring a removed git directory back.
        return lock(self.repo.git_dir / f"teamtree-{purpose}.lock")

    def _untracked(self) -> set[str]:
        found = untracked.listing(self.repo)
        for module in submodules.submodules(self.repo, self._site.repo.root):
            if module.repo:
                found.update(f"{module.name}/{path}" for path in untracked.listing(module.repo))
                if os.path.lexists(module.repo.root / ".git"):
                    found.add(f"{module.name}/.git/")
            else:
                found.update(f"{module.name}/{path.name}" for path in (self.path / module.name).iterdir())
        return found

    def _new_files(self) -> set[str]:
        """The untracked files that git does not ignore."""
        return {path for code, path in status(self.repo) if code == "??" and not path.endswith("/")}

    def _signatures(self, paths: Iterable[str]) -> dict[str, str]:
        return {path: files.signature(self.path / path) for path in paths}

    def _made(self) -> dict[str, str]:
        """What setup has made, counting a run of it that is under way."""
        record = self._record
        if (before := record.before_setup) is None:
            return record.made
        return record.made | {
            path: signature
            for path, signature in self._signatures(self._untracked()).items()
            if (path not in before or (path in record.made and signature != before[path]))
            and not path.endswith("__pycache__/")
        }

    def _settle_setup(self) -> None:
        with self._lock():
            self._remember(made=self._made(), before_setup=None)

    def _not_work(self) -> Callable[[str], bool]:
        return untracked.not_work(self.path, self._made() | self._record.copied)

    def _setup_inputs(self) -> str:
        command = self._site.settings.setup or ""
        if not command:
            return ""
        words = {word.strip("\"';").removeprefix("./") for word in command.split()}
        listed = self.repo.fields("ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard")
        not_work = self._not_work()
        digest = hashlib.sha256(os.fsencode(command))
        for name, tag in sorted((entry[2:], entry[0]) for entry in listed):
            if (name in words or is_lockfile(name) or is_manifest(name)) and not (
                tag == "?" and not_work(name)
            ):
                digest.update(os.fsencode(f"\0{name}\0") + (files.read(self.path / name) or b""))
        return digest.hexdigest()

    def _check_out(self, head: str, contents: str | None = None, *, pooled: bool = False) -> None:
        self.mend()
        index = self.repo.git_dir / RUNNER_INDEX
        Path(f"{index}.lock").unlink(missing_ok=True)  # Left by a crash: the tree's lock is held.
        try:
            self.repo.run("read-tree", "--reset", "-u", contents or head)
        except GitError as error:
            if "filter" not in error.message:
                raise
            hint = "Install the filter's program (for Git LFS, `git lfs install`), and try again."
            raise BadInput(f"A git filter that this repository needs does not work: {error}.", hint) from None
        submodules.fill(self.repo, self._site.repo.root, overwrite=pooled)
        if (key := self._record.key).startswith("."):
            refs.move(self.repo, "HEAD", head)
        else:
            refs.move(self.repo, f"refs/heads/teamtree/{key}", head)
            self.repo.run("symbolic-ref", "HEAD", f"refs/heads/teamtree/{key}")
        # The agent's index is built out of its reach, then renamed in, so no link of its is followed.
        target = self._agent_index
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = shutil.copy2(index, target.parent.parent / "index")
        if contents:
            self.repo.with_env(GIT_INDEX_FILE=str(draft)).run("read-tree", "--reset", head)
        for leftover in target.parent.iterdir():
            if leftover != target or leftover.is_dir():
                files.delete(leftover)
        Path(draft).replace(target)

    def _copy_included(self) -> None:
        wanted = self._site.included if self._site.trusted else []
        copied = {name: mark for name, mark in self._record.copied.items() if name in wanted}
        for name in wanted:
            if files.copy_new(self._site.repo.root / name, self.path / name):
                copied[name] = files.signature(self.path / name)
        self._remember(copied=copied)

    def mend(self) -> None:
        """Put back the `.git` file, so that the user's own git never obeys one that a command wrote."""
        link, wanted = self.path / ".git", b"gitdir: " + os.fsencode(self.repo.git_dir) + b"\n"
        if self.path.is_dir() and not os.access(self.path, os.R_OK | os.W_OK | os.X_OK):
            self.path.chmod(0o755)
        if self.path.is_dir() and files.read(link) != wanted:
            with self._lock("mend"):
                files.delete(link)
                with link.open("xb") as file:
                    file.write(wanted)
