"""Faults of the model and of its commands, from `teamtree run` to the team branch."""

import json

import psutil

from teamtree.git import signing
from teamtree.runner import runs
from teamtree.scripted import ScriptedServer, call, fail, reply, say
from teamtree.team.budget import Budget
from tests.teams import bash, done, plan, reviewer, run, start, task, teamtree, write, writer

TEAM = "teamtree/job/team"


def alone(*steps):
    return {"lead": plan(writer("a", "a/"), task("Export to CSV", "a")), "a": steps}


def test_cut_streams_and_malformed_input_write_nothing_and_the_task_still_merges(project):
    lost = write("a/lost.txt", "lost\n")
    scripts = alone(
        fail("cut", lost),
        call("Write", '{"file_path": "a/lost.txt", "content": lost}'),
        fail("early", lost),
        reply(call("Write", file_path=["a/lost.txt"]), call("NoSuchTool")),
        reply(write("a/kept.txt", "kept\n"), done(1)),
    )

    ran = run(project, scripts)

    assert [result.is_error for result in ran.server.calls("a")[-1].results] == [True, True]
    assert (ran.code, project.git("diff", "--name-only", "main", TEAM)) == (0, "a/kept.txt")


def test_a_refusal_runs_no_tool_keeps_the_work_and_the_lead_is_told(project):
    refusal = reply(write("a/lost.txt", "lost\n"), stop_reason="refusal")

    ran = run(project, alone(write("a/kept.txt", "kept\n"), refusal, refusal, refusal))

    assert (ran.code, ran.statuses()) == (3, ["in_progress"])
    assert "a has failed" in ran.heard("lead")
    [saved] = runs.find(project.repo).team.rescues
    assert project.git("diff", "--name-only", "main", saved.ref) == "a/kept.txt"


def test_after_five_megabytes_and_a_full_context_a_member_knows_its_role_files_and_task(project):
    flood = bash("yes word | head -c 5000000")
    steps = iter([flood] * 6 + [reply(write("a/a.txt", "a\n"), done(1))])
    scripts = alone() | {"a": lambda request: say("Noted.") if "nearly full" in request.text else next(steps)}

    with ScriptedServer(scripts, context=40_000) as server:
        ran = teamtree(project, "run", "Go", "--name", "job", "--check", "", env=server.env)

    requests = server.calls("a")
    [fresh, *_] = [each for each in requests[1:] if len(each.body["messages"]) == 1]
    known = json.dumps([fresh.body["system"], fresh.body["messages"]])
    assert all(words in known for words in ("You are the a writer", "a/", "Please: Export to CSV"))
    assert max(len(result.text) for each in requests for result in each.results) < 31_000
    assert (ran.code, project.show(TEAM, "a/a.txt")) == (0, "a\n")


def test_a_hung_command_and_a_daemon_are_ended_and_the_run_goes_on(project, home):
    hung = bash("trap '' TERM; echo begun; sleep 600", timeout=500)
    daemon = bash("(setsid nohup sleep 600 &); echo forked")

    ran = run(project, alone(hung, daemon, reply(write("a/a.txt", "a\n"), done(1))))

    timed_out, forked = ran.results("a")
    assert timed_out.is_error and "forked" in forked.text
    assert not [p for p in psutil.process_iter(["cwd"]) if (p.info["cwd"] or "").startswith(str(home))]
    assert (ran.code, project.show(TEAM, "a/a.txt")) == (0, "a\n")


def test_a_signing_program_that_hangs_holds_up_no_run_and_the_landing_says_why(project, home, monkeypatch):
    monkeypatch.setattr(signing, "PATIENCE", 0.3)
    monkeypatch.setattr(signing, "PATIENCE_AT_TERMINAL", 0.3)
    (home / "hangs").write_text("#!/bin/sh\nexec sleep 600\n")
    (home / "hangs").chmod(0o755)
    (home / ".gitconfig").write_text(f"[commit]\ngpgSign = true\n[gpg]\nprogram = {home}/hangs\n")
    before = project.fingerprint()

    ran = run(project, alone(reply(write("a/a.txt", "a\n"), done(1))))
    landing = teamtree(project, "land", "--json")

    assert (ran.code, landing.code) == (0, 1)
    assert "the signing program gave no answer" in landing.json["reason"]
    assert (project.fingerprint(), project.show(TEAM, "a/a.txt")) == (before, "a\n")


def test_sixteen_members_that_call_at_once_never_pass_the_budget(project):
    names = [f"m{number}" for number in range(16)]

    def longest(request):
        usage = {"output_tokens": request.body["max_tokens"]}
        return reply(call("TaskList"), usage=usage, after=lambda server: all(map(server.calls, names)))

    lead = plan(*map(reviewer, names), *(task(f"Read {name}", name) for name in names))

    ran = run(project, {"lead": lead} | dict.fromkeys(names, longest), "--budget", "10")

    stored = runs.find(project.repo)
    assert (ran.code, stored.job.over_budget) == (3, True)
    assert 9 < Budget(stored.store, 10).used() <= 10


def test_calls_in_flight_at_a_kill_count_against_the_budget(project):
    with ScriptedServer({"lead": lambda request: fail("hang")}) as server:
        with start(project, server, "run", "Go", "--check", "", "--budget", "0.15") as process:
            server.wait_for(lambda: server.requests)
            process.kill()
        ran = teamtree(project, "resume", env=server.env)

    assert (ran.code, len(server.requests)) == (3, 1)
    assert "does not fit the budget" in ran.out and "cut off" in ran.err


def test_a_writer_whose_worktree_cannot_be_made_never_works_in_the_checkout(project, home):
    project.commit({"teamtree.toml": f'worktrees = "{home}/trees"\n'})
    before = project.fingerprint()

    def spoils_the_root(request):
        (home / "trees").write_text("A file, where preflight found room.\n")
        return reply(writer("a", "a/"), task("A", "a"))

    ran = run(project, {"lead": [spoils_the_root], "a": [write("a/a.txt", "a\n")]})

    spawned = ran.results("lead")[0]
    assert spawned.is_error and "Worktrees cannot go in" in spawned.text
    assert (ran.server.calls("a"), project.fingerprint()) == ([], before)
