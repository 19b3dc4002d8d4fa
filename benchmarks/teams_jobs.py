"""The scripted jobs. Each plays the same moves to either product, and returns the played stage."""

import random
import threading
import time
from collections.abc import Callable

import psutil
from teams_products import ClaudeCode, Product
from teams_stage import Stage, place

from teamtree.scripted import Request, Step, call, reply, say

MESSAGES = 15
REPLY_SECONDS = 2
_SMALL = 1000
_FOLDER = 25


def _folder(number: int) -> str:
    return f"src/part{number // 10}/unit{number}/"


def _turns(number: int, *, reads: int, edits: int, commands: int) -> list[Step]:
    """A writer's work in its own folder. Both products take paths relative to the checkout."""
    stems = [f"file{number * _FOLDER + each}" for each in range(reads)]
    paths = [f"{_folder(number)}{stem}.py" for stem in stems]
    return [
        *(call("Read", file_path=path) for path in paths),
        *(
            call("Edit", file_path=path, old_string=f"{stem}_0 = 0", new_string="edited = True")
            for stem, path in zip(stems[:edits], paths, strict=False)
        ),
        *[call("Bash", command="true")] * commands,
    ]


def _lead(product: Product, names: list[str], *, at_once: bool = True) -> list[Step]:
    hires = [product.hire(name, [_folder(number)]) for number, name in enumerate(names)]
    return [*([reply(*hires)] if at_once else hires), say("Planned."), say("All done.")]


def _names(count: int) -> list[str]:
    return [f"writer-{number}" for number in range(count)]


def mail(product: Product) -> list[float]:
    """Seconds from each reply that sends a message to the idle recipient's request that holds it."""
    chance, sent = random.Random(1), {}

    def send(text: str) -> Callable[[Request], Step]:
        def step(_: Request) -> Step:
            stage.server.wait_for(lambda: len(stage.calls["recipient"]) > len(sent))
            time.sleep(chance.uniform(0.5, 1))  # Let it go idle, and stay out of step with any polling.
            sent[text] = time.time()
            return product.mail("recipient", text)

        return step

    texts = [f"Message {number} of {MESSAGES}." for number in range(MESSAGES)]
    scripts = {
        "lead": _lead(product, ["sender", "recipient"]),
        "sender": [*map(send, texts), product.finish(1)],
        "recipient": [product.finish(2), *[say("Thanks.")] * MESSAGES],
    }
    stage = Stage(scripts)
    with place(_SMALL) as where, stage.playing(product, where):
        pass
    heard = stage.calls["recipient"]
    return [next(each.time for each in heard if text in each.text) - sent[text] for text in texts]


def headless_request(claude: ClaudeCode) -> Request:
    stage = Stage({"lead": []})
    with place(_SMALL) as where, stage.server:
        claude.ask(where.root, where.env | stage.server.env)
    return stage.calls["lead"][0]


def small_team(product: Product) -> Stage:
    """The lead needs five calls: two reads, the plan, its last word on it, and the summary.

    Each of four writers edits a file, tells the next one, and finishes, a second after the one before.
    """
    names = _names(4)
    with place(_SMALL) as where:
        scripts = {"lead": [*_turns(0, reads=2, edits=0, commands=0), *_lead(product, names)]}
        for number, name in enumerate(names):
            news = [product.mail(after, "My part is written.") for after in names[number + 1 : number + 2]]
            work = _turns(number, reads=1, edits=1, commands=1)
            scripts[name] = [*work, *news, reply(product.finish(number + 1), delay=2 + number)]
        stage = Stage(scripts)
        with stage.playing(product, where):
            pass
    return stage


def memory(product: Product, teammates: int) -> tuple[float, float]:
    """MiB of RSS and of PSS, while every teammate has read, edited and run a command, and awaits a reply."""
    names, measured = _names(teammates), threading.Event()
    with place(_SMALL) as where:
        # Of 32 teammates asked for in one reply, Claude Code fails most on a lock file.
        scripts = {"lead": _lead(product, names, at_once=False)}
        for number, name in enumerate(names):
            work = _turns(number, reads=1, edits=1, commands=1)
            scripts[name] = [*work, reply(product.finish(number + 1), after=measured.is_set)]
        stage = Stage(scripts)
        with stage.playing(product, where) as root:
            stage.wait_for_last_steps(names)
            time.sleep(2)
            family: list[psutil.Process] = root.children(recursive=True) + [root] * product.exits
            sizes = [process.memory_full_info() for process in family]
            measured.set()
    return sum(size.rss for size in sizes) / 2**20, sum(size.pss for size in sizes) / 2**20


def large_team(product: Product) -> tuple[Stage, float]:
    """Eight writers on 5,000 files. With the critical path: the plan, one writer's replies, the summary."""
    names = _names(8)
    with place(5000) as where:
        scripts = {"lead": _lead(product, names)}
        for number, name in enumerate(names):
            scripts[name] = [*_turns(number, reads=12, edits=6, commands=2), product.finish(number + 1)]
        stage = Stage(scripts, delay=REPLY_SECONDS)
        with stage.playing(product, where):
            pass
        if (edited := product.edited(where.root)) != 6 * len(names):
            raise AssertionError(f"{product.name} delivered {edited} edited files.")
    return stage, (len(scripts[names[0]]) + 2) * REPLY_SECONDS
