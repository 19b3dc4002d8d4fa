"""How typer parses arguments and shows them.

It imports pydantic to convert any value but a bool, which takes 0.1 s. Text needs no converting.
"""

from typing import Any, get_type_hints

from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from teamtree.errors import BadInput

_TEXT = (str, str | None, list[str], list[str] | None)


class Group(TyperGroup):
    def get_help_option(self, ctx: Any) -> TyperOption | None:
        return _as_bool(super().get_help_option(ctx))


class Command(TyperCommand):
    allow_extra_args = True  # So that `invoke` can say what to do about them.

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        types = get_type_hints(self.callback)
        for param in self.params:
            _skip_converting(param, is_text=types[param.name or ""] in _TEXT)
            if isinstance(param, TyperArgument):
                _show_as_named(param)

    def get_help_option(self, ctx: Any) -> TyperOption | None:
        return _as_bool(super().get_help_option(ctx))

    def invoke(self, ctx: Any) -> Any:
        if ctx.args:
            hint = f"Put text of several words in quotes, or see `teamtree {self.name} --help`."
            raise BadInput(f"There are more arguments than {self.name} takes: {' '.join(ctx.args)}", hint)
        return super().invoke(ctx)


def _as_bool(help_option: TyperOption | None) -> TyperOption | None:
    if help_option:
        help_option.default = False
    return help_option


def _skip_converting(param: Any, *, is_text: bool) -> None:
    convert = param.process_value

    def process(ctx: Any, value: Any) -> Any:
        as_it_is = not param.required if param.value_is_missing(value) else is_text
        return value if as_it_is else convert(ctx, value)

    param.process_value = process


def _show_as_named(argument: Any) -> None:
    """typer would add brackets of its own to the metavar, and the Python type."""
    argument.get_usage_pieces = lambda ctx: [argument.metavar]
    argument.get_help_record = lambda ctx: (argument.metavar, argument.help)
