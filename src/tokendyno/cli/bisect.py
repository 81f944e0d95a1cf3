"""`tokendyno bisect`: the first bad image in an ordered list."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tokendyno.analysis.verdicts import MARGIN
from tokendyno.base.errors import InputError, Problem, did_you_mean
from tokendyno.base.files import read_text
from tokendyno.cli.common import Json, Key, new_app, resumable
from tokendyno.cli.compare import Margin
from tokendyno.cli.output import note, print_json
from tokendyno.cli.selection import Arm, checked, one_arm

if TYPE_CHECKING:
    from tokendyno.plan.planned import Planned

app = new_app()


@app.command()
def bisect(
    key: Key,
    images: Annotated[
        Path, typer.Option(metavar="FILE", help="An image on each line, oldest and good first.")
    ],
    conc: Annotated[int, typer.Option(min=1, metavar="N", help="The concurrency to measure at.")],
    metric: Annotated[str, typer.Option(metavar="NAME", help="What got worse.")] = "tput_per_gpu",
    arm: Arm = None,
    repeats: Annotated[
        int, typer.Option(min=1, metavar="N", help="The fewest measurements of an image.")
    ] = 1,
    margin: Margin = MARGIN,
    as_json: Json = False,
) -> None:
    """Find the first bad image in a list, and print a reproduction for a bug report.

    The exit status is 1 if the list's last image is no worse than its first.
    """
    from tokendyno.cli.progress import showing_progress
    from tokendyno.experiments.bisect import Bisector
    from tokendyno.sweep.control.controller import open_sweep
    from tokendyno.sweep.control.options import Options
    from tokendyno.sweep.summary import summary_of

    _check_metric(metric)
    points = _points(key, _read_images(images), conc, arm)
    options = Options(repeats=repeats, evals=False, canary=False)
    with (
        resumable(),
        showing_progress() as reporter,
        open_sweep(Path.cwd(), options, reporter) as opened,
    ):
        found = Bisector(opened, points, metric, margin).run()
        opened.conclude(f"Bisection of {metric}. The first bad image: {found.first_bad or 'none'}.")
    for image, why in found.skipped_images.items():
        note(f"Skipped {image}: {why}")
    if as_json:
        print_json(summary_of(opened.run) | found._asdict() | {"metric": metric})
    elif found.first_bad:
        print(f"The first bad image is {found.first_bad}\n\n{found.reproduction}")
    else:
        change = f"{found.change.change:+.1%}, {found.change.verdict}"
        print(
            f"No bad image: {metric} at {found.last_good} is no worse than at the start ({change})."
        )
    if not found.first_bad:
        raise typer.Exit(1)


def _check_metric(metric: str) -> None:
    from tokendyno.inferencex.rows import FIGURES

    known = [name for name in FIGURES if not name.startswith("std")]
    if metric not in known:
        fix = did_you_mean(metric, known) or f" Use one of {', '.join(known)}."
        raise InputError(f'--metric: "{metric}" is no metric.{fix}')


def _read_images(path: Path) -> list[str]:
    lines = read_text(path, "Name a file of images.").splitlines()
    images: dict[str, int] = {}
    for number, line in enumerate(lines, 1):
        if (image := line.partition("#")[0].strip()) and images.setdefault(image, number) != number:
            message = f"{image} is also on line {images[image]}. List each image once."
            raise InputError(Problem(message, str(path), number))
    if len(images) < 2:
        raise InputError(
            Problem("it lists fewer than two images. Put one on each line.", str(path))
        )
    return list(images)


def _points(key: str, images: list[str], conc: int, arm: int | None) -> "dict[str, Planned]":
    from tokendyno.base.tree import DiskTree
    from tokendyno.catalog.load import read_catalog
    from tokendyno.plan.overrides import Overrides
    from tokendyno.plan.resolve import plan

    tree = DiskTree(Path.cwd())
    catalog = read_catalog(tree)
    index = one_arm(checked(plan(tree, [key], None, Overrides(conc=conc), catalog)), arm)
    plans = {
        image: plan(tree, [key], None, Overrides(image, conc=conc), catalog) for image in images
    }
    return {image: planned.checked()[index] for image, planned in plans.items()}
