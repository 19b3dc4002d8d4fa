import pytest

from teamtree.engines.api import require_credentials
from teamtree.errors import BadInput


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ANTHROPIC_API_KEY", ""),
        ("ANTHROPIC_API_KEY", "secret\r"),
        ("ANTHROPIC_API_KEY", "“secret”"),
        ("ANTHROPIC_BASE_URL", "127.0.0.1:9"),
    ],
)
def test_unusable_credentials_are_bad_input_that_names_the_variable(monkeypatch, name, value):
    monkeypatch.setenv(name, value)

    with pytest.raises(BadInput, match=name) as raised:
        require_credentials()
    assert "secret" not in str(raised.value)


def test_an_auth_token_is_credentials_too(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "dummy-token")

    assert require_credentials() is None
