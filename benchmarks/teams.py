"""Measure teamtree beside Claude Code's agent teams, on the scripted server. Needs Linux and tmux.

python benchmarks/teams.py [mail] [requests] [memory] [wall]
"""

import statistics
import sys
from dataclasses import replace
from importlib.metadata import version
from itertools import pairwise

import teams_jobs as jobs
from teams_products import ClaudeCode, Product, Teamtree, bundled_claude
from teams_stage import Stage

from teamtree.scripted import Request
from teamtree.scripted.prompt import chain


def show(what: str, product: Product, figure: str) -> None:
    print(f"| {what} | {product.name} | {figure} |", flush=True)


def size(request: Request) -> str:
    return f"{int(request.headers['Content-Length']):,}"


def repeats(stage: Stage) -> str:
    """Compares tools, system and messages block by block, with `cache_control` marks left aside."""
    shares = []
    for requests in stage.calls.values():
        for before, after in pairwise(chain(request.body) for request in requests):
            same = [old.tokens for old, new in zip(before, after, strict=False) if old.digest == new.digest]
            shares.append(max(same, default=0) / before[-1].tokens)
    return f"all of it in {shares.count(1)} of {len(shares)}; least {min(shares):.0%}"


def mail(ours: Teamtree, theirs: ClaudeCode) -> None:
    for product in (ours, theirs):
        waits = [seconds * 1000 for seconds in jobs.mail(product)]
        figure = f"median {statistics.median(waits):.1f}, from {min(waits):.1f} to {max(waits):.1f}"
        show("Message to the recipient's request, ms", product, figure)


def requests(ours: Teamtree, theirs: ClaudeCode) -> None:
    for product in (ours, theirs):
        calls = jobs.small_team(product).calls
        figure = f"lead {size(calls['lead'][0])}; writer {size(calls['writer-0'][0])}"
        show("First request, bytes", product, figure)
        show("Lead calls, where the script needs 5", product, str(len(calls["lead"])))
    show("First request of `claude -p`, bytes", theirs, size(jobs.headless_request(theirs)))


def memory(ours: Teamtree, theirs: ClaudeCode) -> None:
    for product, teammates in (
        (ours, 4),
        (theirs, 4),
        (replace(theirs, mode="tmux"), 4),
        (ours, 32),
        (theirs, 32),
    ):
        rss, pss = jobs.memory(product, teammates)
        show(f"Memory with {teammates} teammates, MiB", product, f"RSS {rss:.0f}; PSS {pss:.0f}")


def wall(ours: Teamtree, theirs: ClaudeCode) -> None:
    for product in (ours, theirs):
        stage, critical = jobs.large_team(product)
        seconds = stage.ended - stage.began
        show(
            "Wall time of 8 writers, s", product, f"{seconds:.1f}, {seconds / critical:.2f} times {critical}"
        )
        show("Lead calls in that job, which needs 3", product, str(len(stage.calls["lead"])))
        show("The previous request as a prefix", product, repeats(stage))


def main(*chosen: str) -> None:
    cases = {case.__name__: case for case in (mail, requests, memory, wall)}
    if not set(chosen) <= cases.keys():
        raise SystemExit(__doc__)
    theirs = ClaudeCode(bundled_claude())
    print(f"Claude Code as bundled in claude-agent-sdk {version('claude-agent-sdk')}\n")
    print("| What | Product | Figure |\n|---|---|---|")
    for name in chosen or cases:
        cases[name](Teamtree(), theirs)


if __name__ == "__main__":
    main(*sys.argv[1:])
