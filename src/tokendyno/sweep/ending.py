"""Ends a run from its files alone, so that any process can do it for a controller that died."""

import time
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from tokendyno.errors import Failure
from tokendyno.store.folders import write_run_end, write_run_start
from tokendyno.store.manifests import with_outcomes
from tokendyno.store.records import Run
from tokendyno.store.rows import EVAL, LOAD
from tokendyno.sweep import following, gputime
from tokendyno.sweep.events import Tried
from tokendyno.sweep.following import Executors, Followed
from tokendyno.sweep.totals import totals
from tokendyno.sweep.watcher import log_line
from tokendyno.sweep.work import RunFolder, Work

_PATIENCE_S = 120  # Slurm gives a job 30 s between its two signals, and epilogues can be slow.


def stop_and_wait(executors: Executors, jobs: Iterable[Followed]) -> None:
    going = list(jobs)
    following.stop(executors, going)
    deadline = time.monotonic() + _PATIENCE_S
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
    for job in map(Followed, folder.jobs()):
        job.read()
        spent.append(gputime.gpu_seconds(job.told, job.job.held_gpus))
        for event in job.told:
            if isinstance(event, Tried) and not event.again:
                task = job.tasks[event.fingerprint]
                about = task.config, EVAL if task.point.eval else LOAD
                made.append((event.fingerprint, event.measurement, not event.failure, *about))
    return replace(with_outcomes(run, made), gpu_seconds=gputime.total(spent))


def end_run(work: Work, folder: RunFolder, run: Run, results: Path) -> Run:
    """Store the last manifest of a run whose jobs are all closed. The caller controls it."""
    write_run_start(results, replace(run, state="running"))  # If it never got so far.
    run = replace(with_journals(run, folder), finished=time.time())
    write_run_end(results, run)
    log_line(folder.log, totals(run))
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
