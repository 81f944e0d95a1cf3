"""`tokendyno run`: measures the points that have no valid result yet."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from tokendyno.catalog.filters import Filters
from tokendyno.cli.closing import print_closing
from tokendyno.cli.common import Json, Keys, new_app, not_negative, positive, resumable
from tokendyno.cli.flags import with_filters
from tokendyno.cli.output import print_json
from tokendyno.cli.progress import showing_progress
from tokendyno.cli.selection import Arg, Env, Image, Since, overrides_of, select
from tokendyno.experiments.profiles import profile_points
from tokendyno.model.records import Run
from tokendyno.model.summary import summary_of
from tokendyno.plan.planned import Planned
from tokendyno.store.store import open_store
from tokendyno.sweep.control import order
from tokendyno.sweep.control.controller import open_sweep
from tokendyno.sweep.control.detached import detach
from tokendyno.sweep.control.options import RETRIES, Options

app = new_app()


@app.command()
@with_filters
def run(
    filters: Filters,
    keys: Keys = None,
    since: Since = None,
    image: Image = None,
    arg: Arg = None,
    env: Env = None,
    force: Annotated[bool, typer.Option("--force", help="Measure again, reusing nothing.")] = False,
    repeats: Annotated[
        int, typer.Option(min=1, metavar="N", help="Top each point up to N valid measurements.")
    ] = 1,
    max_age: Annotated[
        float | None,
        typer.Option(metavar="DAYS", callback=not_negative, help="Reuse nothing older than this."),
    ] = None,
    official: Annotated[
        bool, typer.Option("--official", help="Make official results, and reuse only those.")
    ] = False,
    pr: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Record the run's pull request.")
    ] = None,
    smoke: Annotated[
        bool, typer.Option("--smoke", help="Keep only the lowest concurrency of each arm.")
    ] = False,
    budget: Annotated[
        float | None,
        typer.Option(
            metavar="GPU-HOURS", callback=not_negative, help="Start no point past this cost."
        ),
    ] = None,
    retries: Annotated[
        int, typer.Option(min=0, metavar="N", help="Further tries after a fault that may pass.")
    ] = RETRIES,
    no_canary: Annotated[
        bool, typer.Option("--no-canary", help="Start every launch, whatever the first one does.")
    ] = False,
    stall_timeout: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", callback=positive, help="The longest wait for a token."),
    ] = None,
    detach: Annotated[
        bool, typer.Option("--detach", help="Return at once, and go on in the background.")
    ] = False,
    profile: Annotated[
        bool, typer.Option("--profile", help="Also store the engine's trace of a short load.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Measure the points that have no valid result yet."""
    overrides = overrides_of(image, arg, env)
    points: Sequence[Planned] = select(keys, filters, since, overrides)
    options = Options(
        repeats=repeats,
        force=force,
        max_age_days=max_age,
        official=official,
        pull_request=pr,
        canary=not no_canary,
        retries=retries,
        budget_gpu_hours=budget,
        stall_timeout=stall_timeout,
    ).choosing(filters)
    points = order.smoke(points) if smoke else points
    if profile:
        points = [*points, *profile_points(Path.cwd(), points, filters, overrides)]
    done = (_detach if detach else run_points)(points, options, as_json=as_json)
    if done.state not in ("finished", "running"):
        raise typer.Exit(1)


def run_points(
    points: Sequence[Planned], options: Options, *, as_json: bool = False, run_id: str | None = None
) -> Run:
    """Sweep points with progress, and print how it went, also when it is cut short."""
    opened = None
    try:
        with (
            resumable(forced=options.force),
            showing_progress() as reporter,
            open_sweep(Path.cwd(), options, reporter, run_id=run_id) as opened,
        ):
            opened.measure(points)
    finally:
        if opened and opened.has_begun:
            print_closing(opened.run, opened.store, as_json=as_json)
    return opened.run


def _detach(points: Sequence[Planned], options: Options, *, as_json: bool) -> Run:
    begun = detach(Path.cwd(), points, options)
    if begun.state != "running":
        print_closing(begun, open_store(Path.cwd()), as_json=as_json)
    elif as_json:
        print_json(summary_of(begun))
    else:
        print(f"Run {begun.id} goes on in the background.")
        print('See "tokendyno status" and "tokendyno logs -f". "tokendyno cancel" stops it.')
    return begun
