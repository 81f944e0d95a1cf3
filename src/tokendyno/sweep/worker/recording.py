"""Stores one try at a point, with where and on what it was made."""

import os
import platform
import re
import socket
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tokendyno import __version__
from tokendyno.launch.logs import read_logs
from tokendyno.launch.site import Site
from tokendyno.machine import gpus
from tokendyno.model.metrics import INTERACTIVITY, METRICS, THROUGHPUT
from tokendyno.model.records import FORMAT, Measurement, Provenance, Resolved
from tokendyno.model.result import result_of
from tokendyno.store.entries import SERVER_LOG, write_measurement
from tokendyno.sweep.jobs.events import Began, Tried
from tokendyno.sweep.jobs.job import Job, Task
from tokendyno.sweep.worker.attempt import Attempt

_LOG_PART = 2 << 20  # Of a longer log, this much is kept of its start and of its end.


class Boot(NamedTuple):
    """One start of a server."""

    id: str
    site: Site
    started: float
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
        provenance=_provenance(task, boot),
        resolved=replace(boot.resolved, shared=job.shared),
        client=attempt.client,
        reasons=report.reasons,
        warnings=report.warnings,
        boot_seconds=boot.seconds,
        result=attempt.result,
        probes=report.fields,
    )
    attachments = report.attachments | {SERVER_LOG: _shortened(read_logs(boot.site.folder))}
    write_measurement(Path(job.results), measurement, attachments)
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
    shown = (name for name in (THROUGHPUT, INTERACTIVITY) if name in figures)
    return ", ".join(f"{figures[name]:,.1f} {METRICS[name].title}" for name in shown) or "done"


def _provenance(task: Task, boot: Boot) -> Provenance:
    return Provenance(
        version=__version__,
        host=socket.gethostname(),
        cpu=_cpu_name(),
        cluster=os.environ.get("SLURM_CLUSTER_NAME"),
        driver=next((gpu.driver for gpu in gpus.of_kind(task.point.case.hw)), None),
        commit=task.commit,
        boot=boot.id,
    )


@cache
def _cpu_name() -> str | None:
    about = Path("/proc/cpuinfo")
    named = about.exists() and re.search(r"^model name\s*: (.*)", about.read_text(), re.MULTILINE)
    return named[1] if named else platform.machine() or None


def _shortened(log: bytes) -> bytes:
    if len(log) <= 2 * _LOG_PART:
        return log
    gap = f"\n[tokendyno left out {len(log) - 2 * _LOG_PART:,} bytes]\n".encode()
    return log[:_LOG_PART] + gap + log[-_LOG_PART:]
