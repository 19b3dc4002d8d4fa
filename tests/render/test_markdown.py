import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from teamtree.render.conflicts_markdown import report_markdown
from teamtree.render.markdown import COMMENT_LIMIT, code, fenced, inline, table
from teamtree.render.terminal import one_line, plain
from tests.render.reports import crowd, hostile, real

PARSER = MarkdownIt("gfm-like")
PARSER.linkify.set({"fuzzy_link": False})  # GitHub links no bare domain, except after "www.".
PIECES = [
    *"\\`*_~[]()<>&#!|$-+=:.@/ \t\n\r\x00\x1b\udcff\u2028a1é",
    *("```", "~~~", "    ", "\n\n", "1. ", "- ", "---", "&amp;", "&#64;", "\\|", "<b>", "</details>", "<!--"),
    *("[a](b)", "![a](b)", "[a]: b", "http://a.example", "//a.example", "www.a.example", "a@b.example"),
    *("@me", "#1", "GH-1", ":tada:", "$5", "a5c3785"),
]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
# What GitHub acts on in the text of a rendered comment, outside code.
LIVE = re.compile(r"@\w|#\d|gh-\d|www\.|://|:(?!\d+:)\w+:|\$(?!\d)|\ba5c3785\b", re.I)


def leaves(markdown):
    return [leaf for token in PARSER.parse(markdown) for leaf in token.children or [token]]


def shape(markdown):
    """All but the words, any of which may stand in a code span."""
    marks = (leaf for leaf in leaves(markdown) if leaf.type not in ("text", "code_inline"))
    return [(mark.type, mark.content if mark.type.startswith("html") else "") for mark in marks]


@settings(max_examples=300)
@given(texts.filter(one_line))
def test_any_text_is_rendered_as_that_text(text):
    _, *words, _ = leaves(inline(text))
    assert {leaf.type for leaf in words} <= {"text", "code_inline"}
    assert "".join(leaf.content for leaf in words) == one_line(text)
    assert not any(LIVE.search(leaf.content) for leaf in words if leaf.type == "text")

    _, span, _ = leaves(code(text))
    assert (span.type, span.content) == ("code_inline", plain(text).replace("\n", "\\n").replace("\t", "\\t"))

    (block,) = leaves(fenced(text))
    assert (block.type, block.info, block.content) == ("fence", "text", plain(text) + "\n")

    cells = [leaf.content for leaf in leaves(table([[inline(text), code(text), "end"]])) if leaf.content]
    assert cells == [*(leaf.content for leaf in words if leaf.content), span.content, "end"]


@pytest.mark.parametrize(
    "word",
    [
        *("https://docs.python.org/3/library/os.html#os_path", "www.a.example", "a@b.example"),
        *("@click.option", "@org/team", "#12", "acme/shop#12", "GH-12", "a5c3785", ":+1:", ":100:", "$x^2$"),
    ],
)
def test_a_word_that_github_would_act_on_stands_whole_in_a_code_span(word):
    assert inline(f"See {word}, or not ({word}).").replace(f"`{word}`", "it") == "See it, or not (it)."


@pytest.mark.parametrize("word", ["types.py:520", "a.py:52:7", "12:30", "12:30:45", "C#", "$0.42", "1000000"])
def test_a_word_that_github_ignores_stays_prose(word):
    assert PARSER.renderInline(inline(f"at {word} then")) == f"at {word} then"


@settings(max_examples=40)
@given(texts)
def test_no_text_changes_the_structure_of_a_comment(text):
    markdown = report_markdown(hostile(f"a{text}"))
    ordinary = report_markdown(hostile("a\nb" if len(f"a{text}".strip().splitlines()) > 1 else "a"))

    assert shape(markdown) == shape(ordinary)
    assert not any(LIVE.search(leaf.content) for leaf in leaves(markdown) if leaf.type == "text")


def test_a_comment_has_the_matrix_and_the_lines(project):
    markdown = report_markdown(real(project))

    assert "| **1** `api` | ✅ |  | ❌ | 🟡 | ✅ | ❓ |" in markdown
    assert "`cli`: line 5\n\n```text\n5 | port = 9090\n```" in markdown
    assert "Cut to fit" not in markdown


def test_a_report_too_long_for_a_comment_says_what_was_cut_and_keeps_its_other_sections():
    markdown = report_markdown(crowd(8, paths=[f"{n}.py" for n in range(500)], line="🙂" * 50 + "{}"))

    shown = markdown.count("<details>")
    assert COMMENT_LIMIT * 0.9 < len(markdown.encode()) <= COMMENT_LIMIT
    assert shown == markdown.count("</details>")
    assert f"Cut to fit a comment: {500 - shown} of 500 items" in markdown
    assert "Regenerate it after merging" in markdown
