"""A private folder for the objects of trial merges and snapshots, so that a report leaves nothing behind."""

import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from teamtree.git.entries import object_hasher
from teamtree.git.repo import Repo

FAR_FUTURE = 4102444800
"""For commits that are only compared. From an old date, git would search all history for a merge base."""
_STAMP = f"teamtree <teamtree@localhost> {FAR_FUTURE} +0000"


def scratch_commit(private: Repo, tree: str, parents: Sequence[str]) -> str:
    """A commit in the folder of `private_objects`. The same arguments give the same id."""
    headers = [f"tree {tree}", *(f"parent {parent}" for parent in parents)]
    body = "\n".join([*headers, f"author {_STAMP}", f"committer {_STAMP}", "", "Trial merge", ""])
    loose = f"commit {len(body)}\0{body}".encode()
    oid = object_hasher(tree, loose).hexdigest()
    path = Path(private.env["GIT_OBJECT_DIRECTORY"], oid[:2], oid[2:])
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(zlib.compress(loose))
    return oid


@contextmanager
def private_objects(repo: Repo) -> Iterator[Repo]:
    """`repo`, reading all its objects but writing new ones to a folder that is thrown away."""
    shared = repo.env.get("GIT_OBJECT_DIRECTORY", repo.common_dir / "objects")
    with tempfile.TemporaryDirectory(prefix="teamtree-objects-") as folder:
        Path(folder, "info").mkdir()
        Path(folder, "info", "alternates").write_bytes(os.fsencode(shared) + b"\n")
        yield repo.with_env(GIT_OBJECT_DIRECTORY=folder)


def publish(private: Repo, shared: Repo, commit: str, base: str) -> None:
    """Copy what `commit` needs and `shared` lacks. `base` is an ancestor that it has. No ref moves.

    Only `git gc` may remove them again: `git add` does not write an object that it finds there.
    """
    wanted = f"{commit}\n^{base}\n".encode()
    pack = private.run("pack-objects", "--quiet", "--revs", "--local", "--window=0", "--stdout", stdin=wanted)
    shared.run("unpack-objects", "-q", stdin=pack)
    large = Path(private.env["GIT_OBJECT_DIRECTORY"], "lfs", "objects")
    for source in large.glob("*/*/*"):
        if not (target := shared.common_dir / "lfs" / "objects" / source.relative_to(large)).exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target.with_suffix(".tmp")).replace(target)
