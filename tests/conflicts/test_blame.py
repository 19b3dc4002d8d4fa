from random import Random

import pytest

from tests.conflicts.sides import report, text, verdicts


@pytest.fixture
def old(project):
    """A branch named old, which conflicts with the base in line 5."""
    project.commit({"f": text(), "g": text()})
    project.branch("old", {"f": text(l5="old", l30="old")})
    project.commit({"f": text(l5="base", l6="base")})


def test_the_bases_change_is_not_blamed_on_a_side_that_forked_later(project, old):
    project.branch("new", {"g": text(l1="new")})
    assert verdicts(report(project, "old", "new")) == {
        "main old": "conflict",
        "main new": "clean",
        "old new": "clean",
    }


@pytest.mark.parametrize("line", ["l7", "l20"])
def test_the_bases_change_is_not_blamed_on_a_later_side_that_edits_the_same_file(project, old, line):
    project.branch("new", {"f": text(l5="base", l6="base", **{line: "new"})})
    pair = report(project, "old", "new").pair("old", "new")
    assert (pair.verdict, pair.files, pair.shared) == ("overlap", (), ("f",))


def test_only_the_clash_that_both_sides_wrote_is_shown(project, old):
    project.branch("new", {"f": text(l5="base", l6="base", l30="new")})
    [file] = report(project, "old", "new").pair("old", "new").files
    assert [(hunk.a, hunk.a_lines, hunk.b_lines) for hunk in file.hunks] == [((30, 30), ("old",), ("new",))]


def test_a_clash_is_followed_through_a_rename_by_the_base(project, old):
    project.commit({"f": None, "moved": text(l5="base", l6="base")})
    project.branch("near", {"moved": text(l5="base", l6="base", l30="near")})
    project.branch("far", {"moved": text(l5="base", l6="base", l20="far")})
    found = verdicts(report(project, "old", "near", "far"))
    assert (found["old near"], found["old far"]) == ("conflict", "overlap")


def test_a_file_that_the_base_deleted_is_no_other_sides_fault(project, old):
    project.commit({"f": None})
    project.branch("new", {"g": text(l1="new")})
    assert report(project, "old", "new").pair("old", "new").verdict == "clean"


def test_sides_clash_exactly_where_their_own_lines_meet(project):
    random, base, written = Random(0), {}, {}
    project.commit({"f": text()})
    for name in "abcdefghij":
        written[name] = random.sample(range(1, 25), 2)
        project.branch(name, {"f": text(**base | {f"l{n}": f"{name} {n}" for n in written[name]})})
        base |= {f"l{n}": f"after {name} {n}" for n in random.sample(range(1, 25), 2)}
        project.commit({"f": text(**base)})
    for pair in report(project, *written).pairs[len(written) :]:
        meet = any(abs(one - other) <= 1 for one in written[pair.a] for other in written[pair.b])
        assert pair.verdict == ("conflict" if meet else "overlap"), (pair, written)


def test_a_side_that_merged_the_base_is_not_credited_with_its_files(project):
    project.branch("a", {"a": "a\n"})
    project.commit({"f": text()})
    for command in (["checkout", "-q", "a"], ["merge", "main"], ["checkout", "-q", "main"]):
        project.git(*command)
    project.commit({"later": "\n"})
    project.branch("b", {"f": text(l1="b")})
    assert set(verdicts(report(project, "a", "b")).values()) == {"clean"}


def test_a_stacked_branch_inherits_a_conflict_via_its_parent(project):
    project.commit({"f": text()})
    project.branch("parent", {"f": text(l5="parent")})
    project.branch("child", {"g": "child\n"}, start="parent")
    project.branch("guilty", {"f": text(l5="parent", l30="guilty")}, start="parent")
    project.branch("rival", {"f": text(l5="rival", l30="rival")})
    found = report(project, "child", "guilty", "parent", "rival")
    assert {(pair.a, pair.b): pair.via for pair in found.having("conflict")} == {
        ("child", "rival"): ("parent",),
        ("guilty", "rival"): (),
        ("parent", "rival"): (),
    }
    assert found.pair("parent", "child").verdict == found.pair("child", "guilty").verdict == "clean"


def test_a_conflict_with_the_base_is_inherited_too(project, old):
    project.branch("child", {"h": "child\n"}, start="old")
    found = report(project, "old", "child")
    assert (found.pair("main", "child").via, found.pair("old", "child").verdict) == (("old",), "clean")
