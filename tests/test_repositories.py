"""One story, from `run` to `clean`, in each kind of repository that people have. The model is scripted."""

import hashlib
import os
import shutil
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

from teamtree.config.settings import Settings
from teamtree.git.landed import has_landed
from teamtree.git.repo import version
from teamtree.scripted import call, has_called, reply, say
from teamtree.trees.site import Site, Trust
from tests.repos import Project
from tests.reviews import finding, judge, review
from tests.teams import bash, done, plan, run, task, teamtree, write, writer

TEAM = "teamtree/job/team"
NOTES = "docs/notes.txt"
BODY = "".join(f"line {number}\n\n" for number in range(10))


@dataclass(frozen=True)
class Place:
    """A checkout, and what sets its story apart."""

    project: Project
    start: str = "."
    """The folder that commands are typed in."""
    shared: str = "src/limits.py"
    """The file that both writers edit."""
    eol: str = "\n"
    absent: tuple[str, ...] = ()
    """Files that must stay out of the checkout."""
    command: str = "true"
    """A writer runs this too, and it must succeed."""
    gives: dict[str, bytes] = field(default_factory=dict)
    """More files that the checkout must end with."""


def files(shared=Place.shared):
    return {shared: "# Limits.\n\nLIMIT = 1\n", "src/old.txt": BODY, NOTES: BODY}


def plain(folder, more=None, *options, shared=Place.shared):
    folder.mkdir(parents=True)
    project = Project(folder)
    project.git("init", "-q", "-b", "main", *options)
    project.commit({"README.md": "A project.\n"}, "Start")
    project.commit(files(shared) | (more or {}))
    return Place(project, shared=shared)


def clone(folder, *options):
    origin = plain(folder.with_name("origin")).project
    origin.git("config", "uploadpack.allowFilter", "true")
    origin.git("clone", "-q", *options, origin.root.as_uri(), str(folder))
    return Project(folder)


def configure(settings):
    for key, value in settings.items():
        Project(Path.home()).git("config", "--global", key, value)


def script(name, text):
    (path := Path.home() / name).parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def needs_git(*oldest):
    if version() < oldest:
        pytest.skip(f"needs git {oldest[0]}.{oldest[1]}")


def with_submodule(folder):
    place = plain(folder)
    library = Project.create(folder.with_name("library"), {"lib.txt": "from the library\n"})
    place.project.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root), "vendor/lib")
    place.project.commit({})
    configure({"submodule.recurse": "true", "status.submoduleSummary": "true", "diff.submodule": "diff"})
    gives = {"vendor/lib/lib.txt": b"from the library\n"}
    return replace(place, command="grep -q library vendor/lib/lib.txt", gives=gives)


def inside_a_submodule(folder):
    inner, outer = plain(folder.with_name("inner")).project, Project.create(folder)
    outer.git("-c", "protocol.file.allow=always", "submodule", "add", str(inner.root), "part")
    outer.commit({})
    return Place(Project(folder / "part"))


def with_lfs(folder):
    if not shutil.which("git-lfs"):
        pytest.skip("needs git-lfs")
    Project(Path.home()).git("lfs", "install", "--skip-repo")
    place = plain(
        folder, {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n", "a.bin": b"\0one"}
    )
    command = "grep -q one a.bin && printf two >> a.bin && printf new > b.bin"
    return replace(place, command=command, gives={"a.bin": b"\0onetwo", "b.bin": b"new"})


def sparse(folder, index="--no-sparse-index"):
    place = plain(folder)
    place.project.git("sparse-checkout", "set", "--cone", index, "src")
    return replace(place, absent=(NOTES,))


def sparse_index(folder):
    return sparse(folder, "--sparse-index")


def bare_with_worktrees(folder):
    bare = clone(folder.with_name("project.git"), "--bare")
    bare.git("worktree", "add", "-q", str(folder), "main")
    configure({"safe.bareRepository": "explicit"})
    return Place(Project(folder))


def sha256_kept_elsewhere(folder):
    return plain(folder, None, "--object-format=sha256", f"--separate-git-dir={folder.with_name('store')}")


def subfolder_of_a_linked_worktree(folder):
    return Place(plain(folder).project.worktree("topic"), start="src")


def reftable(folder):
    needs_git(2, 45)
    return plain(folder, None, "--ref-format=reftable")


def relative_worktrees(folder):
    needs_git(2, 48)
    configure({"worktree.useRelativePaths": "true"})
    return plain(folder)


def shallow(folder):
    return Place(clone(folder, "--depth=1"))


def partial(folder):
    return Place(clone(folder, "--filter=blob:none"))


def autocrlf(folder):
    configure({"core.autocrlf": "true"})
    project = clone(folder)
    configure({"core.safecrlf": "true"})
    return Place(project, eol="\r\n")


def eol_attributes(folder):
    origin = plain(folder.with_name("origin"), {".gitattributes": "* text=auto eol=crlf\n"}).project
    origin.git("clone", "-q", ".", str(folder))
    return Place(Project(folder), eol="\r\n")


def odd_names(folder):
    (home := folder.with_name("Zoë O'Neil [home]")).mkdir()
    os.environ["HOME"] = str(home)  # The `home` fixture puts it back.
    return plain(folder.with_name("mes projets") / "café (日本) $1", shared='src/lí mits "日本" [1].py')


def unusual_config(folder):
    place = plain(folder)
    trap = 'touch "$HOME/trap"; exit 1'
    for hook in ("post-checkout", "post-merge", "pre-commit", "reference-transaction", "post-index-change"):
        script(f"hooks/{hook}", f'[ -z "$STORY" ] || {{ {trap}; }}')
    configure(
        {
            "color.ui": "always",
            "color.diff": "always",
            "color.status": "always",
            "core.abbrev": "4",
            "diff.external": script("differ", trap),
            "diff.noprefix": "true",
            "diff.renames": "copies",
            "diff.suppressBlankEmpty": "true",
            "diff.context": "0",
            "diff.relative": "true",
            "merge.conflictStyle": "zdiff3",
            "merge.renames": "false",
            "merge.ff": "false",
            "status.showUntrackedFiles": "no",
            "core.quotePath": "true",
            "status.branch": "true",
            "grep.patternType": "fixed",
            "grep.column": "true",
            "log.showSignature": "true",
            "core.splitIndex": "true",
            "rerere.enabled": "true",
            "core.hooksPath": "~/hooks",
            "branch.autoSetupMerge": "always",
            "alias.snapshot": f"!{trap}",
            "alias.status": f"!{trap}",
            "user.useConfigOnly": "true",
            "i18n.logOutputEncoding": "UTF-16",
            "core.pager": script("pager", trap),
        }
    )
    return place


def many_files(folder):
    configure({"feature.manyFiles": "true", "index.version": "4"})
    return plain(folder)


def signed(folder):
    if not shutil.which("ssh-keygen"):
        pytest.skip("needs ssh-keygen")
    key = Path.home() / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    configure({"user.name": "Test", "user.email": "test@example.com", "user.signingKey": str(key)})
    configure({"gpg.format": "ssh", "commit.gpgSign": "true", "log.showSignature": "true"})
    return plain(folder)


# Only `signed` gives git an identity.
QUICK = [sparse_index, odd_names, unusual_config]
SLOW = [
    *(with_submodule, inside_a_submodule, with_lfs, sparse, bare_with_worktrees, relative_worktrees),
    *(subfolder_of_a_linked_worktree, sha256_kept_elsewhere, reftable, shallow, partial),
    *(autocrlf, eol_attributes, many_files, signed),
]


def belongings(project):
    """The checkout's files, and git's own that are the user's, wherever this layout keeps them."""
    repo = project.repo
    paths = [path for path in project.root.rglob("*") if not path.is_relative_to(repo.common_dir)]
    paths += [repo.git_dir / name for name in ("index", "HEAD", "config.worktree", "info/sparse-checkout")]
    paths += [repo.common_dir / "config", repo.common_dir / "shallow", *repo.common_dir.glob("hooks/*")]
    refs = project.git("for-each-ref", "--format=%(objectname) %(refname)").splitlines()
    contents = {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths if path.is_file()}
    return contents, [ref for ref in refs if "/teamtree/" not in ref]


def edit(path, old, new):
    return call("Edit", file_path=path, old_string=old, new_string=new)


def scripts(place):
    """Both writers change one line. The second to submit is refused, and repairs the conflict."""
    project, shared = place.project, place.shared

    def first_is_merged():
        return project.git("rev-list", "--count", f"HEAD..{TEAM}") == "1"

    def repair(request):
        lines = [line.partition("\t")[2] for line in request.results[0].text.splitlines()]
        return reply(edit(shared, "\n".join(lines[2:]), "LIMIT = 5"), done(2))

    looks = [call("Read", file_path=shared), call("Grep", pattern=r"LIMIT = \d")]
    changes = [
        edit(shared, "LIMIT = 1", "LIMIT = 2"),
        edit(NOTES, "line 0", "first"),
        write("src/é.txt", "new\n"),
    ]
    commands = [bash(place.command), bash("git status --short"), call("Diff"), bash("git diff src")]
    return {
        "lead": plan(*looks, writer("a"), writer("b"), task("Raise", "a"), task("Raise more", "b")),
        "a": [reply(*looks, *changes, *commands), reply(done(1), after=has_called("b", 1))],
        "b": [
            reply(edit(shared, "LIMIT = 1", "LIMIT = 3"), done(2), after=first_is_merged),
            call("Read", file_path=shared),
            repair,
        ],
    }


@pytest.mark.parametrize("make", [*QUICK, *(pytest.param(make, marks=pytest.mark.slow) for make in SLOW)])
def test_a_team_runs_merges_reviews_lands_and_cleans(tmp_path, monkeypatch, make):
    place = make(tmp_path / "project")
    project, shared, here = place.project, place.shared, Project(place.project.root / place.start)
    project.branch("rival", {shared: "# Limits.\n\nLIMIT = 9\n".replace("\n", place.eol)})
    project.branch("side", {"src/old.txt": None, "src/moved.txt": BODY.replace("\n", place.eol)})
    project.write({"src/draft.txt": "mine\n"})
    before, worktrees = belongings(project), project.git("worktree", "list", "--porcelain").count("worktree ")
    monkeypatch.setenv("STORY", "begun")

    ran = run(here, scripts(place), check=f"grep -q 'line 9' {NOTES}")

    assert (ran.code, ran.json["check"], ran.statuses()) == (0, "passed", ["completed"] * 2), ran.err
    assert [each.text for name in ("lead", "a", "b") for each in ran.results(name) if each.is_error] == []
    for name in ("lead", "a"):
        read, found = (result.text for result in ran.results(name)[:2])
        assert (read, found) == ("1\t# Limits.\n2\t\n3\tLIMIT = 1", f"{shared}:3:LIMIT = 1")
    status, diff, git_diff = (result.text for result in ran.results("a")[6:9])
    assert f" M {NOTES}" in status and "?? src/é.txt" in status and "old.txt" not in status
    assert "\n \n-LIMIT = 1\n+LIMIT = 2\n" in diff and f"+++ b/{NOTES}" in diff
    assert "\n-LIMIT = 1" in git_diff and "\x1b" not in git_diff
    assert [file["path"] for pair in ran.json["conflicts"] for file in pair["files"]] == [shared]

    report = teamtree(here, "conflicts", TEAM, "rival", "side", "--json")
    [clash] = [pair for pair in report.json["pairs"] if pair["verdict"] != "clean"]
    assert (report.code, {clash["a"], clash["b"]}) == (1, {TEAM, "rival"})
    assert [(file["path"], file["hunks"][0]["a"]) for file in clash["files"]] == [(shared, [3, 3])]
    everything = teamtree(here, "conflicts", "--json")
    assert {pair["verdict"] for pair in everything.json["pairs"]} == {"clean"}

    merged = teamtree(here, "merge", TEAM, "side", "--check", f"test -e {NOTES}", "--json")
    assert (merged.code, merged.json["merged"], merged.json["check"]) == (0, [TEAM, "side"], "passed")

    panel = {"correctness": [finding("LIMIT = 5", path=shared, line=3), say("Done.")], "skeptic": [judge(1)]}
    subject = f"HEAD...{merged.json['branch']}"
    reviewed = review(here, panel, "--reviewers", "correctness", subject=subject)
    assert [(each["path"], each["line"]) for each in reviewed.json["findings"]] == [(shared, 3)]
    assert belongings(project) == before

    landed = teamtree(here, "land", merged.json["branch"], "--json")
    assert (landed.code, landed.json["reason"]) == (0, None)
    cleaned = [teamtree(here, "clean", name, "--json") for name in ("job", reviewed.json["run"])]
    assert [(each.code, each.json["kept"]) for each in cleaned] == [(0, [])] * 2
    monkeypatch.delenv("STORY")

    texts = {shared: "# Limits.\n\nLIMIT = 5\n", NOTES: BODY.replace("line 0", "first")}
    texts |= {"src/é.txt": "new\n", "src/moved.txt": BODY}
    assert {path: project.git("cat-file", "blob", f"HEAD:{path}") + "\n" for path in texts} == texts
    wanted = {path: text.replace("\n", place.eol).encode() for path, text in texts.items()} | place.gives
    on_disk = {path: (project.root / path).read_bytes() for path in wanted if (project.root / path).exists()}
    assert on_disk == {path: content for path, content in wanted.items() if path not in place.absent}
    assert project.git("status", "--porcelain", "-z", "-uall", "--no-branch") == "?? src/draft.txt\0"
    assert project.git("worktree", "list", "--porcelain").count("worktree ") == worktrees
    assert ("gpgsig" in project.git("cat-file", "commit", "HEAD")) == (make is signed)
    assert not (Path.home() / "trap").exists()
    project.git("fsck", "--strict")


@pytest.mark.parametrize("command", ["cherry-pick", "revert"])
def test_land_sees_an_operation_that_only_a_reftable_records(tmp_path, command):
    project = reftable(tmp_path / "project").project
    project.branch("teamtree/merge-1", {"new.txt": "new\n"})
    earlier = project.commit({NOTES: "one\n"})
    project.commit({NOTES: "two\n"})
    project.git(command, earlier, check=False)
    project.git("add", NOTES)

    landed = teamtree(project, "land", "teamtree/merge-1", "--json")

    assert f"`git {command}` is in progress" in landed.json["reason"]


def test_every_worktree_of_a_bare_repository_finds_the_same_trees(tmp_path):
    first = bare_with_worktrees(tmp_path / "main").project
    sites = [Site(each.repo, Settings(), None, Trust.TRUSTED) for each in (first, first.worktree("topic"))]

    assert len({(site.root, site.caches) for site in sites}) == 1


def test_the_lead_is_told_that_a_file_is_in_a_submodule(tmp_path):
    project = with_submodule(tmp_path / "project").project

    ran = run(project, {"lead": plan(call("Read", file_path="vendor/lib/lib.txt"))})

    assert "is in the submodule vendor/lib." in ran.results("lead")[0].text


def test_a_run_counts_as_landed_once_a_merge_that_holds_it_is_squashed(project):
    run(project, {"lead": plan(writer("a"), task("Add", "a")), "a": [reply(write("a", "1\n"), done(1))]})
    project.branch("side", {"b": "2\n"})
    project.branch("teamtree/later", {"c": "3\n"}, TEAM)
    branch = teamtree(project, "merge", TEAM, "side", "--check", "", "--json").json["branch"]
    teamtree(project, "land", branch, "--squash")

    assert teamtree(project, "clean", "job", "--json").json["kept"] == []
    assert not has_landed(project.repo, "teamtree/later", "main")


def test_a_file_that_was_committed_before_its_attributes_is_nobodys_work(project):
    project.commit({"old.bat": b"one\r\n", "run.bat": b"two\r\n"})
    project.write({".gitattributes": "*.bat text\n"})
    project.git("add", ".gitattributes")
    project.git("commit", "-m", "Ask for LF, and convert nothing")
    work = reply(bash("touch old.bat && chmod +x run.bat"), write("a", "1\n"), done(1))

    run(project, {"lead": plan(writer("a"), task("Add", "a")), "a": [work]})

    assert project.git("diff", "--name-only", "main", TEAM).split() == ["a", "run.bat"]
