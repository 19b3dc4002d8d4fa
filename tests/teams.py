"""Run the real command on a real repository, with a scripted model."""

import json
import os
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from unittest import mock

from teamtree import cli
from teamtree.scripted import ScriptedServer, call, reply, say


@dataclass
class Ran:
    code: int
    out: str
    err: str
    server: ScriptedServer | None = None

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)

    def heard(self, member):
        """All that a member was sent, in order."""
        return "\n".join(request.text for request in self.server.calls(member))

    def results(self, member):
        return [result for request in self.server.calls(member) for result in request.results]

    def statuses(self):
        return [task["status"] for task in self.json["tasks"]]


def teamtree(project, *args, env=None):
    """The command, in this process, which saves importing the SDK for each test."""
    out, err, code = StringIO(), StringIO(), 0
    with (
        chdir(project.root),
        redirect_stdout(out),
        redirect_stderr(err),
        mock.patch.object(sys, "argv", ["teamtree", *args]),
        mock.patch.dict(os.environ, env or {}),
    ):
        try:
            cli.main()
        except SystemExit as end:
            code = end.code or 0
    return Ran(code, out.getvalue(), err.getvalue())


def start(project, server, *args):
    """The command, as a process of its own."""
    command = [sys.executable, "-m", "teamtree", *args]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=project.root, env=os.environ | server.env, **pipes)


def scripted(project, scripts, *args):
    with ScriptedServer(scripts, timeout=30) as server:
        ran = teamtree(project, *args, env=server.env)
    assert server.violations == [], server.violations
    ran.server = server
    return ran


def run(project, scripts, *args, check=""):
    return scripted(project, scripts, "run", "Do the job", "--name", "job", "--check", check, "--json", *args)


def writer(name, *owns, **more):
    return call("Spawn", name=name, prompt=f"You are the {name} writer.", owns=list(owns), **more)


def reviewer(name, **more):
    return call("Spawn", name=name, prompt=f"You are the {name} reviewer.", **more)


def task(subject, owner=None, **more):
    return call("TaskCreate", subject=subject, description=f"Please: {subject}.", owner=owner, **more)


def plan(*calls, then=()):
    """A lead that plans in one reply, does `then`, and sums up."""
    return [reply(*calls), say("Planned."), *then, say("All done.")]


def by_history(*steps):
    """A script that follows the conversation, as a model does, so a request may be sent twice."""

    def answer(request):
        count = sum(message["role"] == "assistant" for message in request.body["messages"])
        return steps[count] if count < len(steps) else say("Nothing more.")

    return answer


def write(path, content):
    return call("Write", file_path=path, content=content)


def bash(command, **more):
    return call("Bash", command=command, **more)


def done(number, **more):
    return call("TaskUpdate", taskId=str(number), status="completed", **more)


def mail(to, message):
    return call("SendMessage", to=to, message=message)
