"""Finds the files of a point that are no longer as its fingerprint says.

A sweep takes hours, in which its user may well edit a file or switch branches.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from tokendyno.base.errors import Failure
from tokendyno.base.tree import DiskTree
from tokendyno.model.failures import LaunchError
from tokendyno.model.point import Launch, Point

if TYPE_CHECKING:
    from tokendyno.plan.inputs import Inputs

_CHANGED = "{} has changed since the run began, so it is no longer this point's. Run again."


def check_data(folder: Path, path: str | None, digest: str | None) -> None:
    """A trace, or an eval's questions."""
    if path and _inputs(folder).digest(path) != digest:
        raise Failure(_CHANGED.format(path))


def check_script(folder: Path, point: Point) -> None:
    from tokendyno.inferencex.scripts import Scripts

    now = Scripts(DiskTree(folder)).of(point.case)
    if not now or now.sources != point.sources:
        raise LaunchError(_CHANGED.format("Its script"), "changed")


def check_sources(folder: Path, launch: Launch) -> None:
    """The settings and code that a recipe names. One that has appeared may be a set-up step's."""
    for server in (server for server in launch.servers if server.sources):
        now = _inputs(folder).sources_of(server)
        if path := next((p for p, was in server.sources.items() if now.get(p) != was), None):
            own = "If the server or its set-up writes that file, move it out of the workspace."
            raise LaunchError(f"{_CHANGED.format(path)} {own}", "changed")


def _inputs(folder: Path) -> "Inputs":
    from tokendyno.plan.inputs import Inputs  # It is slow to import, and most points need none.

    return Inputs(DiskTree(folder))
