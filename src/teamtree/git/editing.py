"""Change single files of a tree, with no checkout."""

from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from teamtree.git.merges import Entry
from teamtree.git.repo import Repo, nul_joined
from teamtree.git.snapshot import scratch_index

_FOLDER = "040000"
_TYPES = {_FOLDER: "tree", "160000": "commit"}


def store(repo: Repo, content: bytes) -> str:
    """The id of a new blob that holds exactly `content`."""
    return repo.text("hash-object", "-w", "--no-filters", "--stdin", stdin=content)


def with_entries(repo: Repo, tree: str, entries: Mapping[str, Entry]) -> str:
    """`tree` with these paths replaced. A mode of zeros removes a path.

    Only the folders on the way are rewritten: going through an index would cost time for every file.
    """
    return (_rewritten(repo, tree, entries) or repo.text("mktree", stdin=b"")) if entries else tree


def _rewritten(repo: Repo, tree: str | None, entries: Mapping[str, Entry]) -> str | None:
    """None if the folder ends up empty."""
    children = _listing(repo, tree) if tree else {}
    below: dict[str, dict[str, Entry]] = {}
    for path, entry in entries.items():
        folder, _, rest = path.partition("/")
        if rest:
            below.setdefault(folder, {})[rest] = entry
    for name, inside in below.items():
        old = children.pop(name, None)
        if new := _rewritten(repo, old.oid if old and old.mode == _FOLDER else None, inside):
            children[name] = Entry(_FOLDER, new)
    for name, entry in entries.items():
        if "/" not in name and int(entry.mode):
            children[name] = entry
        elif name not in below:
            children.pop(name, None)
    rows = [f"{mode} {_TYPES.get(mode, 'blob')} {oid}\t{name}" for name, (mode, oid) in children.items()]
    # --missing: a partial clone need not fetch the files that stay as they are.
    return repo.text("mktree", "-z", "--missing", stdin=nul_joined(rows)) if rows else None


def _listing(repo: Repo, tree: str, *paths: str) -> dict[str, Entry]:
    rows = repo.fields("--literal-pathspecs", "ls-tree", "-z", "--full-tree", tree, "--", *paths)
    parts = (row.partition("\t") for row in rows)
    return {path: Entry(*head.split()[::2]) for head, _, path in parts}


def changed_entries(repo: Repo, old: str, new: str) -> dict[str, Entry]:
    """What `with_entries` needs to turn `old` into `new`."""
    fields = repo.fields("diff-tree", "-r", "-z", "--raw", "--no-renames", old, new)
    rows = (row.split() for row in fields[::2])
    return {path: Entry(row[1], row[3]) for row, path in zip(rows, fields[1::2], strict=True)}


def merged_as_text(repo: Repo, tree: str, paths: Sequence[str]) -> bool:
    """Whether the attributes, both the checkout's and `tree`'s, leave all of `paths` to git's text merge."""
    asked = ("check-attr", "-z", "--stdin", "merge")
    values = repo.fields(*asked, stdin=nul_joined(paths))[2::3]
    places = {str(folder / ".gitattributes") for path in paths for folder in PurePosixPath(path).parents}
    if found := _listing(repo, tree, *places):
        rows = [f"{mode} {oid}\t{path}" for path, (mode, oid) in found.items()]
        with scratch_index(repo) as private:
            private.run("update-index", "-z", "--index-info", stdin=nul_joined(rows))
            values += private.fields(*asked, "--cached", stdin=nul_joined(paths))[2::3]
    return set(values) <= {"unspecified", "set", "text"}
