"""A run in brief: the JSON that every command and the dashboard give for one, and its words."""

from collections.abc import Sequence
from dataclasses import dataclass

from tokendyno.base.words import first_line
from tokendyno.model.records import Answer, Run
from tokendyno.model.value import timestamp_of

_STATUSES = ("measured", "reused", "failed", "skipped", "pending")


@dataclass(frozen=True)
class RunSummary:
    """The counts are of points, and `evals` has the same counts for evals."""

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
    evals: dict[str, int]
    commit: str | None
    branch: str | None
    dirty: bool
    pull_request: int | None
    gpu_seconds: dict[str, float]
    first_failure: str | None
    conclusion: str | None
    changes: tuple[str, ...]
    retraction: str | None
    retracted: int  # Its measurements that were withdrawn one by one.


def summary_of(run: Run, retraction: str | None = None, retracted: int = 0) -> RunSummary:
    failed = ((a.config, a.reason) for a in run.points if a.status == "failed" and a.reason)
    return RunSummary(
        run=run.id,
        official=run.official,
        state=run.state,
        started=timestamp_of(run.started),
        finished=timestamp_of(run.finished) if run.finished else None,
        **_counts(_points(run)),
        evals=_counts(_evals(run)),
        commit=run.commit,
        branch=run.branch,
        dirty=run.dirty,
        pull_request=run.pull_request,
        gpu_seconds=run.gpu_seconds,
        first_failure=next((f"{config}: {first_line(why)}" for config, why in failed), None),
        conclusion=run.conclusion,
        changes=run.changes,
        retraction=retraction,
        retracted=retracted,
    )


def counts_text(run: Run) -> str:
    """Such as "3 measured, 1 failed"."""
    return _counts_text(_points(run))


def summary_text(run: Run) -> str:
    lines = [f"Run {run.id} ({run.state}): {counts_text(run) or 'no point is selected'}."]
    if 0 < len(evals := _evals(run)) < len(run.points):
        lines.append(f"Evals: {_counts_text(evals)}.")
    spent = {kind: _duration(seconds) for kind, seconds in run.gpu_seconds.items()}
    if len(spent) > 1:
        lines.append(
            f"GPU time: {spent['booting']} booting, {spent['measuring']} measuring, "
            f"{spent['wasted']} wasted, {spent['saved']} saved by reuse."
        )
    return "\n".join(lines)


def _points(run: Run) -> Sequence[Answer]:
    """Evals count as points only where a run has no others."""
    return [answer for answer in run.points if not answer.eval] or run.points


def _evals(run: Run) -> Sequence[Answer]:
    return [answer for answer in run.points if answer.eval]


def _counts(answers: Sequence[Answer]) -> dict[str, int]:
    statuses = [answer.status for answer in answers]
    return {status: statuses.count(status) for status in _STATUSES}


def _counts_text(answers: Sequence[Answer]) -> str:
    return ", ".join(f"{count} {status}" for status, count in _counts(answers).items() if count)


def _duration(seconds: float) -> str:
    if seconds >= 3600:
        return f"{seconds / 3600:,.1f} h"
    return f"{seconds / 60:.1f} min" if seconds >= 120 else f"{seconds:.1f} s"
