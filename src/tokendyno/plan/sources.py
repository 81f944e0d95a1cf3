"""The seam between the catalog and whatever says how to serve its cases.

Recipes are one source of a launch, and InferenceX's scripts another. A further one implements
`LaunchSource`, and takes its place in the list in `tokendyno.workspace`.
"""

from typing import Any, Protocol

from tokendyno.model.case import Case, Declared
from tokendyno.model.point import METHOD, Launch, Point
from tokendyno.plan.overrides import Overrides
from tokendyno.plan.planned import Planned


class LaunchSource(Protocol):
    def planned(
        self, declared: Declared, overrides: Overrides, gpus_per_node: int | None
    ) -> Planned | None:
        """A case's point, or None to leave the case to the next source. Raises InputError."""


def launch_for(case: Case, **fields: Any) -> Launch:
    return Launch(image=case.image, model=case.model, runner=case.runner, gpus=case.gpus, **fields)


def point_for(case: Case, **fields: Any) -> Point:
    return Point(case=case, method=METHOD, **fields)


def planned_for(declared: Declared, point: Point, **fields: Any) -> Planned:
    place = declared.config, declared.file, declared.line
    return Planned(*place, point, point.fingerprint, marked=declared.run_eval, **fields)
