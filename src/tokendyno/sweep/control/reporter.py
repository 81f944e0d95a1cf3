"""What a sweep reports while it goes."""

from collections.abc import Sequence
from typing import NamedTuple


class Activity(NamedTuple):
    """What a job is doing."""

    job: str
    label: str
    doing: str
    done: int = 0
    total: int | None = None


class Reporter:
    """Shows nothing. The command line has one that does."""

    def say(self, text: str) -> None:
        """Something has happened."""

    def fetching(self, what: str, done: int, total: int | None) -> None:
        """An image or a model is on its way. This may come from any thread."""

    def show(self, settled: int, total: int, jobs: Sequence[Activity]) -> None:
        """How things stand, many times a second."""
