"""Gives a command the flags that a class's fields declare, so that each is declared once."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_args, get_origin

import typer

from tokendyno.base.flags import FlaggedField, flagged_fields

Handler = Callable[..., None]


def with_flags(
    owner: type, parameter: str, heading: str, build: Callable[..., Any]
) -> Callable[[Handler], Handler]:
    """The command's `parameter` gives way to `owner`'s flags, and gets `build(**given)`."""
    fields, declared = flagged_fields(owner), inspect.signature(owner).parameters

    def decorate(command: Handler) -> Handler:
        @functools.wraps(command)
        def call(**arguments: Any) -> None:
            given = {}
            for name in fields:
                if (value := arguments.pop(name)) is not None:
                    given[name] = tuple(value) if isinstance(value, list) else value
            command(**arguments, **{parameter: build(**given)})

        own = inspect.signature(command).parameters.values()
        parameters = [each for each in own if each.name != parameter]
        parameters += [_parameter(declared[name], field, heading) for name, field in fields.items()]
        call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        call.__annotations__ = {each.name: each.annotation for each in parameters}
        return call

    return decorate


def with_filters(command: Handler) -> Handler:
    from tokendyno.catalog.filters import Filters

    return with_flags(Filters, "filters", "Filters", Filters)(command)


def _parameter(declared: inspect.Parameter, field: FlaggedField, heading: str) -> inspect.Parameter:
    kind, default, flag = field.kind, declared.default, field.flag
    if get_origin(kind) is tuple:
        kind, default = list[get_args(kind)[0]] | None, None  # type: ignore[misc]
    elif field.is_mapping:  # The command reads its text.
        kind, default = str | None, None
    option = typer.Option(
        *flag.names, metavar=flag.metavar, help=flag.help, rich_help_panel=heading
    )
    return declared.replace(
        kind=declared.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
    )
