"""A stored transcript as the API wants it, and what in it is still to be answered.

Keys of a stored block that start with "_" are the engine's own marks, and are never sent.
"""

import json
from typing import Any

from teamtree.engines.base import Seat
from teamtree.engines.models import Model
from teamtree.team.transcript import Block, Entry
from teamtree.tools.spec import ToolResult

ENDS_TURN = "_ends_turn"

Message = dict[str, Any]

_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}


def text(words: str) -> Block:
    return {"type": "text", "text": words}


def answer(call: Block, result: ToolResult) -> Block:
    """The block that stores a result. The mark goes in the same row, so a crash cannot part them."""
    content = result.text if result.text.strip() else "(no output)"
    block = {"type": "tool_result", "tool_use_id": call["id"], "content": content}
    return block | {
        name: True for name, on in (("is_error", result.is_error), (ENDS_TURN, result.ends_turn)) if on
    }


def last_reply(entries: list[Entry]) -> tuple[Entry | None, list[Block]]:
    """The model's last reply, and every block that has come since."""
    at = next((at for at in reversed(range(len(entries))) if entries[at].role == "assistant"), -1)
    return entries[at] if at >= 0 else None, [block for entry in entries[at + 1 :] for block in entry.content]


def open_calls(entries: list[Entry]) -> list[tuple[str, Block]]:
    """The last reply's tool calls that have no result yet, each with its key."""
    reply, since = last_reply(entries)
    if not reply:
        return []
    calls = [
        (f"{reply.id}.{at}", block) for at, block in enumerate(reply.content) if block["type"] == "tool_use"
    ]
    return calls[sum(block["type"] == "tool_result" for block in since) :]


def ended_by_tool(entries: list[Entry]) -> bool:
    return any(block.get(ENDS_TURN) for block in last_reply(entries)[1])


def news(entries: list[Entry]) -> list[Block]:
    """What the model has not answered, other than tool results: above all, mail."""
    return [block for block in last_reply(entries)[1] if block["type"] != "tool_result"]


def wants_answer(entries: list[Entry]) -> bool:
    return bool(news(entries) or (last_reply(entries)[1] and not ended_by_tool(entries)))


def messages(entries: list[Entry]) -> list[Message]:
    """Neighbours with one role become one message, with its tool results first."""
    merged: list[Message] = []
    for entry in entries:
        blocks = [{key: value for key, value in block.items() if key[0] != "_"} for block in entry.content]
        if merged and merged[-1]["role"] == entry.role:
            merged[-1]["content"] += blocks
            merged[-1]["content"].sort(key=lambda block: block["type"] != "tool_result")
        elif blocks:
            merged.append({"role": entry.role, "content": blocks})
    return merged


def request(seat: Seat, model: Model, entries: list[Entry], *, tools: bool = True) -> bytes:
    """The body of a request, but for `max_tokens`, which the budget decides.

    Of the four cache breakpoints, one ends the system part that the team shares and one the whole
    system prompt. The others end this request and the one before, which a long reply would
    otherwise put out of the cache's reach.
    """
    system = [text(part) for part in seat.system if part.strip()]
    conversation = messages(entries)
    ends = [message["content"][-1] for message in conversation if message["role"] == "user"]
    for block in system[:1] + system[-1:] + ends[-2:]:
        block.update(_BREAKPOINT)
    body = {
        "model": model.id,
        "stream": True,
        "thinking": model.thinks and {"type": "adaptive"},
        "tools": tools
        and [
            {"name": t.name, "description": t.description, "input_schema": dict(t.schema)} for t in seat.tools
        ],
        "system": system,
        "messages": conversation,
    }
    given = {key: value for key, value in body.items() if value}
    # A lone surrogate, from a file name or a model, would have every later request refused.
    return json.dumps(given, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def with_max_tokens(body: bytes, max_tokens: int) -> bytes:
    return b'%b,"max_tokens":%d}' % (body[:-1], max_tokens)
