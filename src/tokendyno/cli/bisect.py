"""`tokendyno bisect`: the first bad image in an ordered list."""

from pathlib import Path
from typing import Annotated

import typer

from tokendyno.analysis.verdicts import MARGIN
from tokendyno.base.errors import InputError
from tokendyno.cli.common import Json, Key, new_app, resumable
from tokendyno.cli.compare import Margin
from tokendyno.cli.output import note, print_json, warn
from tokendyno.cli.progress import showing_progress
from tokendyno.cli.selection import Arm
from tokendyno.experiments.bisect import Bisector, check_metric
from tokendyno.experiments.choosing import points_by_image, read_images
from tokendyno.experiments.commits import images_of_commits
from tokendyno.model.summary import summary_of
from tokendyno.sweep.control.controller import open_sweep
from tokendyno.sweep.control.options import Options

app = new_app()


@app.command()
def bisect(
    key: Key,
    conc: Annotated[int, typer.Option(min=1, metavar="N", help="The concurrency to measure at.")],
    images: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="An image on each line, oldest and good first."),
    ] = None,
    commits: Annotated[
        str | None, typer.Option(metavar="GOOD..BAD", help="A range of the engine's commits.")
    ] = None,
    image: Annotated[
        str | None,
        typer.Option("--image", metavar="IMAGE", help="The pip: image whose commits those are."),
    ] = None,
    metric: Annotated[str, typer.Option(metavar="NAME", help="What got worse.")] = "tput_per_gpu",
    arm: Arm = None,
    repeats: Annotated[
        int, typer.Option(min=1, metavar="N", help="The fewest measurements of an image.")
    ] = 1,
    margin: Margin = MARGIN,
    as_json: Json = False,
) -> None:
    """Find the first bad image or commit, and print a reproduction for a bug report.

    The exit status is 1 if the list's last image is no worse than its first.
    """
    check_metric(metric)
    if bool(images) == bool(commits):
        raise InputError("Give either --images FILE or --commits GOOD..BAD.")
    named = read_images(images) if images else []
    point_at = points_by_image(Path.cwd(), key, conc, arm, warn)
    if images:
        listed = [point_at(each).point.case.image for each in named]
    else:
        listed = images_of_commits(image or point_at(None).point.case.image, str(commits))
    options = Options(repeats=repeats, evals=False, canary=False)
    with (
        resumable(),
        showing_progress() as reporter,
        open_sweep(Path.cwd(), options, reporter) as opened,
    ):
        found = Bisector(opened, listed, point_at, metric, margin).run()
        opened.conclude(f"Bisection of {metric}. The first bad image: {found.first_bad or 'none'}.")
    for skipped, why in found.skipped_images.items():
        note(f"Skipped {skipped}: {why}")
    if as_json:
        print_json(vars(summary_of(opened.run)) | found._asdict() | {"metric": metric})
    elif found.first_bad:
        print(f"The first bad image is {found.first_bad}\n\n{found.reproduction}")
    else:
        change = f"{found.change.change:+.1%}, {found.change.verdict}"
        print(
            f"No bad image: {metric} at {found.last_good} is no worse than at the start ({change})."
        )
    if not found.first_bad:
        raise typer.Exit(1)
