from tests.engines.contract.adapter import Adapter


class Engine(Adapter):
    """It has no program of its own, and its tools are teamtree's."""
