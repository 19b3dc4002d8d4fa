"""Kill the runner at seeded moments, then resume. TEAMTREE_TEST_KILLS sets how many."""

import os
import random
import time

import psutil
import pytest

from teamtree.git.repo import Repo
from teamtree.runner import runs
from teamtree.scripted import ScriptedServer, call, reply, say
from tests.teams import bash, done, mail, reviewer, start, task, teamtree, write, writer

CHECK = "cat base.txt && ! grep -r BROKEN --include=*.txt ."
EVENTS = 75  # About as many as the run logs.


def by_history(*steps):
    """A script that follows the conversation, as a model does, so a request may be sent twice."""

    def answer(request):
        count = sum(message["role"] == "assistant" for message in request.body["messages"])
        return steps[count] if count < len(steps) else say("Nothing more.")

    return answer


def scripts():
    team = [writer("a", "a/"), writer("b", "b/"), writer("c", "c/"), reviewer("r")]
    tasks = [
        task("A", "a"),
        task("B", "b"),
        task("C", "c", blockedBy=["1"]),
        task("R", "r", blockedBy=["2", "3"]),
    ]
    append = call("Edit", file_path="a/a.txt", old_string="one", new_string="one two")
    return {
        "lead": by_history(reply(*team, *tasks)),
        "a": by_history(reply(write("a/a.txt", "one\n"), mail("b", "Letter from a")), append, done(1)),
        "b": by_history(
            reply(write("b/b.txt", "BROKEN\n"), bash("sleep 0.1"), done(2)),
            reply(write("b/b.txt", "mended\n"), mail("lead", "Letter from b"), done(2)),
        ),
        "c": by_history(reply(bash("mkdir -p c; cp a/a.txt c/c.txt"), done(3))),
        "r": by_history(bash("cat c/c.txt"), done(4)),
    }


def logged(repo):
    return len(list(runs.find(repo).store.events())) if runs.names(repo) else 0


@pytest.mark.parametrize("seed", range(int(os.environ.get("TEAMTREE_TEST_KILLS", 3))))
def test_a_killed_run_resumes_to_the_same_end(project, home, seed):
    project.commit({"base.txt": "base\n"})
    before, repo, chance = project.fingerprint(), Repo.discover(project.root), random.Random(seed)
    moment, pause = chance.randint(1, EVENTS), chance.uniform(0, 0.15)

    with ScriptedServer(scripts()) as server:
        with start(project, server, "run", "Go", "--name", "job", "--check", CHECK) as process:
            while process.poll() is None and logged(repo) < moment:
                time.sleep(0.005)
            time.sleep(pause)  # Not a wait for anything: it spreads the kills between the events.
            process.kill()
        ran = teamtree(project, "resume", "--json", env=server.env)
        server.wait_for(lambda: not strays(home))

    assert (ran.code, server.violations) == (0, [])
    files = {name: project.show("teamtree/job/team", f"{name}/{name}.txt") for name in "abc"}
    assert files == {"a": "one two\n", "b": "mended\n", "c": "one two\n"}
    assert sorted(project.git("log", "--format=%s", "main..teamtree/job/team").split()) == ["A", "B", "C"]
    for member, text in (("b", "Letter from a"), ("lead", "Letter from b"), ("lead", "Completed task 1")):
        assert str(server.calls(member)[-1].body["messages"]).count(text) == 1
    assert project.fingerprint() == before
    assert project.git("fsck", "--no-dangling") == ""


def strays(home):
    return [each for each in psutil.process_iter(["cwd"]) if (each.info["cwd"] or "").startswith(str(home))]
