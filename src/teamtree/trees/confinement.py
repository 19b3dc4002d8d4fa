"""What a command in a tree may write, and what it may not read."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from teamtree.shell import secrets
from teamtree.shell.command import Launch
from teamtree.shell.policy import Policy, short_temp
from teamtree.trees.ports import PORTS
from teamtree.trees.record import PRIVATE, Record
from teamtree.trees.site import Site, Trust
from teamtree.trees.standins import stand_ins
from teamtree.trees.variables import variables


def launch(
    site: Site,
    tree: Path,
    record: Record,
    argv: Sequence[str],
    env: Mapping[str, str],
    readonly: bool,
    state: Path | None = None,
) -> Launch:
    private = Path(record.private)
    for folder in (private / "tmp", private / "git", site.cache, site.agents):
        folder.mkdir(parents=True, exist_ok=True)
    if any(map(site.config.is_relative_to, site.writable)):
        site.config.mkdir(parents=True, exist_ok=True)  # Only what exists can be guarded.
    policy = _policy(site, tree, record, readonly, state)
    return site.sandbox.wrap(argv, {**variables(site, tree, record), **env}, policy)


def _policy(site: Site, tree: Path, record: Record, readonly: bool, state: Path | None) -> Policy:
    private = Path(record.private)
    hidden = [*secrets.credential_stores(), site.agents] + ([] if site.trusted else _users_own(site))
    guarded = {*site.checkouts, site.repo.common_dir, site.root, site.caches, *site.readable}
    if any(map(site.config.is_relative_to, site.writable)):
        guarded.add(site.config)
    return Policy(
        cwd=tree,
        temp=private / "tmp",
        writable=(
            *(
                folder
                for folder in site.writable
                if folder not in guarded and not folder.is_relative_to(site.config)
            ),
            *([] if readonly else [tree, private / "git"]),
            site.cache,
            *([state] if state else []),
        ),
        readonly=(*guarded, *([tree] if readonly else [])),
        hidden=tuple(path for path in hidden if not any(map(path.is_relative_to, site.readable))),
        stand_ins=tuple(stand_ins(site, tree, private)),
        network=site.sandbox.settings.network,
        ports=range(record.port, record.port + PORTS),
    )


def _users_own(site: Site) -> list[Path]:
    """The project's secrets, and every place that may hold a copy."""
    paths = [site.repo.root / name for name in site.included]
    paths += [path for checkout in site.checkouts for path in checkout.glob(".env*") if path.is_file()]
    paths += [path for path in site.root.glob("*") if path != site.area]
    for trust in (Trust.TRUSTED, Trust.SEALED):
        paths += [short_temp(private / "tmp") for private in site.area_for(trust).glob(f"{PRIVATE}/*")]
        paths.append(site.caches / trust)
    paths.append(site.repo.state_dir)
    if folder := os.environ.get("RUNNER_TEMP"):  # Where GitHub Actions keeps the job's token.
        paths += Path(folder).glob("git-credentials*")
    return [path.resolve() for path in paths if path.exists()]
