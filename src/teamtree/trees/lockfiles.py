"""The files that say what a project depends on."""

import re

_LOCKFILE = re.compile(
    r".+\.(lock|lockb|lockfile)|.+[-.]lock\.(json|yaml|yml|hcl)|npm-shrinkwrap\.json|go(\.work)?\.sum"
    r"|pylock(\..+)?\.toml|Package\.resolved|cabal\.project\.freeze"
)
_MANIFEST = re.compile(
    r"pyproject\.toml|setup\.(py|cfg)|Pipfile|.*(requirements|constraints).*\.(txt|in)|environment\.ya?ml"
    r"|(uv|pixi|Cargo|rust-toolchain)\.toml|package\.json|pnpm-workspace\.yaml|deno\.jsonc?|go\.(mod|work)"
    r"|Gemfile|.+\.(gemspec|csproj|cabal|gradle|gradle\.kts)|composer\.json|pom\.xml|mix\.exs|pubspec\.yaml"
    r"|Package\.swift|\.(python-version|tool-versions|nvmrc|npmrc|yarnrc\.yml)"
)


def is_lockfile(path: str) -> bool:
    return bool(_LOCKFILE.fullmatch(path.rpartition("/")[2]))


def is_manifest(path: str) -> bool:
    folder, _, name = path.rpartition("/")
    return bool(_MANIFEST.fullmatch(name)) or folder.rpartition("/")[2] == "requirements"
