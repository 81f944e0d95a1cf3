"""Finds the files of a point that are no longer as its fingerprint says.

A sweep takes hours, in which its user may well edit a file or switch branches.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from tokendyno.base.errors import Failure
from tokendyno.base.tree import DiskTree
from tokendyno.catalog.fleet import Fleet
from tokendyno.model.failures import LaunchError
from tokendyno.model.point import Launch, Point
from tokendyno.model.workload import WorkloadSettings
from tokendyno.plan.launch_files import still_holds

if TYPE_CHECKING:
    from tokendyno.plan.inputs import Inputs

_CHANGED = "{} has changed since the run began, so it is no longer this point's. Run again."


def check_data(folder: Path, path: str | None, digest: str | None) -> None:
    """A trace, or an eval's questions."""
    if path and _inputs(folder).digest(path) != digest:
        raise Failure(_CHANGED.format(path))


def check_dataset(file: str | None, workload: WorkloadSettings) -> None:
    from tokendyno.load.datasets import dataset_sha256

    if file and dataset_sha256(file) != workload.dataset_sha256:
        raise Failure(_CHANGED.format(workload.dataset))


def check_script(folder: Path, point: Point, fleet: Fleet) -> None:
    from tokendyno.inferencex.behaviour import Behaviours

    assert point.launch and point.launch.script
    now = Behaviours(DiskTree(folder)).of(point.case, point.launch.script, fleet)
    if now.digest != point.behaviour:
        raise LaunchError(_CHANGED.format("Its script"), "changed")


def check_sources(folder: Path, launch: Launch) -> None:
    """The files that a recipe names. A folder among them is a submodule."""
    tree = DiskTree(folder)
    for path, digest in launch.sources.items():
        if not (still_holds(tree, path, digest) or (folder / path).is_dir()):
            own = "If the server or its set-up writes that file, delete it first."
            raise LaunchError(f"{_CHANGED.format(path)} {own}", "changed")


def _inputs(folder: Path) -> "Inputs":
    from tokendyno.plan.inputs import Inputs  # It is slow to import, and most points need none.

    return Inputs(DiskTree(folder))
