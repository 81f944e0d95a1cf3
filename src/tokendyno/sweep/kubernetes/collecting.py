"""Takes what a job's first pod has printed into the job's folder, and into the store."""

import math
import time
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tokendyno.base.masking import Masker
from tokendyno.model.records import Measurement
from tokendyno.store import spool
from tokendyno.sweep.jobs.job import RESERVE, Job, JobFolder
from tokendyno.sweep.kubernetes import MAIN
from tokendyno.sweep.kubernetes.api import Cluster
from tokendyno.sweep.kubernetes.mirror import Piece, Stored, is_data, message_in, put

_MIRRORED = ("events.jsonl", "worker.log", "boot-*/*.log")
_OVERLAP_SECONDS = 3


class Collector:
    def __init__(self, cluster: Cluster, folder: JobFolder, job: Job) -> None:
        self._cluster, self._folder, self._job = cluster, folder, job
        self._read_at: float | None = None
        self._stored: set[str] = set()

    def collect(self, pod: str, *, whole: bool) -> None:
        """Raises ApiError, or OSError if a measurement can't be stored."""
        now, since = time.monotonic(), None if whole else self._read_at
        seconds = None if since is None else math.ceil(now - since) + _OVERLAP_SECONDS
        lines = self._cluster.log(pod, MAIN, seconds).splitlines()
        for message in map(message_in, lines):
            if isinstance(message, Stored):
                self._store(message)
            elif isinstance(message, Piece) and any(
                fnmatchcase(message.path, g) for g in _MIRRORED
            ):
                put(self._folder.path, message)
        self._read_at = now
        if whole and (plain := b"\n".join(line for line in lines if not is_data(line)).strip()):
            with self._folder.log.open("ab") as log:  # Python could not start, or the shell.
                log.write(Masker().log(plain) + b"\n")

    def _store(self, stored: Stored) -> None:
        made = msgspec.json.decode(stored.measurement, type=Measurement)
        tasks = (*self._job.tasks, *self._folder.added_tasks())
        task = next((each for each in tasks if each.fingerprint == made.fingerprint), None)
        if made.id in self._stored or not task or made.run != self._job.run:
            return
        made = replace(made, point=task.point)  # The pod's has the pod's paths.
        places = Path(self._job.root), Path(self._job.results)
        spool.store_or_keep(*places, made, stored.attachments, self._folder.path / RESERVE)
        self._stored.add(made.id)
