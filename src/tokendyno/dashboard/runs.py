"""Runs, and what became of each of their points."""

from dataclasses import dataclass

from tokendyno.analysis.series import Row, topology_of, workload_of
from tokendyno.dashboard.workspace import Workspace
from tokendyno.store.manifests import counts_of
from tokendyno.store.records import Answer, Run
from tokendyno.store.rows import EVAL, case_fields
from tokendyno.store.store import Store

_MOST_URGENT_FIRST = ("failed", "pending", "measured", "reused", "skipped")


@dataclass(frozen=True)
class Summary:
    id: str
    state: str
    official: bool
    started: float
    finished: float | None
    commit: str | None
    dirty: bool
    branch: str | None
    pull_request: int | None
    counts: dict[str, int]
    first_failure: str | None
    conclusion: str | None
    retraction: str | None


@dataclass(frozen=True)
class Outcome:
    """A point that was never tried, and has left the catalog, is known only by its config."""

    config: str
    status: str
    reason: str | None
    workload: str | None
    topology: str | None
    conc: int | None
    measurements: list[str]


@dataclass(frozen=True)
class Account:
    run: Summary
    gpu_seconds: dict[str, float]
    points: list[Outcome]


def runs(workspace: Workspace) -> list[Summary]:
    """Every run, newest first."""
    return [summary(workspace.store, each) for each in workspace.store.runs()]


def run(workspace: Workspace, id: str) -> Account:
    """One run's points, failures first."""
    found = workspace.store.run(id)
    declared = {each.fingerprint: each.point.case for each in workspace.declared.points}
    rows = {row["fingerprint"]: row for row in workspace.store.rows_of_run(found)}
    for answer in found.points:
        if case := declared.get(answer.fingerprint):
            rows.setdefault(answer.fingerprint, case_fields(case))
    answers = sorted(found.points, key=lambda answer: _MOST_URGENT_FIRST.index(answer.status))
    outcomes = [_outcome(answer, rows.get(answer.fingerprint)) for answer in answers]
    return Account(summary(workspace.store, found), found.gpu_seconds, outcomes)


def summary(store: Store, run: Run) -> Summary:
    failures = (f"{a.config}: {a.reason}" for a in run.points if a.status == "failed" and a.reason)
    return Summary(
        id=run.id,
        state=run.state,
        official=run.official,
        started=run.started,
        finished=run.finished,
        commit=run.commit,
        dirty=run.dirty,
        branch=run.branch,
        pull_request=run.pull_request,
        conclusion=run.conclusion,
        counts=counts_of(run),
        first_failure=next(failures, None),
        retraction=store.retraction(run.id),
    )


def _outcome(answer: Answer, row: Row | None) -> Outcome:
    return Outcome(
        config=answer.config,
        status=answer.status,
        reason=answer.reason,
        workload=EVAL if answer.eval else workload_of(row) if row else None,
        topology=topology_of(row) if row else None,
        conc=row["conc"] if row else None,
        measurements=list(answer.measurements),
    )
