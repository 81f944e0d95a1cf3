"""What a run owes each point: how many measurements it wants, and which it has."""

from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from tokendyno.artifacts.prepared import Prepared
from tokendyno.catalog.fleet import Fleet
from tokendyno.model.manifests import unanswered, with_measurements
from tokendyno.model.point import Launch, Point
from tokendyno.model.records import Answer
from tokendyno.sweep.jobs.job import Task


@dataclass(eq=False, slots=True)
class Goal:
    """One fingerprint, however many configs share it."""

    task: Task
    fleet: Fleet
    wanted: int
    prepared: Prepared | None = None
    valid: list[str] = field(default_factory=list)
    invalid: list[str] = field(default_factory=list)
    status: str = "pending"
    reason: str | None = None

    @property
    def launch(self) -> Launch:
        assert self.task.point.launch
        return self.task.point.launch

    @property
    def missing(self) -> int:
        return self.wanted - len(self.valid)

    @property
    def is_open(self) -> bool:
        return self.status == "pending"


@dataclass
class Selected:
    """A point as it was asked for."""

    config: str
    point: Point
    goal: Goal
    first: bool  # A later one with the same fingerprint only reuses the first one's measurements.
    shortfall: str | None = None  # An eval's score is under this config's pass mark.

    def answer(self) -> Answer:
        goal = self.goal
        status = "reused" if goal.status == "measured" and not self.first else goal.status
        answer = with_measurements(self._unanswered, [*goal.valid, *goal.invalid])
        status = "failed" if self.shortfall else status
        return replace(answer, status=status, reason=self.shortfall or goal.reason)

    @cached_property
    def _unanswered(self) -> Answer:
        return unanswered(self.config, self.point, self.goal.task.fingerprint)
