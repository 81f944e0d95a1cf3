"""Counts what a run did. Pure."""

from collections.abc import Iterable

from tokendyno.store.records import Answer, Run

STATUSES = ("measured", "reused", "failed", "skipped", "pending")


def counts(run: Run) -> dict[str, int]:
    """Of points. In a run of nothing but evals, those are the points."""
    return _counted([answer for answer in run.points if not answer.eval] or run.points)


def eval_counts(run: Run) -> dict[str, int]:
    return _counted(answer for answer in run.points if answer.eval)


def _counted(answers: Iterable[Answer]) -> dict[str, int]:
    statuses = [answer.status for answer in answers]
    return {status: statuses.count(status) for status in STATUSES}
