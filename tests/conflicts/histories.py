"""Random histories that are hard to merge, and a real `git merge` to judge them."""

import os
import re
import subprocess

FOLDERS = ["", "", "src/", "src/deep/", "lib/", "a b/", "x/", "x/y/"]
NAMES = ["x", "y", "one.py", "two.py", "lib", 'q"uote', "new\nline", "tab\t", "ünï", "-n", "[id]", "1", "t~1"]


class History:
    """Commits for `git fast-import`. A tree is a dict from path to (mode, lines)."""

    def __init__(self, random):
        self.random = random
        self.trees = []
        self.stream = []

    def commit(self, tree, *parents):
        self.trees.append(tree)
        mark = len(self.trees)
        self.stream.append(f"reset refs/made/{mark}\ncommit refs/made/{mark}\nmark :{mark}\n")
        self.stream.append(f"committer T <t@example.com> {1_700_000_000 + mark} +0000\ndata 0\n")
        self.stream += [f"{'merge' if index else 'from'} :{p}\n" for index, p in enumerate(parents)]
        self.stream.append("deleteall\n")
        for path, (mode, lines) in tree.items():
            quoted = "".join(f"\\{byte:03o}" for byte in path.encode())
            text = lines[0].strip("\0") if mode == "120000" else "\n".join(lines) + "\n"
            self.stream.append(f'M {mode} inline "{quoted}"\ndata {len(text)}\n{text}\n')
        return mark

    def line(self):
        return f"line {self.random.randrange(10**6)}" if self.random.random() < 0.9 else "======="

    def put(self, tree, path, file):
        """Add a file, in place of whatever is in its way."""
        for other in list(tree):
            if other.startswith(f"{path}/") or path.startswith(f"{other}/"):
                del tree[other]
        tree[path] = file

    def new_path(self):
        return self.random.choice(FOLDERS) + self.random.choice(NAMES)

    def add(self, tree):
        self.put(tree, self.new_path(), ("100644", [f"{self.line()}.", *(self.line() for _ in range(11))]))

    def change(self, tree):
        random = self.random
        action = random.choice(["edit"] * 7 + ["add", "add", "delete", "rename", "move", "mode", "binary"])
        if action == "add" or not tree:
            return self.add(tree)
        path = random.choice(sorted(tree))
        mode, lines = tree[path]
        if action == "edit":
            at = random.randrange(len(lines))
            new = [self.line() for _ in range(random.randrange(3))]
            tree[path] = (mode, lines[:at] + new + lines[at + random.randrange(3) :] or ["empty"])
        elif action == "delete":
            del tree[path]
        elif action == "rename":
            self.put(tree, self.new_path(), tree.pop(path))
        elif action == "move":
            old, new = path.rpartition("/")[0] + "/", random.choice([*FOLDERS, "moved/"])
            moved = {new + name[len(old) :]: tree.pop(name) for name in list(tree) if name.startswith(old)}
            for name, file in moved.items():
                self.put(tree, name, file)
        elif action == "mode":
            tree[path] = (random.choice(["100644", "100755", "120000"]), lines)
        else:
            tree[path] = (mode, [f"\0{self.line()}", *lines])
        return None

    def child(self, parent):
        tree = dict(self.trees[parent - 1])
        for _ in range(self.random.randint(1, 2)):
            self.change(tree)
        return self.commit(tree, parent)

    def merge(self, one, other):
        """A merge commit that takes each file from either parent."""
        tree = dict(self.trees[one - 1])
        for path, file in self.trees[other - 1].items():
            if self.random.random() < 0.5:
                self.put(tree, path, file)
        return self.commit(tree, one, other)

    def write(self, project, sides):
        """Make a base and sides: forked early and late, stacked, and merged criss-cross. Gives their ids."""
        random, root = self.random, {}
        for _ in range(9):
            self.add(root)
        trunk = [self.commit(root)]
        for _ in range(random.randrange(3)):
            trunk.append(self.child(trunk[-1]))
        tips = []
        while len(tips) < sides:
            tip = self.child(random.choice(tips if tips and random.random() < 0.2 else trunk))
            other = random.choice(tips + trunk)
            if random.random() < 0.12:
                crossed = [self.child(self.merge(tip, other)), self.child(self.merge(other, tip))]
                tips.append(crossed[0])
                (trunk if other == trunk[-1] else tips).append(crossed[1])
            else:
                tips.append(tip)
        stream = "".join(self.stream).encode()
        subprocess.run(
            ["git", "fast-import", "--quiet", "--force"], input=stream, cwd=project.root, check=True
        )
        return project.git("rev-parse", *(f"refs/made/{mark}" for mark in [trunk[-1], *tips[:sides]])).split()


def real_merge(project, ours, theirs):
    """What `git merge` makes: a commit, or the set of unmerged paths, or None if git itself fails."""
    (project.root / ".git/index.lock").unlink(missing_ok=True)  # Left when git hits an assertion.
    project.git("reset", "-q", "--hard", ours)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "maintenance.auto=false"]
    done = subprocess.run(["git", *identity, "merge", theirs], cwd=project.root, capture_output=True)
    if done.returncode == 0:
        return project.git("rev-parse", "HEAD")
    if "Automatic merge failed" not in os.fsdecode(done.stdout):
        (project.root / ".git/index.lock").unlink(missing_ok=True)
        project.git("clean", "-qfdx")
        return None
    entries = project.git("ls-files", "-uz").split("\0")[:-1]
    return {re.sub(rf"~(HEAD|{theirs})$", "", entry.partition("\t")[2]) for entry in entries}
