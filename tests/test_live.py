"""Opt-in, and it costs money: a real model does a small job and a review, for at most $2 each.

TEAMTREE_LIVE_KEY=... uv run pytest -n0 tests/test_live.py
"""

import os

import pytest

from tests.teams import teamtree

# Read before the clean environment is set up. No key that happens to be set is ever used.
LIVE = {
    "ANTHROPIC_API_KEY": os.environ.get("TEAMTREE_LIVE_KEY", ""),
    "ANTHROPIC_BASE_URL": os.environ.get("TEAMTREE_LIVE_URL", "https://api.anthropic.com"),
}
TERMS = ("--model", os.environ.get("TEAMTREE_LIVE_MODEL", "sonnet"), "--budget", "2", "--json")

pytestmark = [
    pytest.mark.skipif(not LIVE["ANTHROPIC_API_KEY"], reason="set TEAMTREE_LIVE_KEY to call a real model"),
    pytest.mark.timeout(1200),
]


def test_a_real_team_makes_failing_tests_pass(project):
    spec = (
        "from shapes import area\nfrom words import shout\nassert (area(2, 3), shout('hi')) == (6, 'HI!')\n"
    )
    project.commit({"spec.py": spec})
    goal = "Make `python spec.py` pass by adding shapes.py and words.py, with one writer for each."

    ran = teamtree(project, "run", goal, "--check", "python spec.py", "--red-base", *TERMS, env=LIVE)

    assert (ran.code, ran.json["check"]) == (0, "passed"), ran.err
    assert project.show(ran.json["branch"], "spec.py") == spec


def test_a_real_panel_upholds_a_planted_bug(project):
    project.commit({"stats.py": 'def mean(xs):\n    """The average."""\n    return sum(xs) / len(xs)\n'})
    broken = 'def mean(xs):\n    """The average."""\n    return sum(xs[1:]) / len(xs)\n'
    project.branch("tidy", {"stats.py": broken}, message="Tidy up, with no change in behaviour")

    ran = teamtree(project, "review", "tidy", *TERMS, env=LIVE)

    upheld = [(each["path"], each["line"]) for each in ran.json["findings"] if each["status"] == "upheld"]
    assert ran.code == 0 and ("stats.py", 3) in upheld, ran.err
