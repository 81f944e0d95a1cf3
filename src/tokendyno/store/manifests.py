"""Reads a run's manifest: what became of each of its points."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from tokendyno.analysis.pairing import LAUNCHED_FOR
from tokendyno.base.groups import grouped
from tokendyno.inferencex.rows import EVAL, LOAD, Row, case_fields
from tokendyno.model.records import Answer, Run


class _Made(NamedTuple):
    fingerprint: str
    id: str
    valid: bool
    config: str
    kind: str


def with_outcomes(run: Run, made: Iterable[tuple[str, str, bool, str, str]]) -> Run:
    """The run, given the fields of `_Made` for each measurement that it made, oldest first.

    A killed run has only the manifest of its start, and Slurm workers go on after a run has
    ended. Each measurement names its run, so nothing is lost.
    """
    by_point = grouped(map(_Made._make, made), lambda each: each.fingerprint)
    selected = {answer.fingerprint for answer in run.points}
    # A search chooses its points as it goes.
    unlisted = [
        Answer(config=first.config, fingerprint=point, status="pending", eval=first.kind == EVAL)
        for point, (first, *_) in by_point.items()
        if point not in selected
    ]
    answers = (_answered(a, by_point.get(a.fingerprint, [])) for a in (*run.points, *unlisted))
    return replace(run, points=tuple(answers))


def _answered(answer: Answer, made: list[_Made]) -> Answer:
    new = [each for each in made if each.id not in answer.measurements]
    if not new:
        return answer
    measurements = (*answer.measurements, *(each.id for each in new))
    answer = replace(answer, measurements=measurements, case=None, request_rate=None, task=None)
    if answer.status == "pending":
        return replace(answer, status="measured" if made[-1].valid else "failed")
    return answer


def untried_row(answer: Answer) -> Row | None:
    """An invalid row that stands for a point with no measurement."""
    if answer.case is None:
        return None
    return case_fields(answer.case, answer.task) | {
        "id": None,
        "kind": EVAL if answer.eval else LOAD,
        "config": answer.config,
        "fingerprint": answer.fingerprint,
        "request_rate": answer.request_rate,
        "valid": False,
        "reasons": [first_line(answer.reason or answer.status)],
        LAUNCHED_FOR: (answer.case.isl, answer.case.osl) if answer.eval else None,
    }


def counts_of(run: Run) -> dict[str, int]:
    """How many of a run's points were measured, reused, and so on. Evals count only if alone."""
    points = [answer for answer in run.points if not answer.eval] or run.points
    statuses = [answer.status for answer in points]
    names = ("measured", "reused", "failed", "skipped", "pending")
    return {name: statuses.count(name) for name in names}


def first_line(reason: str) -> str:
    """A reason, without the end of a log that may follow it."""
    return reason.partition("\n")[0].removesuffix(" Its log ends:")
