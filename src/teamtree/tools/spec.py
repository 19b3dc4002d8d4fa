"""A tool as every engine sees it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: Mapping[str, Any]


@dataclass(frozen=True)
class ToolCall:
    key: str
    """Unique among the member's calls, and the same when a call is repeated after a crash.

    An engine that knows which reply a call came in writes it as `<reply>.<position>`."""
    name: str
    input: Any

    @property
    def reply(self) -> str:
        """The same for all the calls of one reply, or empty if the engine cannot tell."""
        return self.key.rpartition(".")[0]


@dataclass(frozen=True)
class ToolResult:
    text: str
    is_error: bool = False
    ends_turn: bool = False
