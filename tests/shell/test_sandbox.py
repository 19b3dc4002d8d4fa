import pytest

from teamtree.config.settings import SandboxSettings
from teamtree.errors import BadInput
from teamtree.shell.sandbox import Sandbox
from teamtree.shell.secrets import without_secrets


@pytest.fixture
def broken_bubblewrap(tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no user namespaces' >&2\nexit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")


def test_nono_takes_over_where_bubblewrap_is_installed_but_fails(broken_bubblewrap):
    assert Sandbox.choose(SandboxSettings()).name == "nono"


def test_with_no_working_sandbox_the_error_gives_the_cause_and_the_way_on(broken_bubblewrap, monkeypatch):
    monkeypatch.setenv("TEAMTREE_SANDBOX", "bubblewrap")

    with pytest.raises(BadInput, match=r"no user namespaces.*--no-sandbox"):
        Sandbox.choose(SandboxSettings())
    assert Sandbox.choose(SandboxSettings(), enabled=False).name == "none"


def test_the_variable_cannot_turn_the_sandbox_off(monkeypatch):
    monkeypatch.setenv("TEAMTREE_SANDBOX", "none")

    with pytest.raises(BadInput, match="--no-sandbox"):
        Sandbox.choose(SandboxSettings())


def test_keys_and_tokens_are_dropped_and_toolchain_settings_kept():
    names = "ANTHROPIC_API_KEY ANTHROPIC_BASE_URL GH_TOKEN AWS_SECRET_ACCESS_KEY PGPASSWORD SSH_AUTH_SOCK"
    secret = dict.fromkeys(names.split(), "x")
    secret |= {"DATABASE_URL": "postgres://app:dummy@localhost/app", "MINE": "ghp_" + "x" * 36}
    plain = dict.fromkeys(
        ["PWD", "AWS_CA_BUNDLE", "GOPRIVATE", "TOKENIZERS_PARALLELISM", "GIT_AUTHOR_NAME"], "x"
    )
    plain |= {"PATH": "/opt/sk-learn-experiments-old/bin", "https_proxy": "http://me:dummy@localhost:3128"}

    assert without_secrets(secret | plain, ()) == plain
    assert without_secrets(secret, ["GH_TOKEN"]) == {"GH_TOKEN": "x"}
