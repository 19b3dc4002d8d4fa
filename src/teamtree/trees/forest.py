"""Every tree that teamtree has in one repository: the writers', and a pool for checks."""

import itertools
import os
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from teamtree.config.settings import Settings
from teamtree.errors import BadInput, GitError, Stopped
from teamtree.git import refs
from teamtree.git.repo import Repo
from teamtree.git.worktrees import add_empty, git_dirs
from teamtree.shell.command import Outcome
from teamtree.shell.policy import temp_folders
from teamtree.shell.sandbox import Sandbox
from teamtree.trees import files
from teamtree.trees.confinement import PORTS
from teamtree.trees.record import Record
from teamtree.trees.site import Site, lock
from teamtree.trees.tree import SetupFailed, Tree

_FIRST_PORTS = range(20_000, 32_000, PORTS)  # Below the ports that the kernel hands out by itself.
_ADMIN_LOCK = "worktrees.lock"
_LOCK_ATTEMPTS = 20
_SELF_IGNORING = "# teamtree keeps worktrees here.\n*\n"
_ROOT_HINT = "Set `worktrees` in teamtree.toml to a folder that you can write, and that holds nothing else."


@dataclass(frozen=True)
class _Entry:
    path: Path
    git_dir: Path
    record: Record

    @property
    def usable(self) -> bool:
        return self.record.ready and self.path.is_dir()


class Forest:
    """`repo` is the user's checkout. Unless `trusted`, code gets no secrets, and its own pool and caches."""

    def __init__(self, repo: Repo, settings: Settings, sandbox: Sandbox, *, trusted: bool = True) -> None:
        self.repo = repo
        self.settings = settings
        self.sandbox = sandbox
        self._site = Site(repo, settings, sandbox, trusted)

    def path(self, run: str, name: str) -> Path:
        """Where the tree is, or would be made."""
        entry = self._entries().get(key := _key(run, name))
        return entry.path if entry else self._site.area / key

    def agent_state(self, run: str, name: str) -> Path:
        """A folder for a member's agent program, which no other command can read."""
        return self._site.agents / _key(run, name)

    def verify_root(self) -> None:
        """Raise BadInput unless trees can be made. Writes nothing."""
        site = self._site
        if site.main == site.root:
            raise BadInput(f"Worktrees cannot go in {site.root}: it is your checkout.", _ROOT_HINT)
        if site.root.is_relative_to(self.repo.common_dir):
            raise BadInput(f"Worktrees cannot go in {site.root}: it is in the git directory.", _ROOT_HINT)
        for folder, use, hint in (
            (site.root, "Worktrees", _ROOT_HINT),
            (site.caches, "Package caches", "Set XDG_CACHE_HOME to a folder that you can write."),
        ):
            nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
            if not nearest.is_dir():
                raise BadInput(f"{use} cannot go in {folder}: {nearest} is not a folder.", hint)
            if not os.access(nearest, os.W_OK | os.X_OK) or not os.statvfs(nearest).f_blocks:
                raise BadInput(f"{use} cannot go in {folder}: {nearest} cannot be written.", hint)
        if site.root.is_relative_to(self.repo.root) and site.root.exists():
            tracked = self.repo.fields("--literal-pathspecs", "ls-files", "-z", "--", str(site.root))
            if any(Path(name).name not in (".gitignore", ".gitkeep", "README.md") for name in tracked):
                raise BadInput(f"Worktrees cannot go in {site.root}: it holds tracked files.", _ROOT_HINT)

    def create(self, run: str, name: str, commit: str) -> Tree:
        """A writer's tree, on teamtree/<run>/<name>. One that is there already is returned as it is."""
        if tree := self.open(run, name):
            return tree
        tip = refs.lookup(self.repo, f"refs/heads/teamtree/{run}/{name}")
        # A branch that outlived its folder may hold commits that nothing else does.
        start = tip if tip and not refs.is_ancestor(self.repo, tip, commit) else commit
        return self._grow(_key(run, name), self._site.area / run / name, start)

    def open(self, run: str, name: str) -> Tree | None:
        return self._open(_key(run, name))

    def remove(self, run: str, name: str) -> None:
        """Delete the tree and all in it. Its branch stays."""
        if (key := _key(run, name)) in self._entries():
            with self._administering():
                self._fell(key)

    @contextmanager
    def borrow(
        self,
        commit: str,
        stop: threading.Event | None = None,
        not_set_up: Callable[[SetupFailed], None] | None = None,
    ) -> Iterator[Tree]:
        """A clean, detached tree at `commit`, set up, that nobody else uses meanwhile.

        If setup fails, that is raised; or `not_set_up` is told, and the tree is lent as it is."""

        def recycle(tree: Tree) -> None:
            try:
                tree.recycle(commit, stop)
            except SetupFailed as failure:
                if not not_set_up:
                    raise
                not_set_up(failure)

        if stop and stop.is_set():
            raise Stopped
        key, held = self._free_slot()
        try:
            if tree := self._open(key):
                try:
                    recycle(tree)
                except (GitError, OSError):  # The last borrower left it beyond repair.
                    tree = None
            if not tree:
                tree = self._grow(key, self._site.root / key, commit, replacing=True)
                recycle(tree)
            yield tree
        finally:
            held.release()

    def check(self, commit: str, command: str, stop: threading.Event | None = None) -> Outcome:
        try:
            with self.borrow(commit, stop) as tree:
                return tree.run(command, timeout=self.settings.check_timeout, stop=stop)
        except SetupFailed as failure:
            return replace(failure.outcome, output=failure.message)

    def drain(self) -> int:
        """Remove the idle pooled trees, and folders left empty. Returns the number of trees."""
        site, count = self._site, 0
        if not (site.root.is_dir() or self._locks.is_dir() or self._entries()):
            return count
        with self._administering():
            pooled = {key for key in self._entries() if key.startswith(".")}
            for key in pooled | {_slot_key(path) for path in self._locks.glob("slot-*.lock")}:
                with suppress(Timeout), (slot := self._slot(key)).acquire(blocking=False):
                    count += key in pooled
                    self._fell(key)
                    Path(slot.lock_file).unlink(missing_ok=True)
            if not self._entries():
                self._tidy()
        files.prune(self._locks, self.repo.common_dir)
        return count

    def _tidy(self) -> None:
        """With no tree left, remove what was made to hold trees. Caches that hold packages stay."""
        site = self._site
        marker = site.root / ".gitignore"
        if list(site.root.glob("*")) == [marker] and marker.read_text() == _SELF_IGNORING:
            marker.unlink()
        files.prune(site.root, site.root.parent if self.settings.worktrees else site.root.parent.parent)
        files.delete(site.agents)
        for cache in (*site.caches.glob("*"), site.caches):
            files.prune(cache, site.caches.parent.parent)
        (self._locks / _ADMIN_LOCK).unlink()  # filelock takes the lock afresh if its file has gone.

    @property
    def _locks(self) -> Path:
        return self.repo.state_dir / "locks"

    def _administering(self) -> AbstractContextManager[object]:
        for _ in range(_LOCK_ATTEMPTS - 1):
            with suppress(FileNotFoundError, FileExistsError):  # `drain` removed the folder meanwhile.
                return lock(self._locks / _ADMIN_LOCK).acquire()
        return lock(self._locks / _ADMIN_LOCK).acquire()

    def _slot(self, key: str) -> FileLock:
        name = f"slot-{key.replace('/', '+')}.lock"
        return FileLock(self._locks / name, thread_local=False)

    def _free_slot(self) -> tuple[str, FileLock]:
        pool = (self._site.area / ".pool").relative_to(self._site.root)
        with self._administering():
            for number in itertools.count(1):
                with suppress(Timeout):
                    (slot := self._slot(key := f"{pool}/{number}")).acquire(blocking=False)
                    break
        return key, slot

    def _entries(self) -> dict[str, _Entry]:
        """teamtree's own worktrees, wherever the settings put them at the time."""
        return {
            record.key: _Entry(path, git_dir, record)
            for path, git_dir in git_dirs(self.repo).items()
            if (record := Record.load(git_dir))
        }

    def _open(self, key: str) -> Tree | None:
        entry = self._entries().get(key)
        if not entry or not entry.usable:
            return None
        tree = Tree(self._site, entry.path, entry.git_dir)
        tree.recover()
        return tree

    def _grow(self, key: str, path: Path, commit: str, *, replacing: bool = False) -> Tree:
        self.verify_root()
        with self._administering():
            if not replacing and (tree := self._open(key)):
                return tree
            self._fell(key)
            self._clear_ground(path, pooled=replacing)
            git_dir = add_empty(self.repo, path, commit)
            private = self._site.area / ".private" / secrets.token_hex(4)
            Record(key, str(private), self._free_port()).save(git_dir)
            private.mkdir(mode=0o700, parents=True)
        tree = Tree(self._site, path, git_dir)
        try:
            tree.populate(commit)
        except Exception:
            with self._administering():
                self._fell(key)
            raise
        return tree

    def _clear_ground(self, path: Path, *, pooled: bool) -> None:
        """Make room for a new tree, removing only what an interrupted `git worktree add` leaves."""
        root = self._site.root
        if not pooled and any(child.name != ".git" or child.is_dir() for child in path.glob("*")):
            raise BadInput(f"{path} is in the way of a new worktree.", "Move it, or choose another run name.")
        try:
            files.delete(path)
            if git_dir := git_dirs(self.repo).get(path):
                files.delete(git_dir)
            path.parent.mkdir(parents=True, exist_ok=True)
            if root.is_relative_to(self._site.main) and not (root / ".gitignore").exists():
                (root / ".gitignore").write_text(_SELF_IGNORING)
        except OSError as error:
            raise BadInput(f"Worktrees cannot go in {root}: {error.strerror}.", _ROOT_HINT) from None

    def _fell(self, key: str) -> None:
        if not (entry := self._entries().get(key)):
            return
        with lock(entry.git_dir / "teamtree-files.lock"):
            replace(entry.record, ready=False).save(entry.git_dir)
        private = Path(entry.record.private)
        for folder in (entry.path, *temp_folders(private / "tmp"), private):
            files.delete(folder)
            files.prune(folder.parent, self._site.root)
        files.delete(entry.git_dir)
        files.prune(entry.git_dir.parent, self.repo.common_dir)

    def _free_port(self) -> int:
        """The first of a range that no other tree here has. Chance keeps other repositories' apart."""
        taken = {entry.record.port for entry in self._entries().values()}
        ports = [port for port in _FIRST_PORTS if port not in taken] or list(_FIRST_PORTS)
        secrets.SystemRandom().shuffle(ports)
        return next(filter(_is_free, ports), ports[0])


def _key(run: str, name: str) -> str:
    for part in (run, name):
        if not part or part.startswith(".") or "/" in part:
            raise BadInput(f"{part!r} cannot name a worktree.", "Use letters, digits, - and _.")
    return f"{run}/{name}"


def _slot_key(lock_file: Path) -> str:
    return lock_file.stem.removeprefix("slot-").replace("+", "/")


def _is_free(port: int) -> bool:
    with socket.socket() as probe, suppress(OSError):
        probe.bind(("127.0.0.1", port))
        return True
    return False
