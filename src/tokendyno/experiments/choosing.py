"""Chooses what an experiment measures: one arm of a config, and for a bisection its images."""

from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from tokendyno.base.errors import InputError, Problem, Warn
from tokendyno.base.files import read_text
from tokendyno.base.tree import Snapshot
from tokendyno.catalog.load import read_catalog
from tokendyno.plan.display import arm_label
from tokendyno.plan.overrides import Overrides
from tokendyno.plan.planned import Plan, Planned
from tokendyno.workspace import plan


def one_arm(points: Iterable[Planned], number: int | None) -> int:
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


def read_images(path: Path) -> list[str]:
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


def points_by_image(
    root: Path, key: str, conc: int, arm: int | None, warn: Warn
) -> Callable[[str | None], Planned]:
    """The chosen point at any image. A range may hold thousands, of which few are wanted."""
    tree = Snapshot(root)
    catalog = read_catalog(tree)

    def plan_of(image: str | None) -> Plan:
        return plan(tree, [key], None, Overrides(image, conc=conc), catalog)

    index = one_arm(plan_of(None).checked(warn), arm)
    return cache(lambda image: plan_of(image).checked()[index])
