"""Look up, read and write many objects without a process for each."""

import hashlib
import os
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from teamtree.git.repo import Repo, nul_joined

_BYTES_AT_ONCE = 8 << 20

# Git looks for a merge base newest first. From an old date, it would walk the whole history.
_STAMP = "teamtree <teamtree@localhost> 4102444800 +0000"


def find(repo: Repo, names: Sequence[str]) -> list[tuple[str, int] | None]:
    """The id and size of the object that each name stands for, or None."""
    if not names:
        return []
    listed = repo.run("cat-file", "-z", "--batch-check=%(objectname) %(objectsize)", stdin=nul_joined(names))
    lines = iter(listed.split(b"\n"))
    found: list[tuple[str, int] | None] = []
    for name in names:
        line = next(lines)
        if "\n" in name and line == os.fsencode(name.partition("\n")[0]):
            # Git repeats a name that it cannot find, line breaks and all.
            line = [next(lines) for _ in range(name.count("\n"))][-1]
        oid, _, size = line.rpartition(b" ")
        found.append((oid.decode(), int(size)) if size.isdigit() else None)
    return found


def read(repo: Repo, names: Sequence[str]) -> Iterator[bytes]:
    """The content of each object, or b"" if there is none. Only a few megabytes are held at a time."""
    batch: list[tuple[str, int] | None] = []
    total = 0
    for found in find(repo, names):
        batch.append(found)
        total += found[1] if found else 0
        if total > _BYTES_AT_ONCE:
            yield from _read(repo, batch)
            batch, total = [], 0
    if batch:
        yield from _read(repo, batch)


def _read(repo: Repo, batch: Sequence[tuple[str, int] | None]) -> Iterator[bytes]:
    oids = [found[0] for found in batch if found]
    output = repo.run("cat-file", "-z", "--buffer", "--batch=", stdin=nul_joined(oids))
    position = 1  # Each object comes between two line breaks.
    for found in batch:
        yield output[position : position + found[1]] if found else b""
        position += found[1] + 2 if found else 0


def scratch_commit(private: Repo, tree: str, parents: Sequence[str]) -> str:
    """A commit in the folder of `private_objects`. The same arguments give the same id."""
    headers = [f"tree {tree}", *(f"parent {parent}" for parent in parents)]
    body = "\n".join([*headers, f"author {_STAMP}", f"committer {_STAMP}", "", "Trial merge", ""])
    loose = f"commit {len(body)}\0{body}".encode()
    oid = hashlib.new("sha1" if len(tree) == 40 else "sha256", loose, usedforsecurity=False).hexdigest()
    path = Path(private.env["GIT_OBJECT_DIRECTORY"], oid[:2], oid[2:])
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(zlib.compress(loose))
    return oid
