"""Every test gets an empty HOME, a clean environment and a dummy key."""

import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from tests.repos import Project

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

KEPT = ("PATH", "PYTEST_", "SSL_CERT_", "NODE_EXTRA_CA_CERTS", "RUSTUP_HOME")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if not name.startswith(KEPT):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:9")
    return folder


@pytest.fixture
def project(tmp_path):
    return Project.create(tmp_path / "project")
