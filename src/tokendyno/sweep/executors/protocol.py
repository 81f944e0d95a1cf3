"""What starts workers, and knows whether they still run."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from tokendyno.catalog.fleet import Fleet
from tokendyno.sweep.jobs.job import Job, JobFolder


class State(NamedTuple):
    phase: Literal["queued", "running", "over"]
    detail: str = ""  # Why it waits, or what ended it.
    disturbed: bool = False  # The cluster ended it, which is no fault of its server.


class Executor(Protocol):
    def start(self, folder: JobFolder, job: Job, fleet: Fleet) -> Job | None:
        """The job as it was placed, or None if it must wait for room. Raises Failure."""

    def states(self, folders: Sequence[JobFolder]) -> list[State]:
        """Cheap enough to be called many times a second."""

    def expect_change(self) -> None:
        """A job is about to end, so the next states should be fresh."""

    def stop(self, folders: Sequence[JobFolder]) -> None:
        """Ask jobs to end now. It does not wait for them."""

    def close(self) -> None:
        """Let go of whatever is kept for starting more jobs."""
