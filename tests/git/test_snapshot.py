from teamtree.git.repo import Repo
from teamtree.git.snapshot import snapshot


def test_a_snapshot_holds_what_add_would_and_changes_nothing(project):
    project.commit(
        {"file": "1\n", "folder/x": "2\n", "linked/y": "3\n", "gone": "4\n", ".gitignore": "*.log\n"}
    )
    project.write({"file": None, "folder/x": None, "linked/y": None, "gone": None, "staged": "5\n"})
    project.git("add", "staged")
    for name in ("folder", "linked"):
        (project.root / name).rmdir()
    project.write({"file/now": "6\n", "folder": "7\n", "staged": "8\n", "a\nb ü": "9\n", "x.log": ""})
    (project.root / "linked").symlink_to("file")
    before = project.fingerprint()

    shot = snapshot(project.repo)

    assert project.fingerprint() == before
    project.git("add", "-A")
    assert project.git("rev-parse", f"{shot.commit}^{{tree}}") == project.git("write-tree")


def test_an_inherited_git_dir_is_ignored(project, monkeypatch):
    monkeypatch.setenv("GIT_DIR", "/nowhere")
    monkeypatch.setenv("GIT_INDEX_FILE", "/nowhere/index")

    assert not snapshot(Repo.discover(project.root)).uncommitted
