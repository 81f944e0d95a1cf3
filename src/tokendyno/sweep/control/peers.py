"""Keeps a run from measuring what another one is measuring, and adopts the jobs of dead runs.

Runs of one workspace share only its work folder. Two rules keep them from paying for a point twice:

1. A controller starts a point only while it holds the point's claim. A claim is a lock, so the
   kernel frees it when the controller dies, and none is ever left to expire.
2. It also leaves alone a point that another run's open job lists. A Slurm job outlives its
   controller, so a free claim does not show that nobody is measuring the point.

A point may have been finished just before it was claimed, so the ledger asks the store once more.

A controller also holds a lock on its own run. Whoever can take that lock knows that the controller
is dead, and adopts the run: its jobs are told to expect no more work and are followed to their
end, and then its manifest is closed. Only one controller can hold the lock, so only one adopts.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress

from tokendyno.sweep.control.following import FollowedJob
from tokendyno.sweep.control.runs import end_orphan
from tokendyno.sweep.jobs.work import RunFolder, Work

_CLAIMING = "claiming"


class Peers:
    def __init__(self, work: Work, own: RunFolder) -> None:
        self._work = work
        self._own = own
        self._adopted: dict[str, tuple[RunFolder, list[FollowedJob]]] = {}

    def adopt(self) -> list[FollowedJob]:
        """Take over the runs that have lost their controller, and give their open jobs."""
        found = []
        for run in self._others():
            if run.id not in self._adopted and self._work.take_over(run):
                jobs = list(map(FollowedJob, run.open_jobs()))
                for job in jobs:
                    job.folder.mark("no-more")
                    job.read()  # What it did before now is no news.
                self._adopted[run.id] = run, jobs
                found += jobs
        return found

    def end_adopted(self) -> None:
        """End the adopted runs whose jobs are all over."""
        for run, jobs in list(self._adopted.values()):
            if all(job.is_over for job in jobs):
                del self._adopted[run.id]
                with suppress(OSError):  # Its store may be another, and out of reach.
                    end_orphan(self._work, run)

    def claim(self, fingerprints: Iterable[str]) -> list[str]:
        """Those of the points that this run may now measure."""
        locks = self._work.locks
        # All at once, or two runs that start together would each boot a server for half of them.
        locks.take(_CLAIMING, wait=True)
        try:
            taken = [each for each in fingerprints if locks.take(each)]
        finally:
            locks.release(_CLAIMING)
        listed = self._in_other_jobs() if taken else set()
        self.release(listed.intersection(taken))
        return [each for each in taken if each not in listed]

    def release(self, fingerprints: Collection[str]) -> None:
        for each in fingerprints:
            self._work.locks.release(each)

    def _others(self) -> list[RunFolder]:
        return [run for run in self._work.open_runs() if run.id != self._own.id]

    def _in_other_jobs(self) -> set[str]:
        listed: set[str] = set()
        for run in self._others():
            if run.id in self._adopted:
                jobs = [job for job in self._adopted[run.id][1] if not job.is_over]
            else:
                jobs = _read_jobs(run)
            listed.update(fingerprint for job in jobs for fingerprint in job.left)
        return listed


def _read_jobs(run: RunFolder) -> list[FollowedJob]:
    jobs = []
    for folder in run.open_jobs():
        with suppress(FileNotFoundError):  # Slurm has just refused it.
            jobs.append(FollowedJob(folder))
            jobs[-1].read()
    return jobs
