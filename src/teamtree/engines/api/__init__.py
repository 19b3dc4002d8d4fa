"""The engine on the Anthropic Messages API. Importing it imports the SDK, which is slow."""

from teamtree.engines.api.client import require_credentials
from teamtree.engines.api.engine import ApiEngine

__all__ = ["ApiEngine", "require_credentials"]
