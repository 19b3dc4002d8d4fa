import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from teamtree.scripted import ScriptedServer
from tests.repos import Project
from tests.teams import teamtree

CHECKOUT = Path(__file__).parents[2]
INSTALLING = dict(os.environ)  # Before each test's is emptied: uv needs its index and its cache.


def demo(command, folder, **env):
    """Run the demo in `folder`, which is also where temporary files go."""
    env = os.environ | {"TMPDIR": str(folder)} | env
    done = subprocess.run([*command, "demo", "--json"], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


def test_the_demo_tells_its_whole_story_and_uses_nothing_of_the_users(tmp_path, home):
    (home / ".gitconfig").write_text("[commit]\ngpgSign = true\n[gpg]\nprogram = false\n")
    (home / ".config/git").mkdir(parents=True)
    (home / ".config/git/ignore").write_text("*.py\n")
    before = sorted(home.rglob("*"))

    with ScriptedServer({}) as theirs:
        result, said = demo(
            [sys.executable, "-m", "teamtree"],
            tmp_path,
            ANTHROPIC_BASE_URL=theirs.url,
            ANTHROPIC_PROFILE="missing",
            HTTP_PROXY=theirs.url,
            GIT_DIR=str(home / "elsewhere"),
            XDG_CACHE_HOME=str(home / "cache"),
            XDG_DATA_HOME=str(home / "data"),
        )

    assert theirs.requests == [] and sorted(home.rglob("*")) == before
    assert (result["outcome"], result["check"]) == ("finished", "passed")
    assert [task["status"] for task in result["tasks"]] == ["completed"] * 4
    [pair] = result["conflicts"]
    assert ({pair["a"], pair["b"]}, pair["settled"]) == ({"discounts", "shipping"}, True)
    assert "scripted" in said and "not real" in said
    assert "shipping cannot write shop/discounts.py: discounts owns it" in said

    [folder] = tmp_path.iterdir()
    sample = Project(folder)
    assert f"cd {folder}" in said
    events = teamtree(sample, "log", "--json").json["events"]
    assert [event["member"] for event in events if event["kind"] == "refusal"] == ["shipping"]
    assert [event["member"] for event in events if "was refused. " in event["text"]] == ["shipping"]
    assert teamtree(sample, "land").code == teamtree(sample, "clean").code == 0
    assert (folder / "shop/settings.py").read_text() == "RECEIPT_WIDTH = 32\n"
    assert sample.git("status", "--porcelain") == ""


def test_a_folder_that_exists_is_refused_and_left_alone(project):
    before, environment = project.fingerprint(), dict(os.environ)

    ran = teamtree(project, "demo", "--dir", ".")

    assert ran.code == 2 and "already there" in ran.err
    assert (project.fingerprint(), dict(os.environ)) == (before, environment)


def test_a_demo_that_cannot_start_leaves_no_folder(project):
    ran = teamtree(project, "demo", "--dir", "sample", env={"TEAMTREE_SANDBOX": "mistyped"})

    assert ran.code == 2 and not (project.root / "sample").exists()


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    def uv(*args):
        subprocess.run(["uv", "--quiet", *args], cwd=tmp_path, env=INSTALLING, check=True)

    uv("build", "--out-dir", "dist", CHECKOUT)  # The wheel is built from the source archive.
    uv("venv", "--python", sys.executable, "venv")
    uv("pip", "install", "--python", "venv", *tmp_path.glob("dist/*.whl"))

    result, _ = demo([tmp_path / "venv/bin/teamtree"], tmp_path)

    assert (result["outcome"], result["check"]) == ("finished", "passed")
