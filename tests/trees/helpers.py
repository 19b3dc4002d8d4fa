def sh(tree, command, **options):
    """The output of a command that must succeed."""
    outcome = tree.run(command, timeout=options.pop("timeout", 30), **options)
    assert outcome.ok, outcome.output
    return outcome.output


def fails(tree, command, **options):
    return not tree.run(command, timeout=30, **options).ok
