import time

import psutil


def sh(tree, command, **options):
    """The output of a command that must succeed."""
    outcome = tree.run(command, timeout=options.pop("timeout", 30), **options)
    assert outcome.ok, outcome.output
    return outcome.output


def fails(tree, command, **options):
    return not tree.run(command, timeout=30, **options).ok


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def running_in(tree):
    """The names of the live processes whose folder is the tree."""
    found = psutil.process_iter(["name", "cwd"])
    return [process.info["name"] for process in found if process.info["cwd"] == str(tree.path)]
