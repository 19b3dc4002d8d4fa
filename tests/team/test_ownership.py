import pytest
from hypothesis import given
from hypothesis import strategies as st

from teamtree.errors import Refused
from teamtree.team.ownership import Ownership
from teamtree.team.patterns import matches, normalise, overlap


@pytest.mark.parametrize(
    ("pattern", "path", "owned"),
    [
        ("api.py", "tests/api.py", False),
        ("src", "src/a/b.py", True),
        ("./src/", "src2/b.py", False),
        ("/src/*.py", "src/a.py", True),
        ("*.md", "docs/a.md", False),
        ("**/*.md", "docs/a.md", True),
        ("app/[id]/page.tsx", "app/[id]/page.tsx", True),
        ("app/[id]/page.tsx", "app/i/page.tsx", False),
        ("app/[id]/**", "app/[id]/x/y.tsx", True),
        ("test_[a-m]*.py", "test_cli.py", True),
        ("src/*.{ts,tsx}", "src/a.tsx", True),
        ("!odd#", "!odd#", True),
        (".", "any/thing", True),
    ],
)
def test_patterns_are_anchored_and_literal_first(pattern, path, owned):
    assert (Ownership({"a": [normalise(pattern)]}, []).owner(path) == "a") is owned


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("src/", "src/api/x.py", True),
        ("src/a*.py", "src/*b.py", True),
        ("**/*.md", "docs/", True),
        ("src/*.py", "src/api/", False),
        ("**/*.py", "**/*.md", False),
        ("app/[id]/", "app/[userId]/", False),
        ("src/api", "src/api2", False),
    ],
)
def test_overlap_is_seen_before_any_file_exists(one, other, expected):
    assert overlap(one, other) is overlap(other, one) is expected


folders = st.lists(st.sampled_from(["a", "b", "*", "**"]), max_size=2)
globs = st.builds(
    lambda parts, name: "/".join([*parts, name]), folders, st.sampled_from(["a/", "*.x", "a.*", "?.x"])
)
FILES = [
    folder + name for folder in ("", "a/", "b/", "a/a/", "a/b/", "b/a/") for name in ("a.x", "b.x", "a.y")
]


@given(globs, globs)
def test_patterns_that_share_a_file_overlap(one, other):
    assert overlap(one, other) or not any(matches(one, path) and matches(other, path) for path in FILES)


def test_shared_and_unowned_files_are_open_to_all():
    ownership = Ownership({"a": ["src/"], "b": []}, ["src/registry.py"])

    assert [ownership.barred_by("b", path) for path in ("src/x.py", "src/registry.py", "x")] == [
        "a",
        None,
        None,
    ]
    with pytest.raises(Refused, match="which a owns"):
        ownership.require_free("b", ["src/x.py"])
