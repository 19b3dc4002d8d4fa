"""Find an engine by its name. Each is imported only when it is used."""

from teamtree.engines.base import Engine
from teamtree.errors import BadInput
from teamtree.team.budget import Budget
from teamtree.team.store import Store


def require(name: str) -> None:
    """Raise BadInput unless this engine can be used."""
    if name != "api":
        raise BadInput(f"There is no engine named {name}.", "Use api.")
    from teamtree.engines.api import require_credentials

    require_credentials()


def open_engine(store: Store, budget: float) -> Engine:
    from teamtree.engines.api import ApiEngine

    return ApiEngine(store, Budget(store, budget))
