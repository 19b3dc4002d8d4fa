"""The live view: what is on screen, and what each key does."""

import asyncio
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import TypeVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.containers import Horizontal
from textual.widgets import Static

from teamtree.errors import TeamtreeError
from teamtree.render.terminal import one_line
from teamtree.runner import control, session
from teamtree.runner.runs import StoredRun
from teamtree.team.members import LEAD, Member, State
from teamtree.tui import pages, roster, surveys
from teamtree.tui.composer import Composer
from teamtree.tui.feeds import Feeds
from teamtree.tui.host import Host
from teamtree.tui.lines import FAINT, lines
from teamtree.tui.pager import Pager
from teamtree.tui.scene import Scene, look

T = TypeVar("T")

TICK_SECONDS = 0.1
LINGER_SECONDS = 3
_SURVEY_SECONDS = 2
_NOTICE_SECONDS = 6


class Page(StrEnum):
    ACTIVITY = "Activity"
    TRANSCRIPT = "Transcript"
    TASKS = "Tasks"
    OWNERSHIP = "Ownership"
    CONFLICTS = "Conflicts"
    DIFF = "Diff"


_SHORTCUTS = {"ctrl+t": Page.TASKS, "ctrl+o": Page.OWNERSHIP, "ctrl+g": Page.CONFLICTS, "ctrl+d": Page.DIFF}


@dataclass(frozen=True)
class Question:
    text: str
    confirm: Callable[[], None]
    typed: str = ""
    """The key that asked it, which turns out to be a message's first letter if more follow."""


class LiveView(App[None]):
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    TITLE = "teamtree"
    CSS = """
    Static { text-wrap: nowrap; text-overflow: ellipsis; }
    Pager { height: 1fr; }
    Horizontal { height: 1; }
    #to { width: auto; }
    Composer { width: 1fr; }
    #hint { text-wrap: wrap; max-height: 3; }
    """

    def __init__(self, run: StoredRun, host: Host, *, only: str | None = None, demo: bool = False) -> None:
        super().__init__()
        self.signalled = False
        self.selected = only or LEAD
        self.page = self._home = Page.TRANSCRIPT if only else Page.ACTIVITY
        self._run, self._host, self._only = run, host, only
        self._demo = self._closes = demo
        self._feeds, self._pager, self._composer = Feeds(run), Pager(), Composer(self._takes)
        self._shown: dict[str, Text] = {}
        self._typing = bool(only)
        """The user has opened a member to write to it, so `x` is a letter."""
        self._question: Question | None = None
        self._notice = (Text(), 0.0)
        self._leaving = self._surveying = self._mailed = False
        self._survey: tuple[object, list[Text], float] = (None, [], 0.0)
        self._version = -1
        self._looked = self._marked = self._ended = 0.0
        self._running_now = host.busy or run.live
        self.scene: Scene = self._look()

    def compose(self) -> ComposeResult:
        yield Static(id="top")
        yield self._pager
        yield Horizontal(Static(id="to"), self._composer)
        yield Static(id="hint")

    def on_mount(self) -> None:
        self._composer.focus()
        self.set_interval(TICK_SECONDS, self._tick)
        self._tick()

    @property
    def _member(self) -> Member:
        return self.scene.members[self.selected]

    def _look(self) -> Scene:
        self._run.refresh()
        with self._run.store.reading():
            self._feeds.catch_up()
            return look(self._run, self._running_now)

    def _tick(self) -> None:
        run, host, now = self._run, self._host, time.monotonic()
        if not self.is_running:
            return
        if self.signalled or host.fatal or not run.folder.exists():
            self.exit()
            return
        if host.refusal:
            self._complain(host.refusal)
            host.refusal = None
        if now - self._marked > 0.5:
            self._marked, self._running_now = now, host.busy or run.live
            with suppress(FileNotFoundError):
                run.mark_watched()
        if (version := run.store.outside_version()) == self._version and now - self._looked < 0.5:
            return
        was_running, self._version, self._looked = self.scene.running, version, now
        self.scene = self._look()
        if was_running and not self.scene.running:
            self._when_ended()
        if self._closes and self._ended and now - self._ended > LINGER_SECONDS:
            self.exit()
        self._draw()

    def _when_ended(self) -> None:
        self._ended = time.monotonic()
        if self._mailed and not self._leaving and self.scene.job.finished and session.has_more(self._run):
            self._host.start()  # The message came just too late for the last runner.
        elif self.page is Page.ACTIVITY and not (self._only or self._composer.value or self._question):
            self.selected = LEAD
        self._mailed = False

    def _draw(self) -> None:
        scene, (width, height) = self.scene, self.size
        members = [self._member] if self._only else list(scene.members.values())
        body, follows = self._body()
        room = height - (7 if self.page is Page.ACTIVITY and follows else 16)
        top = roster.roster(scene, members, self.selected, width, room)
        if height > 12:
            top = [roster.header(scene, width), *top, self._tabs(width)]
        self._put("top", Text("\n").join(top))
        self._put("to", Text(f"to {self.selected} > ", "bold cyan"))
        self._put("hint", self._hint(width))
        mine = self.page in (Page.TRANSCRIPT, Page.DIFF) or not follows
        self._pager.show((self.page, follows, mine and self.selected), body, follows=follows)

    def _put(self, name: str, text: Text) -> None:
        text = Text.assemble(text)
        if self._shown.get(name) != text:
            before, self._shown[name] = self._shown.get(name, Text()), text
            moves = name != "top" or before.plain.count("\n") != text.plain.count("\n") or not before
            self.query_one(f"#{name}", Static).update(text, layout=moves)

    def _tabs(self, width: int) -> Text:
        tabs = Text("─", FAINT)
        for page in Page:
            tabs.append(f" {page} ", "not dim bold reverse" if page is self.page else "").append("─")
        note = " scripted ─" * self._demo
        return tabs.append(note.rjust(width - tabs.cell_len, "─"))

    @property
    def _shows_plan(self) -> bool:
        return self.page in (Page.ACTIVITY, Page.TRANSCRIPT) and self.scene.has_plan_for_user(self._member)

    def _body(self) -> tuple[list[Text], bool]:
        """The page's lines, and whether it keeps its end in view."""
        scene, member = self.scene, self._member
        if self._shows_plan:
            return pages.plan(member), False
        ending = [] if scene.running else pages.outcome(scene)
        match self.page:
            case Page.ACTIVITY:
                return self._feeds.activity + ending, True
            case Page.TRANSCRIPT:
                draft = scene.drafts.get(member.name, "").strip()
                tail = [Text(), *lines(f"{draft}▌")] if draft else []
                if member.state in (State.FAILED, State.BACKOFF, State.HELD):
                    tail += [Text(), *lines(member.detail, "bold red")]
                return self._feeds.transcript(member) + tail, True
            case Page.TASKS:
                return pages.tasks(scene), False
            case Page.OWNERSHIP:
                return pages.ownership(scene), False
            case Page.CONFLICTS:
                matrix = self._surveyed(self.size.width, partial(surveys.matrix, width=self.size.width))
                return pages.conflicts(scene, matrix, self._feeds.merges), False
            case Page.DIFF:
                return self._surveyed(member.name, partial(surveys.diff, name=member.name)), False

    def _hint(self, width: int) -> Text:
        if self._leaving:
            return Text("Stopping, and saving the work…", "bold yellow")
        if self._question:
            return Text(f"{self._question.text} Enter: yes · Esc: no", "bold yellow")
        if time.monotonic() < self._notice[1]:
            return self._notice[0]
        if self._shows_plan:
            hint = "Ctrl+Y approve · Ctrl+N reject · what you have typed goes along as feedback"
        elif not self.scene.running and self._closes:
            hint = "The run has ended. This view closes in a moment; any key keeps it open."
        elif not self.scene.running:
            hint = "The run has ended. Ctrl+C leaves. Or type a message, and the team goes on."
        elif self._typing or self._composer.value:
            hint = "Enter send · Esc interrupt · ↑↓ select · PgUp scroll · Tab views · ^C leave"
        else:
            hint = "↑↓ select · ↵ open · Esc interrupt · x stop · ^T tasks · Tab views · ^C leave"
        return Text(one_line(hint, width), FAINT if self.scene.running and not self._shows_plan else "bold")

    def _say(self, text: str, style: str = "") -> None:
        self._notice = (Text(one_line(text), style), time.monotonic() + _NOTICE_SECONDS)

    def _complain(self, error: TeamtreeError | OSError) -> None:
        self._say(_cause(error), "bold red")

    async def _apart(self, work: Callable[[StoredRun], T]) -> T:
        """Do what may block, in a thread that has its own connection."""

        def apart() -> T:
            run = StoredRun(self._run.repo, self._run.name)
            with closing(run.store):
                return work(run)

        return await asyncio.to_thread(apart)

    def _surveyed(self, subject: object, survey: Callable[[StoredRun], list[Text]]) -> list[Text]:
        """The last result for `subject`, while a fresh one is made."""

        async def renew() -> None:
            try:
                found = await self._apart(survey)
            except (TeamtreeError, OSError) as error:
                found = lines(_cause(error), "red")
            self._survey, self._surveying, self._looked = (subject, found, time.monotonic()), False, 0

        last, found, at = self._survey
        if not self._surveying and (last != subject or time.monotonic() - at > _SURVEY_SECONDS):
            self._surveying = True
            self.run_worker(renew())
        return found if last == subject else lines("Asking git…", FAINT)

    def _act(self, work: Callable[[StoredRun], object], done: str, *, resumes: bool = False) -> None:
        """With `resumes`, a run that has ended goes on. What was typed for it comes back if it fails."""
        typed = self._composer.value if resumes else ""
        self._composer.value = "" if resumes else self._composer.value

        async def act() -> None:
            try:
                await self._apart(work)
            except (TeamtreeError, OSError) as error:
                self._complain(error)
                self._composer.insert(typed, 0)
                return
            self._say(done)
            self._mailed |= resumes
            if resumes and not (self._leaving or self._host.busy or self._run.live):
                self._host.start()
                self._running_now = True
            self._looked = 0

        self.run_worker(act())

    def _takes(self, key: str) -> bool:
        self._closes, self._notice = False, (Text(), 0)
        question, self._question = self._question, None
        if self._leaving:
            return True
        if question and (key == "enter" or (key == "ctrl+c" and not question.typed)):
            question.confirm()
        elif question and key in ("escape", "backspace"):
            pass
        elif (question and key == question.typed) or not self._command(key):
            self._composer.insert_text_at_cursor(question.typed if question else "")
            self._looked = 0
            return False
        self._draw()
        return True

    def _command(self, key: str) -> bool:
        name, text = self.selected, self._composer.message
        match key:
            case "up" | "down" if not self._only:
                names = list(self.scene.members)
                self.selected = names[(names.index(name) + (1 if key == "down" else -1)) % len(names)]
                self._typing = False
            case "up" | "down":
                self._typing = False
            case "tab" | "shift+tab":
                order = list(Page)
                self.page = order[(order.index(self.page) + (1 if key == "tab" else -1)) % len(order)]
            case "pageup" | "pagedown":
                self._pager.move(max(1, self._pager.size.height - 2) * (1 if key == "pagedown" else -1))
            case "enter" if text.strip():
                self._typing = True
                self._act(lambda run: control.send(run, name, text), f"Sent to {name}.", resumes=True)
            case "enter":
                self.page, self._typing = Page.TRANSCRIPT, True
            case "escape":
                self._escape()
            case "x" if not (text or self._typing):
                self._ask_to_stop()
            case "ctrl+y" | "ctrl+n" if self._shows_plan:
                answer = partial(control.answer_plan, member=name, approve=key == "ctrl+y", feedback=text)
                self._act(answer, "Approved." if key == "ctrl+y" else "Rejected.", resumes=True)
            case "ctrl+c":
                self._ask_to_leave()
            case _ if key in _SHORTCUTS:
                self.page = self._home if self.page is _SHORTCUTS[key] else _SHORTCUTS[key]
            case _:
                return False
        return True

    def _escape(self) -> None:
        name = self.selected
        if self._composer.value:
            self._composer.value = ""
        elif self.page in (Page.ACTIVITY, Page.TRANSCRIPT) and self.scene.running and self._member.in_turn:
            self._act(
                lambda run: control.interrupt(run, name), f"Interrupted {name}. It waits for your message."
            )
        else:
            self.page, self._typing = self._home, False

    def _ask_to_stop(self) -> None:
        name = None if self.selected == LEAD else self.selected
        whom = name or "the whole run"
        stop = partial(self._act, lambda run: control.stop(run, name), f"Stopped {whom}. Its work is saved.")
        self._question = Question(f"Stop {whom}? Its work is saved.", stop, "x")

    def _ask_to_leave(self) -> None:
        if self._host.busy:
            self._question = Question("Leaving stops the run. Its work is saved. Stop it?", self._leave)
        else:
            self.exit()

    def _leave(self) -> None:
        async def leave() -> None:
            await asyncio.to_thread(self._host.stop)
            self.exit()

        self._leaving = True
        self.run_worker(leave())

    async def action_quit(self) -> None:
        """Textual's own Ctrl+Q."""
        self._takes("ctrl+c")


def _cause(error: TeamtreeError | OSError) -> str:
    return f"{error.message} {error.hint}" if isinstance(error, TeamtreeError) else str(error)
