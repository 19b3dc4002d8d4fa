"""Parse arguments without pydantic, which typer imports for any value but a bool. That takes 0.1 s."""

from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption


def _as_bool(help_option: TyperOption | None) -> TyperOption | None:
    if help_option:
        help_option.default = False
    return help_option


class Group(TyperGroup):
    def get_help_option(self, ctx: Any) -> TyperOption | None:
        return _as_bool(super().get_help_option(ctx))


class Command(TyperCommand):
    """Only for a command of flags and optional text with no callbacks, whose values need no converting."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for param in self.params:
            vars(param)["process_value"] = lambda ctx, value: value

    def get_help_option(self, ctx: Any) -> TyperOption | None:
        return _as_bool(super().get_help_option(ctx))
