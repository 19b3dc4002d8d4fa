"""Tools that change a writer's files, and the shell."""

import os
import shutil
from typing import ClassVar

from pydantic import Field

from teamtree.errors import Refused
from teamtree.tools.blocking import blocking
from teamtree.tools.desk import Desk, Tool, write_bar
from teamtree.tools.spec import ToolResult
from teamtree.tools.views import View

_LONGEST_COMMAND_MS = 1_800_000


class Changing(Tool):
    file_path: str = Field(description="From the root of your worktree.")

    def change(self, view: View, path: str) -> str:
        raise NotImplementedError

    async def run(self, desk: Desk) -> str:
        view, team = desk.view(), desk.team
        path = view.resolve(self.file_path)
        task = team.open_task(desk.name)
        if (owner := team.ownership.barred_by(desk.name, path)) and not (task and path in task.marked):
            hint = f"Ask {owner} for the change with SendMessage, or ask for the file with RequestFiles."
            raise Refused(f"{desk.name} cannot write {path}: {owner} owns it.", hint)
        if refusal := write_bar(team, desk.name):
            raise refusal
        result = await blocking(lambda _: self.change(view, path))
        desk.wrote()
        return result


def _save(view: View, path: str, text: str) -> None:
    """Replace the file in one step, so that a full disk or a crash cannot leave half of it."""
    target = view.repo.root / path
    if target.is_dir():
        raise Refused(f"{path} is a folder.")
    data = text.encode(errors="surrogateescape")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(".teamtree-draft")
    draft.unlink(missing_ok=True)
    try:
        with draft.open("xb") as file:
            file.write(data)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


class Write(Changing):
    """Create a file, with any folders it needs, or replace all of one. To change a part, use Edit."""

    content: str

    def change(self, view: View, path: str) -> str:
        verb = "Replaced" if os.path.lexists(view.repo.root / path) else "Created"
        _save(view, path, self.content)
        return f"{verb} {path}."


class Edit(Changing):
    """Replace text in a file. old_string must match exactly, indentation included, and only once."""

    old_string: str = Field(min_length=1)
    new_string: str
    replace_all: bool = Field(False, description="Replace every match.")

    def change(self, view: View, path: str) -> str:
        text = view.read(path).decode(errors="surrogateescape")
        old, new = self.old_string, self.new_string
        # Read shows no carriage returns, so the model sends none.
        if "\r\n" in text and "\r" not in old + new and old.replace("\n", "\r\n") in text:
            old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
        count = text.count(old)
        if not count:
            raise Refused(f"old_string is not in {path}.", _near_miss(text, old))
        line = text.count("\n", 0, text.index(old)) + 1
        if count > 1 and not self.replace_all:
            hint = "Include more of the lines around it, or set replace_all."
            raise Refused(f"old_string is in {path} {count} times, first at line {line}.", hint)
        _save(view, path, text.replace(old, new))
        return f"Edited {path} at line {line}" + (f" and {count - 1} more places." if count > 1 else ".")


def _near_miss(text: str, wanted: str) -> str:
    first = wanted.strip().partition("\n")[0].strip()
    for number, line in enumerate(text.split("\n"), 1):
        if first and first in line:
            return f"It starts at line {number}, but whitespace or a later line differs. Read it there."
    return "Read the file again, and copy the text exactly."


class Bash(Tool):
    """Run a bash command at the root of your tree, in a sandbox. Each call starts afresh: no folder,
    variable or background process carries over, so start a server and use it in one command.
    Long output is cut in the middle."""

    tolerated: ClassVar[tuple[str, ...]] = ("description",)

    command: str
    timeout: float = Field(120_000, gt=0, description=f"In milliseconds, up to {_LONGEST_COMMAND_MS}.")

    async def run(self, desk: Desk) -> ToolResult:
        return await desk.shell(self.command, min(self.timeout, _LONGEST_COMMAND_MS) / 1000)
