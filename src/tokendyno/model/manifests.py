"""Reads a run's manifest: what became of each of its points."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tokendyno.base.data import grouped
from tokendyno.base.words import first_line
from tokendyno.model.coordinates import LoadLevel
from tokendyno.model.point import Point
from tokendyno.model.records import Answer, Run
from tokendyno.model.result import EVAL, LOAD, Result
from tokendyno.model.workload import Workload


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
    answer = with_measurements(answer, [*answer.measurements, *(each.id for each in new)])
    if answer.status == "pending":
        return replace(answer, status="measured" if made[-1].valid else "failed")
    return answer


def unanswered(config: str, point: Point, fingerprint: str) -> Answer:
    """A pending answer that says which point it is, since no measurement does yet."""
    at = point.coordinates
    return Answer(
        config=config,
        fingerprint=fingerprint,
        status="pending",
        eval=point.eval is not None,
        case=point.case,
        request_rate=at.load.request_rate,
        task=point.eval.task if point.eval else None,
        workload=at.workload.name,
    )


def with_measurements(answer: Answer, ids: Sequence[str]) -> Answer:
    if not ids:
        return answer
    return replace(
        answer, measurements=tuple(ids), case=None, request_rate=None, task=None, workload=None
    )


def unmeasured_result(answer: Answer) -> Result | None:
    """An invalid result that stands for a point with no measurement."""
    if not (case := answer.case):
        return None
    at = case.coordinates
    name = answer.workload or answer.task or at.workload.name
    workload = Workload(name=name) if answer.eval else replace(at.workload, name=name)
    return Result(
        id="",
        at=replace(at, workload=workload, load=LoadLevel(case.conc, answer.request_rate)),
        kind=EVAL if answer.eval else LOAD,
        config=answer.config,
        fingerprint=answer.fingerprint,
        launched_for=(case.isl, case.osl),
        image=case.image,
        valid=False,
        reasons=(first_line(answer.reason or answer.status),),
    )


def configs_by_measurement(run: Run) -> dict[str, str]:
    """A run's measurements in its order, each with the first config that it answers."""
    configs: dict[str, str] = {}
    for answer in run.points:
        for id_ in answer.measurements:
            configs.setdefault(id_, answer.config)
    return configs
