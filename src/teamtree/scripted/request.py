"""A request as a script sees it."""

from dataclasses import dataclass, field
from email.message import Message
from typing import Any

Block = dict[str, Any]

_PROGRAMS = ("claude-cli", "opencode")


@dataclass(frozen=True)
class Result:
    text: str
    is_error: bool


@dataclass(frozen=True)
class Request:
    member: str
    body: dict[str, Any] = field(repr=False)
    headers: Message = field(repr=False)
    """Looked up without regard to case."""
    time: float

    @property
    def text(self) -> str:
        """All text and tool results of the last user message."""
        return _text(self._last())

    @property
    def results(self) -> list[Result]:
        """The tool results of the last user message."""
        return [
            Result(_text(block.get("content")), bool(block.get("is_error")))
            for block in self._last()
            if block["type"] == "tool_result"
        ]

    @property
    def system(self) -> str:
        return _text(self.body.get("system"))

    @property
    def tools(self) -> list[str]:
        return [tool["name"] for tool in self.body.get("tools", [])]

    @property
    def is_aside(self) -> bool:
        """Whether an agent program made it for itself, as for a title: it offers the model no tools."""
        return not self.tools and self.headers.get("User-Agent", "").startswith(_PROGRAMS)

    def _last(self) -> list[Block]:
        said = [message["content"] for message in self.body["messages"] if message["role"] == "user"]
        return blocks(said[-1]) if said else []


def blocks(content: str | list[Block] | None) -> list[Block]:
    """Content in its long form: the API takes a string for one text block."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _text(content: str | list[Block] | None) -> str:
    return "\n".join(block.get("text") or _text(block.get("content")) for block in blocks(content))
