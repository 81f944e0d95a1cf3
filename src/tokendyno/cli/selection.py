"""The flags that choose points and try changes on them, shared by the commands that plan."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tokendyno.base.errors import InputError
from tokendyno.cli.output import warn

if TYPE_CHECKING:
    from tokendyno.catalog.filters import Filters
    from tokendyno.plan.overrides import Overrides
    from tokendyno.plan.planned import Plan, Planned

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
    keys: Iterable[str] | None = None,
    filters: "Filters | None" = None,
    since: str | None = None,
    image: str | None = None,
    args: Iterable[str] | None = None,
    env: Iterable[str] | None = None,
) -> "tuple[Planned, ...]":
    """The chosen points of this workspace, or an InputError with all of their mistakes."""
    from tokendyno.base.tree import DiskTree
    from tokendyno.plan.resolve import added_since, plan

    tree = DiskTree(Path.cwd())
    points = checked(plan(tree, tuple(keys or ()), filters, overrides_of(image, args, env)))
    return added_since(tree, since, points) if since else points


def checked(plan: "Plan") -> "tuple[Planned, ...]":
    """A plan's points, once its warnings are printed."""
    points = plan.checked()
    warn(plan.all_warnings)
    return points


def overrides_of(
    image: str | None, args: Iterable[str] | None, env: Iterable[str] | None
) -> "Overrides":
    from tokendyno.plan.overrides import Overrides

    if image is not None and not image.strip():
        raise InputError("--image is empty. Name an image, or leave the flag out.")
    return Overrides(image, dict(map(_option, args or ())), dict(map(_variable, env or ())))


def _option(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if len(value) > 1 and value[0] == value[-1] == '"':
        return name, value[1:-1]
    return name, _WORDS.get(value.lower(), value) if equals else True


def _variable(text: str) -> tuple[str, str]:
    from tokendyno.plan.server import variable_mistake

    name, equals, value = text.partition("=")
    if mistake := variable_mistake(name, value) if equals else "it has no value. Write NAME=VALUE.":
        raise InputError(f"--env {name}: {mistake}")
    return name, value


def one_arm(points: "Iterable[Planned]", number: int | None) -> int:
    """The place of the chosen arm among a config's arms, which `Overrides.conc` keeps in order."""
    arms = [f"{p.config}  {arm_label(p)}  {p.file}:{p.line}" for p in points]
    if not arms:
        raise InputError("That config has no points. Give it a search-space.")
    if number is None and len(arms) == 1:
        return 0
    if number is not None and number <= len(arms):
        return number - 1
    listed = (f"  --arm {n}  {arm}" for n, arm in enumerate(arms, 1))
    raise InputError("\n".join(("This takes one arm of the config. Choose it:", *listed)))


def arm_label(planned: "Planned") -> str:
    from tokendyno.analysis.series import topology_of, workload_of
    from tokendyno.inferencex.rows import case_fields

    row = case_fields(planned.point.case)
    return f"{workload_of(row)}  {topology_of(row)}"
