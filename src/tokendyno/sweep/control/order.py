"""Decides which points share a server, and in which order launches go. Pure."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from msgspec import json

from tokendyno.base.data import grouped
from tokendyno.model.failures import LaunchError, would_fail_alike
from tokendyno.model.point import Launch
from tokendyno.model.workload import DATASET
from tokendyno.plan.planned import Planned
from tokendyno.sweep.control.goals import Goal

Family = tuple[str, str, str]  # Launches with the same runner, image and model share a canary.


@dataclass(eq=False, slots=True)
class Batch:
    """The points that one start of a server measures."""

    launch: Launch
    goals: list[Goal]
    tries: int = 0  # Of jobs that were ended from outside before they had measured anything.

    @property
    def family(self) -> Family:
        return self.launch.runner, self.launch.image, self.launch.model


def arm_of(planned: Planned) -> tuple[str, bytes]:
    case, workload = planned.point.case, planned.point.workload
    named = workload.dataset if workload and case.scenario == DATASET else None
    return planned.config, case.arm + (named or "").encode()


def smoke(points: Sequence[Planned]) -> list[Planned]:
    """The lowest concurrency of each arm."""
    return [min(arm, key=lambda p: p.point.case.conc) for arm in grouped(points, arm_of).values()]


def batches(goals: Iterable[Goal]) -> Iterator[Batch]:
    """A round for each repeat that is missing, and in each round the cheapest launches first.

    So two sides of a comparison take turns, and each repeat gets a freshly started server.
    """
    goals = sorted(goals, key=_cost)
    by_launch = grouped(goals, lambda goal: goal.task.server)
    for round_ in range(max((goal.missing for goal in goals), default=0)):
        for sharing in by_launch.values():
            if due := [goal for goal in sharing if goal.missing > round_]:
                # Evals go last, since their prompts would warm the server's cache.
                due.sort(key=lambda goal: goal.task.point.eval is not None)
                yield Batch(_launch(due[0]), due)


def _launch(goal: Goal) -> Launch:
    assert goal.task.point.launch
    return goal.task.point.launch


def _cost(goal: Goal) -> tuple[bool, int, int, int]:
    point = goal.task.point
    tokens = (point.case.isl or 0) + (point.case.osl or 0) or point.case.duration or 0
    return point.eval is not None, point.case.gpus, point.case.conc, tokens


class Canaries:
    """Holds back a family's launches until the server of one has given a reply."""

    def __init__(self) -> None:
        self._proven: set[Family] = set()
        self._trying: dict[Family, Batch] = {}

    def holds_back(self, batch: Batch) -> bool:
        return batch.family in self._trying

    def sent(self, batch: Batch) -> None:
        if batch.family not in self._proven:
            self._trying[batch.family] = batch

    def prove(self, batch: Batch) -> None:
        self._proven.add(batch.family)
        self._trying.pop(batch.family, None)

    def ended(self, batch: Batch) -> None:
        if self._trying.get(batch.family) is batch:
            del self._trying[batch.family]

    def doomed(self, error: LaunchError, failed: Batch, queue: Iterable[Batch]) -> list[Batch]:
        """The waiting launches that would fail as one has."""
        shape = None if failed.family in self._proven else _shape(failed)
        return [
            other
            for other in queue
            if other.goals[0].task.cwd == failed.goals[0].task.cwd  # Else its programs may differ.
            if would_fail_alike(error, failed.launch, other.launch)
            or (shape and _shape(other) == shape)
        ]


def _shape(batch: Batch) -> object:
    """What is left of a launch without its numbers, which grow with concurrency and lengths."""
    task, launch = batch.goals[0].task, batch.launch
    text = re.sub(rb"\d+", b"", json.encode((launch.servers, launch.script)))
    return task.config, task.commit, batch.family, launch.gpus, text
