"""Role files, in the form of Claude Code's subagents. A limit that cannot be read refuses the role."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any
from unicodedata import normalize

from teamtree.errors import BadInput, Refused, did_you_mean
from teamtree.team import frontmatter

FOLDER = ".claude/agents"
_LIMITS = {"tools": "tools", "allowedtools": "allowed-tools", "disallowedtools": "disallowedTools"}
_ENTRY = re.compile(r"([A-Za-z*][\w*.:-]*)(?:\s*(\((?:[^()]|\([^()]*\))*\)))?", re.ASCII)
_BETWEEN = re.compile(r"""(?:[\s,;\[\]"'`]|-(?=\s)|#.*)*""")
_PROSE = {"all", "*", "except", "but", "no", "not", "without"}


@dataclass(frozen=True)
class Role:
    name: str
    description: str
    body: str
    source: str
    tools: tuple[str, ...] | None = None
    """None sets no limit."""
    disallowed: tuple[str, ...] = ()
    model: str = ""
    """Empty if the member inherits its model."""

    def allows(self, tool: str) -> bool:
        """Scopes are not enforced, so `Bash(git diff:*)` grants nothing, or denies all of Bash."""
        if any(_covers(entry.partition("(")[0], tool) for entry in self.disallowed):
            return False
        return self.tools is None or any(
            _covers(entry.removesuffix("(*)"), tool)
            for entry in self.tools
            if entry.count("(") == entry.count("(*)")
        )


def _covers(entry: str, tool: str) -> bool:
    entry, tool = entry.lower(), tool.lower()
    whole_server = entry.startswith("mcp__") and entry.count("__") == 1
    return fnmatchcase(tool, entry) or (whole_server and fnmatchcase(tool, f"{entry}__*"))


def parse_role(data: bytes, source: str) -> Role:
    """Raises `BadInput`, which names `source` and the cause."""
    fields, body = frontmatter.split(data, source)
    if not fields:
        raise BadInput(f"{source} has no front matter.", "Start it with ---, its fields, and --- again.")
    for key in fields.keys() - _LIMITS.keys():
        if near := get_close_matches(key, _LIMITS, n=1, cutoff=0.8):
            raise BadInput(f"{source} has an unknown field `{key}`.", f"Did you mean {_LIMITS[near[0]]}?")
    limits = {key: _tools(fields[key], _LIMITS[key], source) for key in _LIMITS if key in fields}
    allowed = {limits[key] for key in ("tools", "allowedtools") if key in limits}
    if len(allowed) > 1:
        raise BadInput(f"{source} has both `tools` and `allowed-tools`, and they differ.", "Keep `tools`.")
    tools = allowed.pop() if allowed else ("*",)
    name, description, model = (_text(fields, key, source) for key in ("name", "description", "model"))
    return Role(
        name=name or PurePosixPath(source).stem,
        description=description,
        body=body,
        source=source,
        tools=None if tools == ("*",) else tools,
        disallowed=limits.get("disallowedtools", ()),
        model="" if model.lower() in ("inherit", "null", "~") else model,
    )


def _text(fields: dict[str, Any], key: str, source: str) -> str:
    value = fields.get(key, "")
    if key == "description" and isinstance(value, list) and all(isinstance(each, str) for each in value):
        return ", ".join(value)
    if not isinstance(value, str) or (key != "description" and "\n" in value):
        raise BadInput(f"`{key}` in {source} is not a line of text.", "Check the lines that follow it.")
    return value


def _tools(value: Any, key: str, source: str) -> tuple[str, ...]:
    hint = "List tools as in `Read, Grep`, or write [] for none or * for all."
    items = value if isinstance(value, list) else [value]
    if value == "" and key != "disallowedTools":
        raise BadInput(f"`{key}` in {source} is empty.", hint)
    unreadable = BadInput(f"`{key}` in {source} is not a list of tools.", hint)
    if not all(isinstance(item, str) for item in items):
        raise unreadable
    entries, rest = [], "\n".join(items)
    while rest := _BETWEEN.sub("", rest, count=1):
        if not (found := _ENTRY.match(rest)):
            raise unreadable
        entries.append(found[1].rstrip(".") + (found[2] or ""))
        rest = rest[found.end() :]
    words = [entry.lower() for entry in entries]
    if words in (["*"], ["all"], ["all", "tools"]):
        return ("*",)
    # "All except Bash" must not grant Bash, and a field that lost its line must not pass for a tool.
    if _PROSE.intersection(words) or any(word.endswith(":") for word in words):
        raise unreadable
    return () if words == ["none"] else tuple(entries)


@dataclass(frozen=True)
class _File:
    source: str
    name: str | None
    """None if not a byte could be read, so that it may be any role."""
    role: Role | BadInput


class Roles:
    """The project's roles, then the home folder's. `problems` names each file that cannot be used."""

    def __init__(self, read: Callable[[str], bytes | None], paths: Iterable[str], home: Path) -> None:
        """`paths` are any files of the project, from its root. `read` gives the bytes of one."""
        project = (path for path in paths if path.startswith(f"{FOLDER}/"))
        self._scopes = [
            _load(project, read),
            _load(map(str, (home / FOLDER).rglob("*")), lambda path: Path(path).read_bytes()),
        ]
        files = [file for scope in self._scopes for file in scope]
        self.problems = [str(file.role) for file in files if isinstance(file.role, BadInput)]
        self._usable: dict[str, Role] = {}
        for file in files:
            if isinstance(file.role, Role):
                try:
                    role = self.get(file.role.name)
                    self._usable[role.source] = role
                except Refused as refusal:
                    self.problems += [str(refusal)] * (str(refusal) not in self.problems)

    def __iter__(self) -> Iterator[Role]:
        """The roles that `get` gives."""
        return iter(self._usable.values())

    def get(self, name: str) -> Role:
        """The role with this name, or else this file name. A broken file hides those that come after it."""
        key = _key(name)
        for scope in self._scopes:
            files = (
                [file for file in scope if file.name == key]
                or [file for file in scope if _key(PurePosixPath(file.source).stem) == key]
                or [file for file in scope if file.name is None]
            )
            if files:
                return _only(name, files)
        known = sorted(role.name for role in self)
        listing = f"The roles are {', '.join(known)}." if known else f"Role files go in {FOLDER}/."
        hints = [did_you_mean(name, known), listing, *self.problems]
        raise Refused(f"There is no role named {name}.", " ".join(filter(None, hints)))


def _only(name: str, files: list[_File]) -> Role:
    roles = []
    for file in files:
        if isinstance(file.role, BadInput):
            raise Refused(file.role.message, file.role.hint)
        roles.append(file.role)
    if len({(role.body, role.tools, role.disallowed, role.model) for role in roles}) > 1:
        sources = " and ".join(role.source for role in roles)
        raise Refused(f"{sources} each define the role {name}.", "Give them different names.")
    return roles[0]


def _key(name: str) -> str:
    return normalize("NFC", name.strip()).casefold()


def _load(paths: Iterable[str], read: Callable[[str], bytes | None]) -> list[_File]:
    files = (_file(path, read) for path in sorted(paths) if re.search(r"(?i)/[^./][^/]*\.md$", path))
    return [file for file in files if file.name or not file.source.lower().endswith("/readme.md")]


def _file(source: str, read: Callable[[str], bytes | None]) -> _File:
    try:
        data, cause = read(source), "it is missing, or is not a plain file"
    except OSError as error:
        data, cause = None, error.strerror or str(error)
    if data is None:
        return _File(source, None, BadInput(f"{source} cannot be read: {cause}.", "Mend or remove it."))
    try:
        role = parse_role(data, source)
    except BadInput as error:
        # The name that it was meant to have, so that it still hides a namesake in the home folder.
        text = data.replace(b"\0", b"").decode(errors="ignore")
        found = re.search(r"""(?im)^\W*name["']?\s*[:=][ \t"']*([^\r\n"'#]*)""", text)
        return _File(source, _key(found[1]) if found else "", error)
    return _File(source, _key(role.name), role)
