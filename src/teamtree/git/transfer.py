"""Hand objects from a private folder over to the repository."""

import shutil
from pathlib import Path

from teamtree.git.repo import Repo


def publish(private: Repo, shared: Repo, commit: str, base: str) -> None:
    """Copy what `commit` needs and `shared` lacks. `base` is an ancestor that it has. No ref moves.

    Only `git gc` may remove them again: `git add` does not write an object that it finds there.
    """
    wanted = f"{commit}\n^{base}\n".encode()
    pack = private.run("pack-objects", "--quiet", "--revs", "--local", "--window=0", "--stdout", stdin=wanted)
    shared.run("unpack-objects", "-q", stdin=pack)
    large = Path(private.env["GIT_OBJECT_DIRECTORY"], "lfs", "objects")
    for source in large.glob("*/*/*"):
        if not (target := shared.common_dir / "lfs" / "objects" / source.relative_to(large)).exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target.with_suffix(".tmp")).replace(target)
