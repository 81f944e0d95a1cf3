"""Runs, and what became of each of their points."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter

from tokendyno.analysis.series import Row, request_rate_of, topology_of, workload_of
from tokendyno.base.groups import grouped
from tokendyno.dashboard.workspace import Workspace
from tokendyno.model.records import Answer
from tokendyno.results.summaries import RunSummary, summary_of
from tokendyno.store.manifests import untried_row

_URGENCY = {"failed": 0, "pending": 1, "measured": 2, "reused": 3}


@dataclass(frozen=True)
class RunPoint:
    """Where its measurements are damaged or lie in another store, only its config is known."""

    config: str
    fingerprint: str
    status: str
    reason: str | None
    workload: str | None
    topology: str | None
    conc: int | None
    request_rate: float | None
    measurements: list[str]


@dataclass(frozen=True)
class RunDetails(RunSummary):
    points: list[RunPoint]


def runs(workspace: Workspace) -> list[RunSummary]:
    """Every run, newest first."""
    return [summary_of(workspace.store, each) for each in workspace.store.runs()]


def run(workspace: Workspace, id: str) -> RunDetails:
    """One run with its points, failures first."""
    found = workspace.store.run(id)
    rows = grouped(workspace.store.rows_of_run(found), itemgetter("fingerprint"))
    answers = sorted(found.points, key=lambda answer: _URGENCY.get(answer.status, len(_URGENCY)))
    points = [_point(answer, rows.get(answer.fingerprint, [])) for answer in answers]
    return RunDetails(**vars(summary_of(workspace.store, found)), points=points)


def _point(answer: Answer, rows: Sequence[Row]) -> RunPoint:
    row = rows[-1] if rows else untried_row(answer) or {}
    stored = {each["id"] for each in rows}
    return RunPoint(
        config=answer.config,
        fingerprint=answer.fingerprint,
        status=answer.status,
        reason=answer.reason,
        workload=(row.get("task") or workload_of(row)) if row else None,
        topology=topology_of(row) or None,
        conc=row.get("conc"),
        request_rate=request_rate_of(row),
        measurements=[id_ for id_ in answer.measurements if id_ in stored],
    )
