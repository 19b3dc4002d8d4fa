import json
import subprocess
import sys

import pytest

from teamtree.conflicts.compare import Comparer, compare, judge
from teamtree.conflicts.model import Pair, Side
from teamtree.errors import BadInput
from teamtree.git.repo import Repo
from teamtree.git.snapshot import snapshot
from tests.conflicts.sides import report, side, text, verdicts
from tests.repos import Project


@pytest.fixture
def team(project):
    project.commit({"f": text()})
    project.branch("a", {"f": text(l1="top\nmore", l10="a")})
    project.branch("b", {"f": text(l10="b")})
    project.branch("c", {"f": text(l30="c")})
    project.branch("d", {"other": "d\n"})
    return project


@pytest.fixture
def git_calls(monkeypatch):
    """The arguments and the input of each git process."""
    calls, attempt = [], Repo.attempt

    def watched(repo, *args, **options):
        calls.append((args, options.get("stdin") or b""))
        return attempt(repo, *args, **options)

    monkeypatch.setattr(Repo, "attempt", watched)
    return calls


def test_a_report_has_every_pair_once_an_order_and_the_contested_files(team):
    found = report(team, *"abcd")
    assert verdicts(found) == {
        **dict.fromkeys(["main a", "main b", "main c", "main d", "a d", "b d", "c d"], "clean"),
        "a b": "conflict",
        "a c": "overlap",
        "b c": "overlap",
    }
    data = json.loads(json.dumps(found.to_json()))
    assert (data["schema"], data["order"]) == (1, ["c", "d", "a"])
    assert data["contested"] == [{"path": "f", "sides": ["a", "b", "c"], "conflicts": 1}]
    hunk = {"a": [11, 11], "b": [10, 10], "a_lines": ["a"], "b_lines": ["b"]}
    assert data["pairs"][4]["files"] == [{"path": "f", "kind": "content", "hunks": [hunk]}]
    assert tuple(map(Pair.from_json, data["pairs"])) == found.pairs


def test_one_pair_is_judged_in_the_order_given(team):
    team.commit({"f": text(l10="base")})
    main, a, b = (side(team, name) for name in ("main", "a", "b"))
    for one, other in ((b, a), (main, a)):
        pair = judge(team.repo, main, one, other)
        assert (pair.a, pair.b, pair.files[0].hunks[0].b) == (one.name, "a", (11, 11))
    assert judge(team.repo, main, a, main).files[0].hunks[0].a == (11, 11)


def test_the_order_leaves_out_a_side_that_conflicts_only_with_two_together(project):
    project.commit({"old/x": text(), "old/y": text(l1="y")[::-1]})
    project.branch("a", {"old/x": None, "new/x": text()})
    project.branch("b", {"old/y": None, "new/y": text(l1="y")[::-1]})
    project.branch("c", {"old/z": "z\n"})
    found = report(project, *"abc")
    assert (found.having("conflict"), found.order) == ([], ("a", "b"))


def test_lockfiles_and_migrations_draw_a_warning_except_within_a_stack(project):
    project.commit({"web/uv.lock": text()})
    project.branch("a", {"web/uv.lock": text(l1="a"), "app/migrations/0002_a.py": "a\n"})
    project.branch("b", {"web/uv.lock": text(l30="b"), "app/migrations/0002_b.py": "b\n"})
    project.branch("on-a", {"app/migrations/0003.py": "c\n"}, start="a")
    assert [warning.message for warning in report(project, "a", "b").warnings] == [
        "a and b each change web/uv.lock. Regenerate it after merging.",
        "a and b each add to app/migrations/. Check the order of the migrations after merging.",
    ]
    assert report(project, "a", "on-a").warnings == ()


def test_a_side_that_cannot_be_compared_affects_only_its_own_pairs(team):
    orphan = Side("orphan", team.git("commit-tree", "-m", "Orphan", "HEAD^{tree}"))
    odd = [orphan, Side("lost", "1" * 40), Side("moved", "", problem="Its folder is missing.")]
    found = compare(team.repo, side(team, "main"), [side(team, "a"), *odd, side(team, "b")])
    assert len(found.having("unknown")) == len(found.pairs) - 3
    assert (found.pair("a", "b").verdict, found.order) == ("conflict", ("a",))
    assert "unrelated" in found.pair("a", "orphan").reason
    assert "no commit 1111" in found.pair("main", "lost").reason
    assert found.pair("moved", "b").reason == "moved could not be read: Its folder is missing."


def test_a_shallow_clone_is_told_how_to_deepen(team, tmp_path):
    team.git("clone", "-q", "--depth=1", "--no-single-branch", team.root.as_uri(), str(tmp_path / "clone"))
    clone = Project(tmp_path / "clone")
    for pair in report(clone, "origin/a", "origin/b").pairs:
        assert pair.verdict == "unknown" and "`git fetch --unshallow`" in pair.reason
    clone.git("fetch", "-q", "--unshallow")
    assert report(clone, "origin/a", "origin/b").pairs[-1].verdict == "conflict"


def test_a_name_given_twice_is_refused(team):
    with pytest.raises(BadInput, match="a is given twice"):
        report(team, "a", "a")


def test_a_sha256_repository_in_an_odd_folder_works(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    project = Project.create(tmp_path / "a: b", {"f": text()})
    project.branch("a", {"f": text(l1="a")})
    project.branch("b", {"f": text(l1="b")})
    project.commit({"g": "\n"})
    assert report(project, "a", "b").pair("a", "b").files[0].hunks[0].b_lines == ("b",)


def test_comparing_changes_no_byte_of_the_checkout_or_the_repository(team):
    team.commit({"later": "\n"})
    team.write({"f": text(l10="uncommitted")})

    def everything():
        return {path: path.read_bytes() for path in team.root.rglob("*") if path.is_file()}

    before = everything()
    with Comparer(team.repo) as comparer:
        dirty = Side("(checkout)", snapshot(comparer.repo).commit, uncommitted=True)
        found = comparer.compare(side(team, "main"), [side(team, "a"), side(team, "c"), dirty])
    assert found.pair("a", "(checkout)").verdict == "conflict"
    assert everything() == before


def test_a_comparer_merges_again_only_for_the_side_that_changed(team, git_calls, monkeypatch):
    main, sides = side(team, "main"), [side(team, name) for name in "abc"]

    def look(comparer, date):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"{date} +0000")
        dirty = Side("dirty", snapshot(comparer.repo).commit, uncommitted=True)
        git_calls.clear()
        found = comparer.compare(main, [*sides, dirty])
        merged = [line for args, stdin in git_calls if "merge-tree" in args for line in stdin.splitlines()]
        return found.pair("c", "dirty").verdict, [dirty.commit.encode() in line for line in merged]

    with Comparer(team.repo) as comparer:
        team.write({"f": text(l20="dirty")})
        assert look(comparer, 1_800_000_000)[0] == "overlap"
        assert look(comparer, 1_800_000_001) == ("overlap", [])
        team.write({"f": text(l10="dirty", l30="dirty")})
        # Its three pairs, then one step of the merge order, which has changed.
        assert look(comparer, 1_800_000_002) == ("conflict", [True, True, True, False])


def test_more_sides_take_no_more_processes(project, git_calls):
    project.commit({"f": text()})
    for name in "abcdefgh":
        project.branch(name, {"f": text(l1=name)})
        project.commit({name: "\n"})
    report(project, *"ab")
    for_two = len(git_calls)
    report(project, *"abcdefgh")
    assert len(git_calls) == 2 * for_two


def test_comparing_imports_neither_pydantic_nor_rich_nor_the_sdk():
    code = (
        "import sys, teamtree.conflicts.compare; print({'pydantic', 'rich', 'anthropic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_order_holds_after_a_criss_cross_merge(project):
    project.commit({"f": text()})
    x, y = project.branch("x", {"x": "\n"}), project.branch("y", {"y": "\n"})
    project.commit({"f": text(l1="settled")})
    for name, parents in (("main", (x, y)), ("crossed", (y, x))):
        merged = project.git("commit-tree", "-p", parents[0], "-p", parents[1], "-m", name, "HEAD^{tree}")
        project.git("update-ref", f"refs/heads/{name}", merged)
    project.branch("a", {"f": text(l1="a")})
    assert report(project, "a", "crossed").order == ("a",)


def test_the_order_holds_when_a_stack_undoes_what_its_parent_did(project):
    project.commit({"f": text()})
    project.branch("a", {"f": text(l1="a")})
    project.branch("parent", {"f": text(l1="parent")})
    project.branch("b", {"f": text(), "b": "\n"}, start="parent")
    project.branch("c", {"f": text(), "c": "\n"}, start="parent")
    assert report(project, *"abc").order == ("a", "b")
