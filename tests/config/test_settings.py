import pytest

from teamtree.config.settings import Settings, parse
from teamtree.errors import BadInput

CLEAN = '# Réglages\ncheck = "pytest -q"\nshared = ["é.md"]\nbudget = 5\n'


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", " \t\n\n  "),
        CLEAN.replace('"é', '" é'),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(text):
    assert parse(Settings, text.encode(), "file") == Settings(check="pytest -q", shared=["é.md"], budget=5)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.replace("\n", "\r").encode(), "carriage return"),
        (CLEAN.replace("check ", "check\xa0").encode(), "non-breaking space"),
        (CLEAN.replace(" -q", "\xa0-q").encode(), "non-breaking space"),
        (CLEAN.replace('"pytest -q"', "\u201cpytest\u201d").encode(), "straight quotes"),
        (CLEAN.replace("5", '"5"').encode(), "valid number. Correct '5'"),
        (b"[engines.x]\nacpp = []", "engines.x.acp"),
    ],
)
def test_any_other_file_is_refused_with_its_cause(data, cause):
    with pytest.raises(BadInput, match=cause):
        parse(Settings, data, "file")
