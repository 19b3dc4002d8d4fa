import pytest

from teamtree.github import client
from tests.github_server import GitHub


@pytest.fixture
def github(project, monkeypatch):
    with GitHub(project) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The waits that were asked for. None takes any time."""
    asked = []
    monkeypatch.setattr(client, "pause", asked.append)
    return asked
