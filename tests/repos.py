"""Real repositories for tests, and the programs and keys that their settings name."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from teamtree.git.repo import Repo


class Project:
    """A checkout, handled with plain git as a user would."""

    def __init__(self, root):
        self.root = Path(root)

    @classmethod
    def create(cls, root, files=None, branch="main"):
        Path(root).mkdir(parents=True, exist_ok=True)
        project = cls(root)
        project.git("init", "-q", "-b", branch)
        project.commit(files or {"README.md": "A project.\n"}, "Start")
        return project

    @property
    def repo(self):
        return Repo.discover(self.root)

    def git(self, *args, check=True):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        done = subprocess.run(["git", *identity, *args], cwd=self.root, capture_output=True)
        assert not (check and done.returncode), done.stderr.decode()
        return os.fsdecode(done.stdout).removesuffix("\n")

    def write(self, files):
        """Write text or bytes; None deletes."""
        for name, content in files.items():
            path = self.root / name
            if content is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files, message="Change"):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def branch(self, name, files, start="HEAD", message=None):
        """A new branch with one commit. The checkout stays where it was."""
        self.git("checkout", "-q", "-b", name, start)
        commit = self.commit(files, message or f"Work on {name}")
        self.git("checkout", "-q", "-")
        return commit

    def worktree(self, name, start="HEAD"):
        path = self.root.parent / f"{self.root.name}-{name.replace('/', '-')}"
        self.git("worktree", "add", "-q", "-b", name, str(path), start)
        return Project(path)

    def show(self, commit, path):
        return self.git("show", f"{commit}:{path}") + "\n"

    def fingerprint(self):
        """All that belongs to the user: files, index, refs outside teamtree/, stash, config and hooks."""
        git_dir = self.root / ".git"
        files = [path for path in self.root.rglob("*") if git_dir not in path.parents]
        files += [git_dir / "index", git_dir / "config", git_dir / "HEAD", *(git_dir / "hooks").glob("*")]
        refs = [line for line in self.git("for-each-ref").splitlines() if "/teamtree/" not in line]
        contents = {str(path): path.read_bytes() for path in files if path.is_file()}
        return contents, refs, self.git("stash", "list")


def program(path, script, shell="sh"):
    """Write a shell script that can be run, and give its path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/{shell}\n{script}\n")
    path.chmod(0o755)
    return str(path)


def ssh_key(path):
    """Make a signing key with no passphrase, and give its path."""
    if not shutil.which("ssh-keygen"):
        pytest.skip("needs ssh-keygen")
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return str(path)
