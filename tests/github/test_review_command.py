import pytest

from teamtree.scripted import say
from tests.reviews import finding, judge, review
from tests.teams import scripted


@pytest.fixture
def clone(github, tmp_path):
    github.origin.branch("fix", {"app.py": "one = 1\nvalue_12 = 1 / 0\n"})
    github.open("fix")
    return github.clone(tmp_path / "clone")


def panel(*first):
    return {"tests": [*first, finding()], "skeptic": [judge(1)], "lead": [say("Ask @someone.")]}


def test_nothing_is_posted_unasked_and_the_same_review_twice_is_one_set_of_comments(github, clone):
    review(clone, panel(), subject="1")
    assert github.comments == []

    codes = [review(clone, panel(), "--post", subject="1").code for _ in range(2)]

    assert (codes, [(each["path"], each["line"]) for each in github.comments]) == ([0, 0], [("app.py", 2)])


def test_a_head_that_moves_during_the_review_gets_no_comment_and_the_result_is_still_shown(github, clone):
    def push(request):
        github.push(1, github.origin.branch("next", {"app.py": "moved = 1\n"}, "fix"))
        return finding()

    ran = review(clone, panel(push), "--post", subject="1")

    assert (ran.code, github.comments, len(ran.json["findings"])) == (3, [], 1)


def test_a_review_can_be_read_first_and_then_posted_or_reformatted_with_no_model_call(github, clone):
    name = review(clone, panel(), subject="1").json["run"]

    sarif = scripted(clone, {}, "review", name, "--format", "sarif", "--fail-on", "HIGH")
    assert (sarif.code, len(sarif.json["runs"][0]["results"]), github.comments) == (1, 1, [])
    posted = review(clone, {}, "--post", subject=name)

    assert (posted.code, len(github.comments)) == (0, 1)
    assert sarif.server.requests == posted.server.requests == []
