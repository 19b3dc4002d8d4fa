"""Model names, and what each model is known to accept."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from teamtree.team import prices

ALIASES = {"opus": "claude-opus-5-6", "sonnet": "claude-sonnet-5-6", "haiku": "claude-haiku-5-5"}

# Every token of context is paid for again on each call, so a larger window is left unused.
LARGEST_CONTEXT = 200_000
UNKNOWN_CONTEXT = 128_000
# Code and prose take three or four. Too low a figure only makes a hold larger than it need be.
BYTES_PER_TOKEN = 2


@dataclass(frozen=True)
class Model:
    id: str
    context: int
    most_output: int
    thinks: bool
    """Whether it takes adaptive thinking."""


def resolve(name: str, endpoint_id: Callable[[str], str] = str) -> Model:
    """The model that an alias or id names. An unknown one gets only what any compatible server takes.

    `endpoint_id` turns Anthropic's id for a model into a cloud's.
    """
    alias = name.lower()
    pinned = (
        os.environ.get(f"ANTHROPIC_DEFAULT_{alias.upper()}_MODEL", "").strip() if alias in ALIASES else ""
    )
    # Claude Code's mark for a large context window is no part of the id.
    model = pinned.removesuffix("[1m]") or endpoint_id(ALIASES.get(alias, name.removesuffix("[1m]")))
    version = prices.version(model)
    context = min(prices.context_window(model) or UNKNOWN_CONTEXT, LARGEST_CONTEXT)
    most_output = 64_000 if version >= (4, 5) else 32_000 if version >= (4, 0) else 8192
    return Model(model, context, most_output, thinks=version >= (4, 6))
