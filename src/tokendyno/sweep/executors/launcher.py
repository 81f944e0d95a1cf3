"""Runs workers on this machine, each of which hands its launch to a runner's launcher.

A runner is a name, under which a launcher submits its job and then looks it up. So each takes one
job at a time: its worker holds a lock on it, and a name that is in Slurm's queue is left alone.
"""

import os
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import ClassVar

from msgspec.structs import replace

from tokendyno.base.errors import Diagnosis
from tokendyno.base.files import cache_folder
from tokendyno.catalog.fleet import Fleet
from tokendyno.launch.leftovers import QueuedJob, queued_jobs
from tokendyno.model.capabilities import Capabilities
from tokendyno.model.case import Case
from tokendyno.model.point import cluster_of
from tokendyno.sweep.executors.local import Local
from tokendyno.sweep.jobs import locks
from tokendyno.sweep.jobs.job import Job, JobFolder

_QUEUE_AGE_S = 2  # How long one answer of squeue is used.


class Launcher(Local):
    can: ClassVar[Capabilities] = Capabilities(title="Launcher", runtimes=(), poll_seconds=0.1)

    @staticmethod
    def obstacle(case: Case, fleet: Fleet) -> str | None:
        """Only the launcher can see its cluster."""
        return None

    @staticmethod
    def diagnose(fleets: Mapping[str, Fleet]) -> Iterator[Diagnosis]:
        if fleets and not shutil.which("bash"):
            yield Diagnosis("launcher", "error", "Launchers need bash.", "Install it.")
        elif fleets:
            message = "Launchers find their own images, weights and GPUs, so those are not checked."
            yield Diagnosis("launcher", "ok", message)

    def __init__(self, *, detached: bool = False, same_nodes: bool = False) -> None:
        super().__init__(detached=detached)
        self._same_cluster = same_nodes
        self._last: str | None = None
        self._queue: list[QueuedJob] = []
        self._asked = float("-inf")

    def start(self, folder: JobFolder, job: Job, fleet: Fleet) -> Job | None:
        for runner in self._candidates(job.launch.runners):
            with ExitStack() as stack:
                # Not by host, since a cluster's login nodes share their home folders.
                if not (held := locks.hold(cache_folder() / "locks" / "runners" / runner)):
                    continue
                stack.enter_context(held)
                if any(queued.is_named_for(runner) for queued in self._queued()):
                    continue
                held_gpus = job.launch.gpus
                job = replace(job, runner=runner, gpus=(), held_gpus=held_gpus, whole_nodes=False)
                self._spawn(folder, [held, stack.enter_context(folder.create(job))])
                self._last = runner
                return job
        return None

    def _candidates(self, runners: tuple[str, ...]) -> Sequence[str]:
        """On one of GitHub's runners, its name tells which cluster this machine belongs to."""
        for known in (self._last if self._same_cluster else None, os.environ.get("RUNNER_NAME")):
            if own := [name for name in runners if known and cluster_of(name) == cluster_of(known)]:
                return sorted(own, key=lambda name: name != known)
        return runners

    def _queued(self) -> list[QueuedJob]:
        if time.monotonic() > self._asked + _QUEUE_AGE_S:
            self._queue, self._asked = queued_jobs(), time.monotonic()
        return self._queue
