"""Play one job's scripts to either product, in a new repository and an empty HOME, and record it."""

import json
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import synthetic
from teams_products import Env, Product

from teamtree.scripted import Request, ScriptedServer, Step, reply, say

QUIET_SECONDS = 3


@dataclass(frozen=True)
class Place:
    root: Path
    env: Env


@contextmanager
def place(files: int) -> Iterator[Place]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        root, home, scratch = (Path(folder, name).resolve() for name in ("project", "home", "tmp"))
        home.mkdir()
        scratch.mkdir()
        synthetic.make(root, 0, files=files)
        yield Place(root, synthetic.ENV | {"HOME": str(home), "TMPDIR": str(scratch)})


class Stage:
    """Gives each member its next step, and a plain answer once it has none left."""

    def __init__(self, scripts: Mapping[str, list[Step]], delay: float = 0) -> None:
        self.calls: dict[str, list[Request]] = defaultdict(list)
        self.began = self.ended = 0.0
        self._scripts, self._delay = scripts, delay
        # The server's rules are those of the public API, and Claude Code uses betas beyond it.
        self.server = ScriptedServer(dict.fromkeys(["", *scripts], self._answer), strict=False, timeout=90)

    @contextmanager
    def playing(self, product: Product, where: Place) -> Iterator[psutil.Process]:
        """On leaving, waits for the job's end, and fails if a step was left over or a tool call failed."""
        with self.server:
            self.began = time.time()
            with product.running(where.root, where.env | self.server.env) as process:
                yield process
                self.wait_for_last_steps(self._scripts)
                if not product.exits:
                    self.server.wait_for(lambda: time.time() > self._last_reply() + QUIET_SECONDS)
            self.ended = time.time() if product.exits else self._last_reply()
        if product.exits and self.server.violations:
            raise AssertionError(self.server.violations)

    def wait_for_last_steps(self, members: Collection[str]) -> None:
        self.server.wait_for(lambda: self._played(members))

    def _answer(self, request: Request) -> Step:
        named = re.search(r"You are teammate <([\w-]+)>", json.dumps(request.body["messages"][0]))
        member = request.member or (named[1] if named else "lead")
        self.calls[member].append(request)
        steps, number = self._scripts[member], len(self.calls[member])
        step = steps[number - 1] if number <= len(steps) else say("Noted.")
        return reply(step, delay=self._delay) if self._delay else step

    def _played(self, members: Collection[str]) -> bool:
        for request in self.server.requests:
            if failed := [result.text for result in request.results if result.is_error]:
                raise AssertionError(f"A tool call failed: {failed}")
        return all(len(self.calls[member]) >= len(self._scripts[member]) for member in members)

    def _last_reply(self) -> float:
        return self.server.requests[-1].time + self._delay
