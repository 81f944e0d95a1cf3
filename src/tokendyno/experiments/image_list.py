"""The images that a bisection walks, and the point that each of them makes."""

from collections.abc import Sequence
from pathlib import Path

from tokendyno.base.errors import InputError, Problem, Warn
from tokendyno.base.files import read_text
from tokendyno.base.tree import DiskTree
from tokendyno.catalog.load import read_catalog
from tokendyno.experiments.arms import one_arm
from tokendyno.plan.overrides import Overrides
from tokendyno.plan.planned import Plan, Planned
from tokendyno.workspace import plan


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
    root: Path, key: str, images: Sequence[str], conc: int, arm: int | None, warn: Warn
) -> dict[str, Planned]:
    tree = DiskTree(root)
    catalog = read_catalog(tree)

    def plan_of(image: str | None) -> Plan:
        return plan(tree, [key], None, Overrides(image, conc=conc), catalog)

    index = one_arm(plan_of(None).checked(warn), arm)
    return {image: plan_of(image).checked()[index] for image in images}
