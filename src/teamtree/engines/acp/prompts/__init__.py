"""What the engine itself says to an agent."""

from importlib.resources import files


def prompt(name: str, **values: str) -> str:
    return (files(__name__) / f"{name}.md").read_text(encoding="utf-8").strip().format(**values)
