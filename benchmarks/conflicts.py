"""Time `teamtree conflicts` beside a shell loop of `git merge-tree`, and beside trial merges.

Run `uv run python benchmarks/conflicts.py`. The peers merge each two sides, and say only whether they
conflict. Where that would take long they merge a random sample, and `~` marks the scaled figure.
"""

import argparse
import json
import random
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import combinations
from pathlib import Path

from synthetic import TEAMTREE, dirty_worktrees, git, make, measure

LOOP = """
while [ $# -gt 0 ]; do
    git merge-tree --write-tree "$1" "$2" >/dev/null || echo "$1 $2"
    shift 2
done
"""
TRIAL = """
while [ $# -gt 0 ]; do
    git checkout -q --detach "$1"
    git merge -q --no-commit --no-ff "$2" >/dev/null 2>&1 || echo "$1 $2"
    git merge --abort
    shift 2
done
"""
# The peers cannot see uncommitted work, so each worktree is first made a commit, with a copy of its index.
SNAPSHOTS = """
for tree; do
    cp -p "$(git -C "$tree" rev-parse --git-path index)" "$tree.index"
    contents=$(export GIT_INDEX_FILE="$tree.index"; git -C "$tree" add -A && git -C "$tree" write-tree)
    git -C "$tree" commit-tree -p HEAD -m snapshot "$contents"
done
"""
PEERS = ((LOOP, 500), (TRIAL, 20))
"""Each script, and the most pairs that it is given."""


def row(folder: Path, case: str, names: list[str], trees: list[Path]) -> str:
    command = [TEAMTREE, "conflicts", "--json", *(map(str, trees) if trees else names)]
    ours = measure(folder, command, repeat=5 if len(names) < 64 else 3, conflicts=True)
    report = json.loads(ours.output)
    name_of = dict(zip((side["name"] for side in report["sides"]), names, strict=True))
    assert all(side["uncommitted"] == bool(trees) for side in report["sides"])
    found = {(name_of.get(p["a"], p["a"]), name_of[p["b"]]) for p in report["pairs"] if p["files"]}
    behind = {b for a, b in found if a == "main"}
    before = measure(folder, ["sh", "-c", SNAPSHOTS, "sh", *map(str, trees)]).cpu if trees else 0
    pairs = list(combinations(names, 2))
    cells = [case, len(names), len(found), f"{ours.cpu:.2f}", f"{ours.wall:.2f}", f"{ours.mebibytes:.0f}"]
    for script, most in PEERS:
        sample = random.Random(1).sample(pairs, min(most, len(pairs)))
        peer = measure(folder, ["sh", "-c", script, "sh", *(name for pair in sample for name in pair)])
        theirs = {tuple(line.split()) for line in peer.output.splitlines()}
        # The peers blame a side's conflict with the base on others too.
        assert all((pair in theirs) == (pair in found) for pair in sample if behind.isdisjoint(pair))
        cpu = before + peer.cpu * len(pairs) / len(sample)
        cells.append(f"{'~' if len(sample) < len(pairs) else ''}{cpu:.2f} ({cpu / ours.cpu:.1f}x)")
    git(folder, "checkout", "-q", "main")
    # Objects that the peers wrote would spare the next case from writing its own.
    git(folder, "prune", "--expire=now")
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sides", type=int, nargs="+", default=[4, 16, 64, 256])
    parser.add_argument(
        "--dirty", type=int, nargs="*", default=[4, 16, 64], help="numbers of dirty worktrees"
    )
    parser.add_argument("--files", type=int, default=5000)
    options = parser.parse_args()
    print("| Case | Sides | Conflicts | CPU s | Wall s | MiB | Loop, CPU s | Trial merges, CPU s |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for case, counts in (
        ("one fork", options.sides),
        ("many forks", options.sides),
        ("dirty worktrees", options.dirty),
    ):
        if not counts:
            continue
        # A child's peak memory counts its parent's, so this process stays small and others do the work.
        with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            folder = Path(scratch, "repo")
            names = pool.submit(make, folder, max(counts), files=options.files, forks=case == "many forks")
            trees = dirty_worktrees(folder, names.result()) if case == "dirty worktrees" else []
            for count in counts:
                print(
                    pool.submit(row, folder, case, names.result()[:count], trees[:count]).result(), flush=True
                )


if __name__ == "__main__":
    main()
