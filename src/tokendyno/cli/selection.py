"""The flags that choose points and try changes on them, shared by the commands that plan."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from tokendyno import workspace
from tokendyno.base.errors import InputError
from tokendyno.catalog.filters import Filters
from tokendyno.cli.output import warn
from tokendyno.plan.overrides import Overrides
from tokendyno.plan.planned import Planned
from tokendyno.plan.server import variable_mistake

Since = Annotated[
    str | None,
    typer.Option(metavar="REF", help="Keep the points that are new since the merge base with REF."),
]
Image = Annotated[str | None, typer.Option("--image", metavar="IMAGE", help="Try another image.")]
Arg = Annotated[
    list[str] | None,
    typer.Option("--arg", metavar="NAME[=VALUE]", help="Try a server option, as a recipe sets it."),
]
Env = Annotated[
    list[str] | None, typer.Option("--env", metavar="NAME=VALUE", help="Try a server variable.")
]
Arm = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Which arm, if the config has several.")
]

_WORDS = {"true": True, "false": False, "null": None}


def select(
    keys: Sequence[str] | None = None,
    filters: Filters | None = None,
    since: str | None = None,
    overrides: Overrides | None = None,
) -> Sequence[Planned]:
    return workspace.select(Path.cwd(), keys or (), filters, since, overrides or Overrides(), warn)


def overrides_of(
    image: str | None, args: Iterable[str] | None, env: Iterable[str] | None
) -> Overrides:
    if image is not None and not image.strip():
        raise InputError("--image is empty. Name an image, or leave the flag out.")
    options, variables = map(option_in, args or ()), map(_variable, env or ())
    return Overrides(image, _once_each("--arg", options), _once_each("--env", variables))


def _once_each(flag: str, pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if found.setdefault(name, value) != value:
            raise InputError(
                f"{flag} {name} is given twice, which could mean the last value, both, or a run "
                "for each. Give it once; a recipe can hold a list."
            )
    return found


def option_in(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if len(value) > 1 and value[0] == value[-1] == '"':
        return name, value[1:-1]
    return name, _WORDS.get(value.lower(), value) if equals else True


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if mistake := variable_mistake(name, value) if equals else "it has no value. Write NAME=VALUE.":
        raise InputError(f"--env {name}: {mistake}")
    return name, value
