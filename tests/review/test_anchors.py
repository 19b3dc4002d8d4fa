import pytest

from teamtree.errors import Refused
from teamtree.review.anchors import anchor

FILLER = "".join(f"line {number}\n" for number in range(1, 21))


@pytest.fixture
def place(project):
    base = project.commit(
        {
            "old.py": f"twice()\n{FILLER}guard()\n",
            "gone.py": "a\nneeded()\n",
            "dos b/é.py": "\ufeffone\r\n\x0c\rtwo\r\n",
        }
    )
    head = project.commit(
        {
            "old.py": None,
            "new.py": f"twice()\n{FILLER}twice()\n",
            "gone.py": None,
            "dos b/é.py": "\ufeffone\r\n\x0c\rtwo\r\n\tif  é:\r\nend\r\n",
        }
    )

    def find(path, quote, line=290):
        at = anchor(project.repo, base, head, path, line, quote)
        return at.path, at.line, at.end_line, at.removed, at.in_diff

    return find


def test_a_quote_decides_the_line_in_renamed_deleted_crlf_and_odd_files(place):
    assert place("new.py", "twice()") == place("old.py", "+twice()") == ("new.py", 22, 22, False, True)
    assert place("new.py", "twice()", line=1) == ("new.py", 1, 1, False, False)
    assert place("new.py", "-guard()") == ("new.py", 22, 22, True, True)
    assert place("new.py", "19\tline 18\n20\tline 19") == ("new.py", 19, 20, False, True)
    assert place("new.py", "line 16\nline 17\nline 18") == ("new.py", 19, 19, False, True)
    assert place("gone.py", "needed()") == ("gone.py", 2, 2, True, True)
    assert place("dos b/é.py", "if é:\nend") == ("dos b/é.py", 3, 4, False, True)
    for path, quote in (("new.py", "thrice()"), ("new.py", " \n"), ("nowhere.py", "a")):
        with pytest.raises(Refused):
            place(path, quote)


def test_a_whole_line_in_the_diff_comes_before_a_piece_of_another_line(project):
    base = project.commit({"a.py": f"run()\n{FILLER}x = a + b\nsave(x)\n"})
    head = project.commit({"a.py": f"run()\n{FILLER}x = a + b\nsave(x) or run()\nb\n"})

    def find(quote, line):
        at = anchor(project.repo, base, head, "a.py", line, quote)
        return at.line, at.removed

    assert find("save(x)", 23) == find("save(x)", 3) == (23, True)
    assert find("+b", 22) == find("+ b", 22) == (24, False)
    assert find("run()", 9) == (23, False)
