"""Stores one try at a point, with where and on what it was made."""

import os
import socket
import time
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tokendyno import __version__
from tokendyno.launch.logs import read_logs
from tokendyno.launch.site import Site
from tokendyno.machine import cores, gpus
from tokendyno.model.metrics import METRICS, THROUGHPUT, interactivity_among
from tokendyno.model.point import cluster_of
from tokendyno.model.records import FORMAT, Measurement, Provenance, Resolved
from tokendyno.model.result import result_of
from tokendyno.store import spool
from tokendyno.store.entries import SERVER_LOG
from tokendyno.sweep.jobs.events import Began, Tried
from tokendyno.sweep.jobs.job import RESERVE, Job, Task
from tokendyno.sweep.worker.attempt import Attempt


class Boot(NamedTuple):
    """One start of a server."""

    id: str
    site: Site
    started: float
    job_began: float  # On the monotonic clock.
    resolved: Resolved
    seconds: float | None = None

    def ready(self, resolved: Resolved) -> "Boot":
        return self._replace(resolved=resolved, seconds=time.time() - self.started)


def record(
    job: Job, task: Task, began: Began, attempt: Attempt, boot: Boot, *, again: bool
) -> Tried:
    report = attempt.report
    measurement = Measurement(
        format=FORMAT,
        id=began.measurement,
        run=job.run,
        config=task.config,
        fingerprint=task.fingerprint,
        point=task.point,
        started=began.at,
        finished=time.time(),
        valid=not report.reasons,
        provenance=_provenance(job, task, boot),
        resolved=replace(boot.resolved, shared=job.shared),
        client=attempt.client,
        reasons=report.reasons,
        warnings=report.warnings,
        boot_seconds=boot.seconds,
        result=attempt.result,
        probes=report.fields,
        sequence=job.sequence + time.monotonic() - boot.job_began,
    )
    attachments = report.attachments | {SERVER_LOG: read_logs(boot.site.folder)}
    reserved = boot.site.folder.with_name(RESERVE)
    spool.store_or_keep(Path(job.root), Path(job.results), measurement, attachments, reserved)
    return Tried(
        fingerprint=task.fingerprint,
        measurement=measurement.id,
        failure=attempt.failure,
        headline=_headline(measurement) if measurement.valid else "",
        warnings=tuple(warning.message for warning in report.warnings if measurement.valid),
        server_lost=attempt.blames_server,
        again=again,
    )


def _headline(measurement: Measurement) -> str:
    figures = result_of(measurement).figures
    if measurement.point.eval:
        return f"scored {figures['score']:.3f}"
    shown = (name for name in (THROUGHPUT, interactivity_among([figures])) if name in figures)
    return ", ".join(f"{figures[name]:,.1f} {METRICS[name].title}" for name in shown) or "done"


def _provenance(job: Job, task: Task, boot: Boot) -> Provenance:
    runner = boot.site.runner
    return Provenance(
        version=__version__,
        host=job.node or socket.gethostname(),
        cpu=cores.cpu_name(),
        cluster=cluster_of(runner)
        if runner
        else job.cluster or os.environ.get("SLURM_CLUSTER_NAME"),
        driver=next((gpu.driver for gpu in gpus.of_kind(task.point.case.hw)), None),
        commit=task.commit,
        boot=boot.id,
    )
