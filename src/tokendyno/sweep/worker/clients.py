"""The two clients that measure a running server: the load client, and lm-eval."""

import math
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from tokendyno.base.data import grouped
from tokendyno.base.errors import Failure, InputError
from tokendyno.base.secrets import api_key_header
from tokendyno.launch.start import Running
from tokendyno.load import records
from tokendyno.load.spec import Load
from tokendyno.model.coordinates import RANDOM_SPECULATION
from tokendyno.model.images import is_endpoint
from tokendyno.model.records import Notice
from tokendyno.probes.report import Report
from tokendyno.sweep.jobs.job import Job, Task, load_for
from tokendyno.sweep.worker import edits
from tokendyno.sweep.worker.attempt import Attempt, without_lists

if TYPE_CHECKING:
    from tokendyno.probes.watch import Endpoint, GpuNode

OnProgress = Callable[[records.Progress], None]

_HANG_S = 60  # The shortest silence that may be taken for a hang.


def import_load_client() -> None:
    """Do ahead the imports that a timed load needs, some of which are slow."""
    for name in ("load.client", "load.figures.outcome", "probes.watch"):
        import_module(f"tokendyno.{name}")


def get_ready(job: Job, task: Task) -> None:
    """Make a point's prompts in the background, while its server boots."""

    def prepare(load: Load) -> None:
        from tokendyno.load import client

        import_load_client()
        with suppress(InputError, Failure):  # The measurement meets it again, and tells it.
            client.prepare(load)

    if load := load_for(task, job.prepared):
        threading.Thread(target=prepare, args=(load,), daemon=True).start()


def measure(
    job: Job, task: Task, running: Running, stop: threading.Event, progress: OnProgress
) -> Attempt:
    """Time a load, or score an eval. It is cut short if the worker stops or the server dies."""

    def halted() -> bool:
        return stop.is_set() or running.died.is_set()

    load = load_for(task, job.prepared)
    if load and task.point.profile:
        from tokendyno.sweep.worker.profiled import profile

        return profile(load, running, halted)
    if load:
        return _timed(job, task, load, running, halted, progress)
    return _scored(job, task, running, halted)


def _timed(
    job: Job,
    task: Task,
    load: Load,
    running: Running,
    halted: Callable[[], bool],
    progress: OnProgress,
) -> Attempt:
    from tokendyno.load import client
    from tokendyno.load.failures import is_refusal
    from tokendyno.load.monitor import HANG, INTERRUPTED
    from tokendyno.probes.watch import watch

    assert task.point.workload
    edits.check_data(Path(task.files), task.point.workload.trace, task.point.workload.trace_sha256)
    edits.check_dataset(load.dataset, task.point.workload)
    # An endpoint's metrics count its other users too, or only one of its replicas.
    scraped = [] if is_endpoint(job.launch.image) else _endpoints(running)
    with watch(scraped, _gpu_nodes(running)) as probes:
        loaded = client.measure(
            running.url,
            replace(load, stall_timeout_seconds=job.stall_timeout or load.stall_timeout_seconds),
            headers=api_key_header(),
            cores=job.client_cores,
            progress=progress,
            stop=lambda: "The load was cut short." if halted() else None,
            window=_after(probes.mark),
            hang_seconds=math.inf if job.stall_timeout else _HANG_S,
        )
        probed = probes.report(loaded.result, task.point) if loaded.valid else Report()
    verdict = Report(
        reasons=loaded.reasons,
        warnings=(*loaded.warnings, *_random_speculation(task, load)),
        attachments={
            records.REQUESTS_FILE: records.encode_requests(loaded.requests),
            records.GAPS_FILE: msgspec.json.encode(loaded.gaps_ms),
        },
    )
    result = without_lists(loaded.result)
    cut_short = bool({INTERRUPTED, HANG} & {*result["reasons"]})
    faults = cut_short or not all(map(is_refusal, result["failures"]))
    return Attempt(task.point.client, verdict | probed, result, saw_faults=faults)


def _random_speculation(task: Task, load: Load) -> Iterator[Notice]:
    from tokendyno.load.recorded import holds_text

    if task.point.case.spec_decoding != "none" and not holds_text(load):
        yield Notice("random-speculation", f"{RANDOM_SPECULATION} Measure a data set.")


def is_private(job: Job, task: Task) -> bool:
    if not ((load := load_for(task, job.prepared)) and load.data):
        return False
    from tokendyno.load import recorded

    with suppress(InputError, Failure):  # The measurement meets it again, and tells it.
        return recorded.is_private(load)
    return False


def _scored(job: Job, task: Task, running: Running, halted: Callable[[], bool]) -> Attempt:
    from tokendyno.probes.evals import run_eval

    point = task.point
    assert point.eval
    edits.check_data(Path(task.files), point.eval.data, point.eval.data_sha256)
    report = run_eval(
        point.eval,
        url=running.url,
        model=point.case.model,
        conc=point.case.conc,
        root=Path(task.files),
        tokenizer=job.prepared.tokenizer or job.prepared.model,
        stop=halted,
    )
    return Attempt(task.point.client, report, saw_faults=bool(report.reasons))


def _endpoints(running: Running) -> "list[Endpoint]":
    from tokendyno.probes.watch import Endpoint

    return [Endpoint(process.url, process.role) for process in running.processes if process.url]


def _gpu_nodes(running: Running) -> "list[GpuNode]":
    from tokendyno.probes.watch import GpuNode

    with_gpus = (process for process in running.processes if process.gpus)
    return [
        GpuNode(node or socket.gethostname(), sum((p.gpus for p in own), ()), own[0].prefix, role)
        for (node, role), own in grouped(with_gpus, lambda p: (p.node, p.role)).items()
    ]


@contextmanager
def _after(action: Callable[[], None]) -> Iterator[None]:
    action()
    yield
