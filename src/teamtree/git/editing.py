"""Change single files of a tree, with no checkout."""

from collections.abc import Mapping, Sequence

from teamtree.git.merges import Entry
from teamtree.git.repo import Repo, nul_joined
from teamtree.git.snapshot import scratch_index


def store(repo: Repo, content: bytes) -> str:
    """The id of a new blob that holds exactly `content`."""
    return repo.text("hash-object", "-w", "--no-filters", "--stdin", stdin=content)


def with_entries(repo: Repo, tree: str, entries: Mapping[str, Entry]) -> str:
    """`tree` with these paths replaced. A mode of zeros removes a path."""
    rows = [f"{entry.mode} {entry.oid}\t{path}" for path, entry in entries.items()]
    with scratch_index(repo) as private:
        private.run("read-tree", tree)
        private.run("update-index", "-z", "--index-info", stdin=nul_joined(rows))
        return private.text("write-tree")


def changed_entries(repo: Repo, old: str, new: str) -> dict[str, Entry]:
    """What `with_entries` needs to turn `old` into `new`."""
    fields = repo.fields("diff-tree", "-r", "-z", "--raw", "--no-renames", old, new)
    rows = (row.split() for row in fields[::2])
    return {path: Entry(row[1], row[3]) for row, path in zip(rows, fields[1::2], strict=True)}


def merged_as_text(repo: Repo, tree: str, paths: Sequence[str]) -> bool:
    """Whether the attributes, both the checkout's and `tree`'s, leave all of `paths` to git's text merge."""
    asked = ("check-attr", "-z", "--stdin", "merge")
    values = repo.fields(*asked, stdin=nul_joined(paths))[2::3]
    with scratch_index(repo) as private:
        private.run("read-tree", tree)
        values += private.fields(*asked, "--cached", stdin=nul_joined(paths))[2::3]
    return set(values) <= {"unspecified", "set", "text"}
