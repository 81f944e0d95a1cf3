"""A run in brief, as `runs --json` and the dashboard give it."""

from dataclasses import dataclass

from tokendyno.inferencex.rows import timestamp_of
from tokendyno.model.records import Run
from tokendyno.store.manifests import counts_of, first_line
from tokendyno.store.store import Store


@dataclass(frozen=True)
class RunSummary:
    """The counts are of points."""

    run: str
    official: bool
    state: str
    started: str
    finished: str | None
    measured: int
    reused: int
    failed: int
    skipped: int
    pending: int
    commit: str | None
    branch: str | None
    dirty: bool
    pull_request: int | None
    gpu_seconds: dict[str, float]
    first_failure: str | None
    conclusion: str | None
    retraction: str | None


def summary_of(store: Store, run: Run) -> RunSummary:
    failed = ((a.config, a.reason) for a in run.points if a.status == "failed" and a.reason)
    return RunSummary(
        run=run.id,
        official=run.official,
        state=stored_state(store, run),
        started=timestamp_of(run.started),
        finished=timestamp_of(run.finished) if run.finished else None,
        **counts_of(run),
        commit=run.commit,
        branch=run.branch,
        dirty=run.dirty,
        pull_request=run.pull_request,
        gpu_seconds=run.gpu_seconds,
        first_failure=next((f"{config}: {first_line(why)}" for config, why in failed), None),
        conclusion=run.conclusion,
        retraction=store.retraction(run.id),
    )


def stored_state(store: Store, run: Run) -> str:
    """What the store alone can say. It cannot tell a run that is going from one that was killed."""
    if store.retraction(run.id) is not None:
        return "retracted"
    return "unfinished" if run.state == "running" else run.state
