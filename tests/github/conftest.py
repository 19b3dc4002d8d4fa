import pytest

from teamtree.github import client


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The waits that were asked for. None takes any time."""
    asked = []
    monkeypatch.setattr(client, "pause", asked.append)
    return asked
