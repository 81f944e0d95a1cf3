"""`tokendyno ab`: two configs or two revisions, measured in turns and compared."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from tokendyno.analysis.verdicts import MARGIN
from tokendyno.catalog.filters import Filters
from tokendyno.cli.common import Json, Keys, new_app
from tokendyno.cli.compare import FailOnRegression, Margin, print_comparison, require_no_regression
from tokendyno.cli.flags import with_filters
from tokendyno.cli.output import note, print_json, warn
from tokendyno.cli.progress import showing_progress
from tokendyno.cli.selection import Arg, Env, Image, overrides_of
from tokendyno.experiments.ab import ab as measure
from tokendyno.experiments.ab import sides_named
from tokendyno.experiments.matching import matched
from tokendyno.model.summary import summary_of
from tokendyno.sweep.control.options import Options

app = new_app()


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
    overrides = overrides_of(image, arg, env)
    before, after = sides_named(Path.cwd(), base, new, keys or [], filters, overrides, warn)
    options = Options(repeats=repeats).choosing(filters)
    before, after = matched(Path.cwd(), before, after, options, note, need_pairs=fail_on_regression)
    with showing_progress() as reporter:
        run, comparison = measure(Path.cwd(), before, after, options, margin, reporter)
    if as_json:
        print_json(vars(summary_of(run)) | msgspec.to_builtins(comparison))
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
