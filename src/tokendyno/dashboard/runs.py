"""Runs, and what became of each of their points."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from tokendyno.base.data import grouped
from tokendyno.dashboard.workspace import Workspace
from tokendyno.model.manifests import unmeasured_result
from tokendyno.model.records import Answer
from tokendyno.model.result import Result
from tokendyno.model.summary import RunSummary

_URGENCY = {"failed": 0, "pending": 1, "measured": 2, "reused": 3}


@dataclass(frozen=True)
class RunPoint:
    """Where its measurements are damaged or lie in another store, only its config is known."""

    config: str
    fingerprint: str
    status: str
    reason: str | None
    model: str | None
    image: str | None
    workload: str | None
    topology: str | None
    conc: int | None
    request_rate: float | None
    measurements: list[str]


@dataclass(frozen=True)
class RunDetails(RunSummary):
    points: list[RunPoint]
    tuning: dict[str, Any] | None


def runs(workspace: Workspace) -> list[RunSummary]:
    """Every run, newest first."""
    return [workspace.store.summary(each) for each in workspace.store.runs()]


def run(workspace: Workspace, id: str) -> RunDetails:
    """One run with its points, failures first."""
    found = workspace.store.run(id)
    results = grouped(workspace.store.results_of_run(found), lambda each: each.fingerprint)
    answers = sorted(found.points, key=lambda answer: _URGENCY.get(answer.status, len(_URGENCY)))
    points = [_point(answer, results.get(answer.fingerprint, [])) for answer in answers]
    return RunDetails(
        **vars(workspace.store.summary(found)),
        points=points,
        tuning=msgspec.to_builtins(found.tuning),
    )


def _point(answer: Answer, results: Sequence[Result]) -> RunPoint:
    result = results[-1] if results else unmeasured_result(answer)
    at, stored = result.at if result else None, {each.id for each in results}
    withdrawn = [each.retraction for each in results if each.retraction is not None]
    is_retracted = bool(withdrawn) and not any(each.valid for each in results)
    return RunPoint(
        config=answer.config,
        fingerprint=answer.fingerprint,
        status="retracted" if is_retracted else answer.status,
        reason=withdrawn[-1] if is_retracted else answer.reason,
        model=at.model if at else None,
        image=result.image if result else None,
        workload=at.workload.name if at else None,
        topology=at.arm if at else None,
        conc=at.load.conc if at else None,
        request_rate=at.load.request_rate if at else None,
        measurements=[id_ for id_ in answer.measurements if id_ in stored],
    )
