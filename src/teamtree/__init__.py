"""Run a team of coding agents on one git repository, and get one tested branch.

The names of `teamtree.api` are loaded on first use, so that each command imports only what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from teamtree.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        # `from teamtree import cli` asks here first, and must not pay for the API.
        from importlib.util import find_spec

        if name.isidentifier() and not find_spec(f"{__name__}.{name}"):
            api = import_module("teamtree.api")
            if name == "__all__" or name in api.__all__:
                return getattr(api, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
