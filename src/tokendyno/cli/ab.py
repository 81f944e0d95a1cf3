"""`tokendyno ab`: two configs or two revisions, measured in turns and compared."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tokendyno.analysis.verdicts import MARGIN
from tokendyno.base.errors import InputError, did_you_mean
from tokendyno.catalog.filters import Filters
from tokendyno.cli.common import Json, Keys, new_app
from tokendyno.cli.compare import FailOnRegression, Margin, print_comparison, require_no_regression
from tokendyno.cli.filters import with_filters
from tokendyno.cli.output import note, print_json
from tokendyno.cli.selection import Arg, Env, Image, checked, overrides_of

if TYPE_CHECKING:
    from tokendyno.experiments.matching import Side
    from tokendyno.plan.overrides import Overrides

app = new_app()

_WORKING_TREE = "."


@app.command()
@with_filters
def ab(
    filters: Filters,
    base: Annotated[
        str, typer.Argument(metavar="BASE", help='A config, a revision, or "." for the files here.')
    ],
    new: Annotated[
        str | None,
        typer.Argument(metavar="[NEW]", help="The same. By default, BASE as it is here."),
    ] = None,
    keys: Keys = None,
    image: Image = None,
    arg: Arg = None,
    env: Env = None,
    repeats: Annotated[
        int, typer.Option("--repeats", "--rounds", min=1, metavar="N", help="Turns for each side.")
    ] = 3,
    margin: Margin = MARGIN,
    fail_on_regression: FailOnRegression = False,
    as_json: Json = False,
) -> None:
    """Measure two configs or two git revisions in turns on one machine, and compare them.

    Points that both have are left out. KEY narrows revisions. --image, --arg and --env change NEW.
    """
    import msgspec

    from tokendyno.base.tree import DiskTree
    from tokendyno.catalog.load import survey_catalog
    from tokendyno.cli.progress import showing_progress
    from tokendyno.experiments.ab import ab as measure
    from tokendyno.experiments.matching import matched
    from tokendyno.sweep.control.options import Options
    from tokendyno.sweep.summary import summary_of

    configs = list(survey_catalog(DiskTree(Path.cwd())).documents)
    new = new or (base if base in configs else _WORKING_TREE)
    before = _side(base, configs, keys or [], filters, None)
    after = _side(new, configs, keys or [], filters, overrides_of(image, arg, env))
    options = Options(repeats=repeats).choosing(filters)
    before, after = matched(Path.cwd(), before, after, options, note, need_pairs=fail_on_regression)
    with showing_progress() as reporter:
        run, comparison = measure(Path.cwd(), before, after, options, margin, reporter)
    if as_json:
        print_json(summary_of(run) | msgspec.to_builtins(comparison))
    else:
        print_comparison(comparison)
        again = f"tokendyno compare {run.id}" + (
            f" --margin {margin:g}" if margin != MARGIN else ""
        )
        note(f'"{again}" says this again, and "tokendyno show {run.id}" has the measurements.')
    if fail_on_regression:
        require_no_regression(comparison)
    if run.state != "finished":
        raise typer.Exit(1)


def _side(
    name: str, configs: list[str], keys: list[str], filters: Filters, overrides: "Overrides | None"
) -> "Side":
    from tokendyno.base.gittree import GitTree
    from tokendyno.base.tree import DiskTree, Tree
    from tokendyno.experiments.matching import Side
    from tokendyno.plan.resolve import plan

    tree: Tree = DiskTree(Path.cwd())
    if name in configs:
        keys = [name]
    elif name != _WORKING_TREE:
        try:
            tree = GitTree(Path.cwd(), name)
        except InputError:
            fix = did_you_mean(name, configs) or ' "tokendyno plan" lists the configs.'
            raise InputError(f'"{name}" is neither a config nor a git revision.{fix}') from None
    label = "the working tree" if name == _WORKING_TREE else name
    changed = overrides and (overrides.image or overrides.args or overrides.env)
    return Side(
        f"{label} with changes" if changed else label,
        tree,
        checked(plan(tree, keys, filters, overrides)),
    )
