"""The worker: the process that owns a launch. It is the same under every executor.

Usage: python -m tokendyno.sweep.worker.main JOB_FOLDER
"""

import errno
import os
import select
import signal
import stat
import sys
import threading
import time
import traceback
from collections import Counter, deque
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from msgspec.structs import replace

from tokendyno.artifacts.surroundings import resolved_here
from tokendyno.base.errors import Failure, InputError
from tokendyno.base.masking import Masker, declare
from tokendyno.base.outputs import Outputs
from tokendyno.catalog.fleet import Fleet
from tokendyno.launch.elsewhere import reach
from tokendyno.launch.logs import read_logs
from tokendyno.launch.nodes import wait_until_idle
from tokendyno.launch.site import Site
from tokendyno.launch.start import Running, start
from tokendyno.load import records
from tokendyno.machine import cores, gpus
from tokendyno.model.failures import LaunchError
from tokendyno.model.hardware import needs_gpus
from tokendyno.model.images import is_endpoint
from tokendyno.store import spool
from tokendyno.store.entries import new_id
from tokendyno.sweep.executors.registry import EXECUTORS
from tokendyno.sweep.jobs import events
from tokendyno.sweep.jobs.events import (
    Began,
    BootFailed,
    Booting,
    Ended,
    Event,
    Progressed,
    Ready,
    Surveyed,
    Tried,
)
from tokendyno.sweep.jobs.job import RESERVE, Job, JobFolder, Task
from tokendyno.sweep.worker import clients, edits
from tokendyno.sweep.worker.attempt import Attempt, failed_by
from tokendyno.sweep.worker.recording import Boot, record
from tokendyno.sweep.worker.written import OutputWatch

_LOOK_S = 0.5
_LAST_CHANCE_S = 6  # Then the worker just exits, and its keepers stop the server.
_IDLE_S = 120  # How long a kept server waits for another point.
_SIGNAL_LAG_S = 2  # Slurm signals a job's processes one by one, so the server's may come first.
_DYING_S = 0.5  # A server's connections break a moment before its end is seen.
_NO_REPLY = "The server got ready, and then hung before its first reply."
_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG, errno.EACCES)


class _Leave(Exception):
    """The worker must end with points left, through no fault of theirs."""

    def __init__(self, *, out_of_budget: bool = False) -> None:
        self.out_of_budget = out_of_budget


class Worker:
    def __init__(self, folder: JobFolder, stop: threading.Event) -> None:
        self._folder = folder
        self._stop = stop
        self._job = _with_cores(folder.job())
        self._fleet = Fleet.model_validate(self._job.fleet)
        declare(name for server in self._job.launch.servers for name in server.secrets)
        self._executor = EXECUTORS[self._job.executor]
        self._allocation = self._executor.allocation()
        self._began = time.monotonic()
        self._added = 0
        self._at_boot = 0  # The tasks left then. If one is done since, the server did start.
        self._answered = False  # By the server that is running.
        self._frozen: set[str] = set()  # The points in which a server has frozen once.
        self._tries: Counter[str] = Counter()
        # Slurm may start a job anew, where its fleet asks for that.
        told = events.read(folder.journal)[0]
        done = {e.fingerprint for e in told if isinstance(e, Tried) and not e.again}
        self._tasks = deque(task for task in self._job.tasks if task.fingerprint not in done)

    def work(self) -> None:
        while self._tasks:
            self._enforce_limits()
            task = self._tasks[0]
            self._stop.wait(self._tries[task.fingerprint])  # A cause may need a moment to pass.
            self._tell(
                Booting(task.fingerprint, self._allocation.name if self._allocation else None)
            )
            resolved, self._at_boot = self._job.prepared.resolved, len(self._tasks)
            boot = Boot(new_id(), self._site(task), time.time(), self._began, resolved)
            try:
                wait_until_idle(self._idle_gpus(), self._stop)
                if self._job.launch.script:
                    self._run_script(task, boot)
                else:
                    self._serve(boot)
            except LaunchError as error:
                self._boot_failed(error, boot)

    def _serve(self, boot: Boot) -> None:
        """Measure points on one server, until none is left or the server is lost."""
        job, self._answered = self._job, False
        edits.check_sources(boot.site.root, job.launch)
        clients.get_ready(job, self._tasks[0])
        outputs = OutputWatch(job.launch, boot.site)
        try:
            begin = reach if is_endpoint(job.launch.image) else start
            with begin(job.launch, job.prepared, boot.site, self._stop) as running:
                outputs.learn()  # Now too, in case this process is killed.
                edits.check_sources(boot.site.root, job.launch)
                boot = boot.ready(running.resolved)
                self._tell(Ready())
                self._enforce_limits()
                while self._measure(running, boot) and self._wait_for_task(running):
                    outputs.learn()
                    self._enforce_limits()
        finally:
            outputs.learn()

    def _measure(self, running: Running, boot: Boot) -> bool:
        """Try the next point, and say whether the server is fit for another."""
        task = self._tasks[0]
        began = self._begin(task)
        try:
            attempt = clients.measure(self._job, task, running, self._stop, self._progress)
        except (Failure, InputError) as error:
            attempt = failed_by(error, task)
        if attempt.report.reasons or attempt.saw_faults:
            try:
                self._leave_if_stopped(0)
                running.check(_DYING_S if attempt.saw_faults else 0)
            except LaunchError as error:
                self._leave_if_preempted(error)
                attempt = attempt.spoiled_by(error)
                self._store(
                    task, began, attempt, boot, again=self._may_retry(task, error.is_transient)
                )
                return False
        if attempt.stalled and not (self._answered or attempt.result["completed"]):
            # Each further point would cost a boot and a stall timeout.
            log = read_logs(boot.site.folder).decode(errors="replace")
            raise LaunchError(f"{_NO_REPLY} {attempt.failure}", "no-reply", log=log)
        edits.check_sources(boot.site.root, self._job.launch)  # A server may read a file late.
        if task.fingerprint not in self._frozen and (doubted := attempt.doubting_freeze()):
            # A hiccup is gone the second time. A habit is part of the server's figures.
            self._frozen.add(task.fingerprint)
            self._store(task, began, doubted, boot, again=True)
            return True
        self._store(task, began, attempt, boot, again=self._may_retry(task, attempt.is_transient))
        return not attempt.blames_server  # One that hangs still looks alive.

    def _run_script(self, task: Task, boot: Boot) -> None:
        from tokendyno.sweep.worker.scripted import measure_by_script  # Slow to import.

        first = self._begin(task)
        outputs = OutputWatch(self._job.launch, boot.site)
        try:
            outcome = measure_by_script(self._job, list(self._tasks), boot.site, self._stop)
        finally:
            outputs.learn()
        share = (time.time() - first.at) / max(len(outcome.attempts), 1)
        for measured, attempt in outcome.attempts:
            id_ = first.measurement if measured is task else new_id()
            began = Began(measured.fingerprint, id_, at=time.time() - share)
            self._store(measured, began, attempt, boot._replace(resolved=outcome.resolved))
        if outcome.error:
            raise outcome.error

    def _boot_failed(self, error: LaunchError, boot: Boot) -> None:
        self._leave_if_preempted(error)
        again = self._may_retry(self._tasks[0], error.is_transient)
        if not again and len(self._tasks) == self._at_boot:
            self._tell(BootFailed(error.summary, error.cause, error.flag))
        for task in [self._tasks[0]] if again else list(self._tasks):
            began = Began(task.fingerprint, new_id(), at=boot.started)
            self._store(task, began, failed_by(error, task), boot, again=again)

    def _leave_if_preempted(self, error: LaunchError) -> None:
        """Leave, if it was the cluster or the user that ended the server."""
        preemptible = self._executor.can.preemptible
        self._leave_if_stopped(_SIGNAL_LAG_S if preemptible else 0)
        if preemptible and error.cause == "node-lost":
            print(Masker().text(str(error)), file=sys.stderr)
            raise _Leave

    def _may_retry(self, task: Task, is_transient: bool) -> bool:
        self._tries[task.fingerprint] += 1
        return is_transient and self._tries[task.fingerprint] <= self._job.retries

    def _begin(self, task: Task) -> Began:
        began = Began(task.fingerprint, new_id())
        self._tell(began)
        return began

    def _store(
        self, task: Task, began: Began, attempt: Attempt, boot: Boot, *, again: bool = False
    ) -> None:
        self._tell(record(self._job, task, began, attempt, boot, again=again))
        if not again:
            self._tasks.remove(task)

    def _wait_for_task(self, running: Running) -> bool:
        deadline = time.monotonic() + _IDLE_S
        while self._job.stays and not self._tasks and time.monotonic() < deadline:
            last_look = self._folder.marked("no-more") or running.died.is_set()
            added = self._folder.added_tasks()[self._added :]
            self._added += len(added)
            self._tasks.extend(added)
            if added or last_look or self._stop.wait(0.05):
                break
        return bool(self._tasks) and not running.died.is_set()

    def _enforce_limits(self) -> None:
        self._leave_if_stopped(0)
        spent = (time.monotonic() - self._began) * self._job.held_gpus
        overdrawn = self._job.allowance is not None and spent >= self._job.allowance
        if overdrawn or self._folder.marked("wind-down"):
            raise _Leave(out_of_budget=True)

    def _leave_if_stopped(self, wait: float) -> None:
        if self._stop.wait(wait):
            raise _Leave

    def _idle_gpus(self) -> tuple[int, ...] | None:
        """The GPUs that must be idle. None stands for all that this process was given."""
        if not needs_gpus(self._job.hw) or is_endpoint(self._job.launch.image):
            return ()
        return None if self._job.whole_nodes else self._job.gpus

    def _site(self, task: Task) -> Site:
        job, root, folder = self._job, Path(task.cwd), self._folder.next_boot()
        workspace = None if task.cwd == job.root else Path(job.root)
        return Site(
            root,
            folder,
            self._fleet,
            job.gpus,
            job.server_cores,
            self._allocation,
            workspace,
            job.runner,
            private=any(clients.is_private(job, task) for task in self._tasks),
        )

    def _progress(self, now: records.Progress) -> None:
        self._answered |= now.done > now.failed
        with suppress(OSError):
            self._tell(Progressed(now.done, now.total or 0, self._answered))

    def _tell(self, event: Event) -> None:
        events.append(self._folder.journal, event)


def _survey(job: Job) -> Surveyed:
    """What each launch would meet on this node. One that would not start has no answer."""
    fleet, outputs, answers = Fleet.model_validate(job.fleet), Outputs(Path(job.root)), {}
    for key, (launch, prepared, cwd) in job.questions.items():
        with suppress(LaunchError):
            answers[key] = resolved_here(launch, prepared, fleet, Path(cwd), outputs)
    return Surveyed(answers)


def _with_cores(job: Job) -> Job:
    """On a cluster, only the node knows which cores there are to divide."""
    if not (EXECUTORS[job.executor].can.remote and gpus.of_kind(job.hw)):
        return job
    usable = cores.usable()
    if job.shared and len(usable) == os.cpu_count():  # Nothing keeps other jobs off any core.
        return job
    server, client = cores.split(usable, slots=[0], of=1)
    return replace(job, server_cores=server, client_cores=client)


def _stop_signal(folder: JobFolder) -> threading.Event:
    """An event that is set by a signal, by the job's mark, or by the death of the controller."""
    stop = threading.Event()
    signalled, notify = os.pipe()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        # A handler that set the event could wait for a lock that its own thread holds.
        signal.signal(number, lambda *_: os.write(notify, b"."))
    lifeline = [0] if stat.S_ISFIFO(os.fstat(0).st_mode) else []
    if folder.marked("stop"):
        stop.set()

    def watch() -> None:
        while not folder.marked("stop"):
            if select.select([signalled, *lifeline], [], [], _LOOK_S)[0]:
                break
        stop.set()
        time.sleep(_LAST_CHANCE_S)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    return stop


def main(folder: JobFolder) -> NoReturn:
    try:
        job, stop = folder.job(), _stop_signal(folder)
        os.chdir(job.root)
        if job.questions:
            events.append(folder.journal, _survey(job))
        else:
            spool.reserve(folder.path / RESERVE)
            Worker(folder, stop).work()
        ended = Ended()
    except _Leave as leave:
        ended = Ended(out_of_budget=leave.out_of_budget)
    except Exception as error:
        with suppress(OSError):
            print(Masker().text(traceback.format_exc()), file=sys.stderr, flush=True)
        ended = _ended_by(error, folder)
    with suppress(OSError):
        (folder.path / RESERVE).unlink(missing_ok=True)
        events.append(folder.journal, ended)
    os._exit(1 if ended.error else 0)  # GPUs are held until it is gone, and all is closed by now.


def _ended_by(error: Exception, folder: JobFolder) -> Ended:
    if isinstance(error, OSError) and error.errno in _CANNOT_WRITE:
        place = f" {error.filename}" if error.filename else " a result"
        message = f"The sweep stopped, since it cannot write{place}: {error.strerror}."
        advice = "What was measured is kept. Fix that, then run the same command to resume."
        return Ended(error=f"{message} {advice}", cannot_store=True)
    return Ended(error=f"its worker broke: {error!r}. See {folder.log}.")


if __name__ == "__main__":
    main(JobFolder(Path(sys.argv[1])))
