"""Reports to render: from real repositories, and made up where hundreds of sides are needed."""

from itertools import combinations

from teamtree.conflicts.compare import compare
from teamtree.conflicts.model import Caution, Contested, FileClash, Hunk, Kind, Pair, Report, Side, Verdict

HOSTILE = "</script><img src=x>\x1b[2J\u202e\udcff`|[a](b) @me #1 $data"


def settings(port="80", debug="no"):
    return f"port = {port}\n" + "".join(f"k{n} = {n}\n" for n in range(8)) + f"debug = {debug}\n"


def real(project):
    """api and cli clash, cli one line further down; stacked is on api; docs overlaps; gone is unreadable."""
    project.commit({"app.cfg": "[app]\n\n\n" + settings()})
    project.branch("api", {"app.cfg": "[app]\n\n\n" + settings("8080")})
    project.branch("cli", {"app.cfg": "# new\n[app]\n\n\n" + settings("9090")})
    project.branch("docs", {"app.cfg": "[app]\n\n\n" + settings(debug="yes")})
    project.branch("stacked", {"more.txt": "more\n"}, start="api")
    sides = [Side(name, name) for name in ("api", "cli", "docs", "stacked")]
    return compare(project.repo, Side("main", "main"), [*sides, Side("gone", "", problem="It is missing.")])


def crowd(count, name="side-{}", every=4, paths=("busy.py",), line="value = {}"):
    """One side in `every` changes the same line, each in its own way."""
    names = [name.format(number) for number in range(count)]
    busy = {name: (line.format(number),) for number, name in enumerate(names) if number % every == 0}

    def pair(a, b):
        if a not in busy or b not in busy:
            return Pair(a, b, Verdict.CLEAN)
        hunks = (Hunk((7, 7), (7, 7), busy[a], busy[b]),)
        files = tuple(FileClash(path, Kind.CONTENT, hunks) for path in paths)
        return Pair(a, b, Verdict.CONFLICT, files=files, shared=tuple(paths))

    return Report(
        Side("main", "0" * 40),
        tuple(Side(name, "1" * 40) for name in names),
        tuple(pair(a, b) for a, b in combinations(["main", *names], 2)),
        tuple(name for name in names if name not in busy),
        (Contested(paths[0], tuple(busy), len(busy) * (len(busy) - 1) // 2),),
        (Caution("lockfile", paths[0], tuple(busy)),),
    )


def hostile(text=HOSTILE):
    """`text` in every field that a repository or a model fills."""
    base, a, b, c = (f"{text}{n}" for n in range(4))
    files = (FileClash(text, Kind.CONTENT, (Hunk((1, 1), (2, 2), (text,), ()),)),)
    pairs = (
        Pair(base, a, Verdict.UNKNOWN, text),
        Pair(base, b, Verdict.OVERLAP, text, shared=(text,)),
        Pair(base, c, Verdict.BREAKS, f"Failed {text}\n{text}\n2 failed"),
        Pair(a, b, Verdict.CONFLICT, files=files),
        Pair(a, c, Verdict.CONFLICT, files=files, via=(b,)),
        Pair(b, c, Verdict.CLEAN, text),
    )
    sides = tuple(Side(name, "1" * 40, uncommitted=True) for name in (a, b, c))
    extras = (Contested(text, (a, b), 1),), (Caution("lockfile", text, (a, b)),)
    return Report(Side(base, "0" * 40), sides, pairs, (a,), *extras)
