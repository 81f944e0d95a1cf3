"""Lists, cancels and ends runs from their files alone, so that it needs no live controller."""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tokendyno.base.errors import Failure, InputError
from tokendyno.model.manifests import with_outcomes
from tokendyno.model.records import Run
from tokendyno.model.result import EVAL, LOAD
from tokendyno.model.summary import summary_text
from tokendyno.store.entries import write_run_end, write_run_start
from tokendyno.store.store import Store, open_store
from tokendyno.sweep.control import following, gpu_time
from tokendyno.sweep.control.following import FollowedJob
from tokendyno.sweep.executors.registry import Executors, executors_for
from tokendyno.sweep.jobs.events import Tried
from tokendyno.sweep.jobs.work import RunFolder, Work

_JOB_END_S = 120  # Slurm gives a job 30 s between its two signals, and epilogues can be slow.
_CONTROLLER_END_S = 60
_RECENT = 5


class RunStatus(NamedTuple):
    run: Run
    jobs: Sequence[FollowedJob] = ()  # Those that are still going.
    controlled: bool = False


def open_runs(work: Work) -> list[RunStatus]:
    """The runs that have not been ended, newest first. One that has died is `interrupted`."""
    saved = {folder: found[0] for folder in work.open_runs() if (found := folder.load())}
    jobs = {folder: list(map(FollowedJob, folder.open_jobs())) for folder in saved}
    following.poll(executors_for(), (job for own in jobs.values() for job in own))
    statuses = []
    for folder, run in saved.items():
        going = [job for job in jobs[folder] if not job.is_over]
        controlled = work.has_controller(folder)
        state = "running" if going or controlled else "interrupted"
        run = replace(with_journals(run, folder), state=state)
        statuses.append(RunStatus(run, going, controlled))
    return sorted(statuses, key=lambda status: -status.run.order)


def recent_runs(root: Path, prefix: str | None) -> tuple[Store, list[RunStatus]]:
    """The open runs and the last few that ended, or just the one that `prefix` names."""
    work = Work(root)
    going = open_runs(work)
    store = open_store(work.root)  # Only now, so that a run that has just ended is in it.
    wanted = None if prefix is None else run_named(work, store, prefix)
    shown = {each.run.id for each in going}
    ended = [RunStatus(run) for run in store.runs(wanted) if run.id not in shown]
    return store, [each for each in going if wanted in (None, each.run.id)] + ended[:_RECENT]


def live_runs(root: Path) -> set[str]:
    """The ids of the runs whose controller, or one of whose jobs, is alive."""
    return {each.run.id for each in open_runs(Work(root)) if each.run.state == "running"}


def run_named(work: Work, store: Store, prefix: str | None) -> str:
    """The id of the run that starts so, or else of the latest. Raises InputError."""
    # A run that is still fetching its image is not in the store yet.
    saved = [found[0] for folder in work.open_runs() if (found := folder.load())]
    if prefix is None:
        if runs := [*saved, *store.runs()]:
            return max(runs, key=lambda run: run.order).id
        raise InputError('There is no run yet. Start one with "tokendyno run".')
    named = [run.id for run in saved if prefix and run.id.startswith(prefix)]
    return named[0] if len(named) == 1 else store.named(prefix, "run").id


def cancel(work: Work, runs: Sequence[RunFolder]) -> None:
    """Stop runs with all their jobs, and return when nothing of them is left."""
    for run in runs:
        run.cancel()
    executors = executors_for()
    deadline = time.monotonic() + _CONTROLLER_END_S
    while runs := [run for run in runs if work.is_open(run) or work.has_controller(run)]:
        # A controller that is alive ends its run itself, once it sees the mark.
        orphans = [run for run in runs if work.take_over(run)]
        stop_and_wait(executors, (FollowedJob(job) for run in runs for job in run.open_jobs()))
        for run in orphans:
            end_orphan(work, run)
        if time.monotonic() > deadline and len(orphans) < len(runs):
            raise Failure(
                "The jobs are stopped, but a controller is busy, perhaps with a download. "
                "It will end before it starts anything."
            )
        time.sleep(0.05)


def stop_and_wait(executors: Executors, jobs: Iterable[FollowedJob]) -> None:
    going = list(jobs)
    following.stop(executors, going)
    deadline = time.monotonic() + _JOB_END_S
    while True:
        for job, _ in following.poll(executors, going):
            if job.is_over:
                job.close()
                going.remove(job)
        if not going:
            return
        if time.monotonic() > deadline:
            names = ", ".join(job.folder.name for job in going)
            raise Failure(f'These jobs have not ended yet: {names}. See "tokendyno status".')
        time.sleep(0.05)


def with_journals(run: Run, folder: RunFolder) -> Run:
    """A manifest, with all that its workers have told since it was saved."""
    made, spent = [], [{"saved": run.gpu_seconds.get("saved", 0.0)}]
    for job in map(FollowedJob, folder.jobs()):
        job.read()
        spent.append(gpu_time.gpu_seconds(job.told, job.job.held_gpus))
        for event in job.told:
            if isinstance(event, Tried) and not event.again:
                task = job.tasks[event.fingerprint]
                about = task.config, EVAL if task.point.eval else LOAD
                made.append((event.fingerprint, event.measurement, not event.failure, *about))
    return replace(with_outcomes(run, made), gpu_seconds=gpu_time.total(spent))


def end_run(work: Work, folder: RunFolder, run: Run, results: Path) -> Run:
    """Store the last manifest of a run whose jobs are all closed. The caller controls it."""
    begun, run = run, replace(with_journals(run, folder), finished=time.time())
    if run.is_part:
        folder.save(run, results)
    else:
        write_run_start(results, replace(begun, state="running"))  # If it never got so far.
        write_run_end(results, run)
    folder.note(summary_text(run))
    work.end(folder)
    return run


def end_orphan(work: Work, folder: RunFolder) -> None:
    if saved := folder.load():
        run, results = saved
        state = "cancelled" if folder.is_cancelled() else "interrupted"
        end_run(work, folder, replace(run, state=state), results)
    else:
        work.end(folder)
    work.locks.release(folder.id)


def with_live_states(root: Path, runs: Sequence[Run]) -> list[Run]:
    """Stored runs, of which the unfinished ones say whether they are running or interrupted."""
    if all(run.state != "unfinished" for run in runs):
        return list(runs)
    states = {each.run.id: each.run.state for each in open_runs(Work(root))}
    return [
        replace(run, state=states.get(run.id, run.state)) if run.state == "unfinished" else run
        for run in runs
    ]
