"""Model names, and what each model is known to accept."""

import re
from dataclasses import dataclass
from functools import cache

from teamtree.team import prices

ALIASES = {"opus": "claude-opus-5-6", "sonnet": "claude-sonnet-5-6", "haiku": "claude-haiku-5-5"}

# Every token of context is paid for again on each call, so a larger window is left unused.
LARGEST_CONTEXT = 200_000
UNKNOWN_CONTEXT = 128_000


@dataclass(frozen=True)
class Model:
    id: str
    context: int
    most_output: int
    thinks: bool
    """Whether it takes adaptive thinking."""


@cache
def resolve(name: str) -> Model:
    """The model that an alias or id names. An unknown one gets only what any compatible server takes."""
    model = ALIASES.get(name.lower(), name)
    found = re.match(r"claude-[a-z]+-(\d+)(?:[-.](\d)(?!\d))?", prices.plain_name(model))
    version = (int(found[1]), int(found[2] or 0)) if found else (0, 0)
    context = min(prices.context_window(model) or UNKNOWN_CONTEXT, LARGEST_CONTEXT)
    most_output = 64_000 if version >= (4, 5) else 32_000 if version >= (4, 0) else 8192
    return Model(model, context, most_output, thinks=version >= (4, 6))
