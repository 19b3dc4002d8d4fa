from teamtree.shell.secrets import without_secrets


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
