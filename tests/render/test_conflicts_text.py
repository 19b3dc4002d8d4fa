import re
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from teamtree.render.conflicts_digest import who
from teamtree.render.conflicts_text import report_text
from tests.render.reports import crowd, hostile, real


def test_a_matrix_comes_first_and_then_each_sides_own_lines(project):
    text = report_text(real(project))

    assert text.startswith(
        "                0  1  2  3  4  5\n"
        "0 main (base)   \\  .  .  .  .  ?\n"
        "1 api           .  \\  X  o  .  ?\n"
        "2 cli           .  X  \\  o  x  ?\n"
    )
    assert "    api: line 4\n      4 | port = 8080\n    cli: line 5\n      5 | port = 9090\n" in text
    assert "via api: cli with stacked" in text
    assert text.count("It is missing.") == 1
    assert "Merge order (git alone, simulated)" in text
    assert "  Git alone cannot add: cli, gone\n  `teamtree merge BRANCH...` can settle more" in text


@pytest.mark.parametrize(("count", "width"), [(2, 40), (12, 80), (40, 80), (40, 140), (256, 80)])
def test_long_and_wide_names_fit_the_width(count, width):
    report = crowd(count, "機能/" * 20 + "{}", 1 if count == 2 else 4, ("深い/" * 40,), "\t界" * 90 + "{}")

    assert max(map(cell_len, report_text(report, width=width).splitlines())) <= width


def test_forty_sides_have_a_full_and_aligned_matrix():
    rows = report_text(crowd(40, "機能/" * 9 + "{}")).splitlines()[2:43]

    assert len({cell_len(row) for row in rows}) == 1
    assert rows[1].endswith(" .\\..." + "X..." * 9)


def test_one_line_that_two_thousand_pairs_fight_over_is_told_once():
    text = report_text(crowd(256))

    assert "busy.py (content, 2016 pairs)\n  any two of side-0, side-4," in text
    assert "and 60 more versions" in text
    assert len(text.splitlines()) < 100


def test_colour_adds_nothing_but_colour_and_no_escape_gets_through():
    text, coloured = report_text(hostile()), report_text(hostile(), colour=True)

    assert text.replace("\n", "").isprintable()
    assert "| 2 failed" in text
    assert "no lines here (near line 2)" in " ".join(text.split())
    assert coloured != text == re.sub(r"\x1b\[[\d;]+m", "", coloured)


@given(st.lists(st.sampled_from(list(combinations("abcdef", 2))), min_size=1, unique=True))
def test_a_shortened_list_of_pairs_names_exactly_those_pairs(couples):
    told = []
    for group in who(couples, str).split("; "):
        if group.startswith("any two of "):
            told += combinations(group.removeprefix("any two of ").split(", "), 2)
        else:
            left, right = group.removeprefix("each of ").split(" with ")
            told += [(a, b) for a in left.split(", ") for b in right.split(", ")]

    assert sorted(map(sorted, told)) == sorted(map(sorted, couples))
