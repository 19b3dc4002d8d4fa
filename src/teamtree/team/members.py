"""Who is on the team, and what each member is doing."""

from enum import StrEnum


class State(StrEnum):
    IDLE = "idle"
    WORKING = "working"
    WAITING = "waiting"  # For the queue, an answer, another task, or room in the budget.
    BACKOFF = "backoff"
    HELD = "held"
    FAILED = "failed"
    STOPPED = "stopped"
