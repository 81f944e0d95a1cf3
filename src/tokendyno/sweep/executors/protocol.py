"""What starts workers, and knows whether they still run.

Nothing outside an executor's own file asks which one it is: it reads `can`. A new executor is a
file beside this one, a line in `registry.py`, and its name in `catalog.fleet.Fleet`.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple, Protocol

from tokendyno.base.errors import Diagnosis
from tokendyno.catalog.fleet import Fleet
from tokendyno.launch.nodes import Allocation
from tokendyno.model.capabilities import Capabilities
from tokendyno.model.case import Case
from tokendyno.sweep.jobs.job import Job, JobFolder


class State(NamedTuple):
    phase: Literal["queued", "running", "over"]
    detail: str = ""  # Why it waits, or what ended it.
    disturbed: bool = False  # The cluster ended it, which is no fault of its server.


class Executor(Protocol):
    can: ClassVar[Capabilities]

    @staticmethod
    def obstacle(case: Case, fleet: Fleet) -> str | None:
        """Why it surely cannot run a case, which is then skipped."""

    @staticmethod
    def diagnose(fleets: Mapping[str, Fleet]) -> Iterator[Diagnosis]:
        """For `doctor`: whether it would take the jobs of its fleets, given by their labels."""

    @staticmethod
    def allocation() -> Allocation | None:
        """Asked in a worker: the nodes that its roles may spread over."""

    def __init__(self, *, detached: bool = False, same_nodes: bool = False) -> None:
        """`detached` jobs outlive this process. With `same_nodes`, all run where the first did."""

    def start(self, folder: JobFolder, job: Job, fleet: Fleet) -> Job | None:
        """The job as it was placed, or None if it must wait for room. Raises Failure."""

    def states(self, folders: Sequence[JobFolder]) -> list[State]:
        """Cheap enough to be called many times a second."""

    def expect_change(self) -> None:
        """A job is about to end, so the next states should be fresh."""

    def attend(self, folders: Sequence[JobFolder]) -> None:
        """Asked by their controller alone: bring workers what their folders hold for them."""

    def stop(self, folders: Sequence[JobFolder]) -> None:
        """Ask jobs to end now. It does not wait for them."""

    def close(self) -> None:
        """Let go of whatever is kept for starting more jobs."""
