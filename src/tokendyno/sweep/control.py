"""Looks at a workspace's runs, and cancels them, from outside their controllers."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tokendyno.errors import Failure, InputError
from tokendyno.store.records import Run
from tokendyno.store.store import Store
from tokendyno.sweep import following
from tokendyno.sweep.ending import end_orphan, stop_and_wait, with_journals
from tokendyno.sweep.following import Followed, executors_for
from tokendyno.sweep.work import RunFolder, Work

_PATIENCE_S = 60


class Standing(NamedTuple):
    run: Run
    jobs: Sequence[Followed] = ()  # Those that are still going.
    controlled: bool = False


def open_runs(work: Work) -> list[Standing]:
    """The runs that have not been ended, newest first. One that has died is `interrupted`."""
    saved = {folder: found[0] for folder in work.open_runs() if (found := folder.load())}
    jobs = {folder: list(map(Followed, folder.open_jobs())) for folder in saved}
    following.poll(executors_for(work.path), (job for own in jobs.values() for job in own))
    standings = []
    for folder, run in saved.items():
        going = [job for job in jobs[folder] if not job.is_over]
        controlled = work.has_controller(folder)
        state = "running" if going or controlled else "interrupted"
        run = replace(with_journals(run, folder), state=state)
        standings.append(Standing(run, going, controlled))
    return sorted(standings, key=lambda standing: -standing.run.started)


def live_runs(root: Path) -> set[str]:
    """The ids of the runs whose controller, or one of whose jobs, is alive."""
    return {each.run.id for each in open_runs(Work(root)) if each.run.state == "running"}


def run_named(work: Work, store: Store, prefix: str | None) -> str:
    """The id of the run that starts so, or else of the latest. Raises InputError."""
    # A run that is still fetching its image is not in the store yet.
    saved = [found[0] for folder in work.open_runs() if (found := folder.load())]
    if prefix is None:
        if runs := [*saved, *store.runs()]:
            return max(runs, key=lambda run: run.started).id
        raise InputError('There is no run yet. Start one with "tokendyno run".')
    named = [run.id for run in saved if prefix and run.id.startswith(prefix)]
    return named[0] if len(named) == 1 else store.named(prefix, "run").id


def cancel(work: Work, runs: Sequence[RunFolder]) -> None:
    """Stop runs with all their jobs, and return when nothing of them is left."""
    for run in runs:
        run.cancel()
    executors = executors_for(work.path)
    deadline = time.monotonic() + _PATIENCE_S
    while runs := [run for run in runs if work.is_open(run) or work.has_controller(run)]:
        # A controller that is alive ends its run itself, once it sees the mark.
        orphans = [run for run in runs if work.take_over(run)]
        stop_and_wait(executors, (Followed(job) for run in runs for job in run.open_jobs()))
        for run in orphans:
            end_orphan(work, run)
        if time.monotonic() > deadline and len(orphans) < len(runs):
            raise Failure(
                "The jobs are stopped, but a controller is busy, perhaps with a download. "
                "It will end before it starts anything."
            )
        time.sleep(0.05)
