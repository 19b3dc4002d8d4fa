"""What a rung is: a way to settle a conflict that git could not. The check chooses among its offers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from teamtree.git.merges import Merged
from teamtree.merge.model import Candidate, Resolution


@dataclass(frozen=True)
class Offer:
    tree: str
    """The whole merge, with no conflict left."""
    resolved: tuple[Resolution, ...]


Rung = Callable[[str, Candidate, Merged], Iterable[Offer]]
"""Given a commit, a candidate, and git's merge of the two, yields a few offers, best first."""
