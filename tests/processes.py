"""Wait for what happens outside the test's own thread, and see which processes are there."""

import time
from contextlib import suppress
from pathlib import Path

import psutil


def wait_for(condition, seconds=60):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"The condition did not hold within {seconds} s."
        time.sleep(0.01)
    return value


def is_running(process):
    """An orphan that has ended stays a zombie for as long as nothing reaps it."""
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def running_under(*folders):
    """The names of the processes that work in these folders. Other tests' processes are not among them."""
    return [
        each.info["name"]
        for each in psutil.process_iter(["name", "cwd"])
        if each.info["cwd"] and any(map(Path(each.info["cwd"]).is_relative_to, folders))
    ]


def descendants(word, pid=None):
    """The processes below `pid`, or below this one, that have `word` as their program or as an argument."""
    found = []
    with suppress(psutil.NoSuchProcess):
        for each in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                found += [each] if word in each.cmdline() else []
    return found
