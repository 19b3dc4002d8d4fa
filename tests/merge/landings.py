"""Shorthand for stories about landing."""

from tests.repos import Project
from tests.teams import TEAM


def ready_to_land(folder):
    """A checkout on main, and a team branch with two tasks."""
    files = {"app.txt": "app\n", "notes.txt": "notes\n", "old/a": "a\n", ".gitignore": "*.env\n"}
    project = Project.create(folder, files)
    project.git("checkout", "-q", "-b", TEAM)
    project.commit({"app.txt": "better\n", "new/file": "new\n", "old/a": None}, "Improve the app")
    (project.root / "old").rmdir()
    project.write({"prod.env": "theirs\n", "old": "now a file\n"})
    project.git("add", "-f", "prod.env")
    project.commit({}, "Add settings")
    project.git("checkout", "-q", "main")
    return project


def tip(project, name="main"):
    return project.git("rev-parse", name)


def add_task(project, files, message):
    project.git("checkout", "-q", TEAM)
    project.commit(files, message)
    project.git("checkout", "-q", "main")
