"""Turns batches into jobs as room allows, and acts on what their workers tell."""

import time
from collections.abc import Callable, Container, Hashable, Iterable
from dataclasses import dataclass, field
from itertools import count

from msgspec.structs import replace

from tokendyno.base.errors import Failure
from tokendyno.base.words import counted
from tokendyno.catalog.fleet import Fleet
from tokendyno.model.failures import LaunchError
from tokendyno.model.records import OVER_BUDGET, WOULD_FAIL
from tokendyno.store.sequence import Sequencer
from tokendyno.store.store import Store
from tokendyno.sweep.control import following
from tokendyno.sweep.control.following import FollowedJob
from tokendyno.sweep.control.goals import Goal
from tokendyno.sweep.control.ledger import Ledger
from tokendyno.sweep.control.options import Options
from tokendyno.sweep.control.order import Batch, Canaries
from tokendyno.sweep.executors.registry import Executors
from tokendyno.sweep.jobs.events import (
    Began,
    BootFailed,
    Booting,
    Ended,
    Event,
    Progressed,
    Ready,
    Tried,
)
from tokendyno.sweep.jobs.job import Job, Question
from tokendyno.sweep.jobs.work import RunFolder

_STARTS_AT_ONCE = 20  # Between them, the controller looks at what else has happened.
_RECHECK_S = 0.5  # For room that another run has freed.


class CannotStore(Failure):
    """A worker could not write its result, so every further GPU second would be lost."""


@dataclass(eq=False, slots=True)
class _OwnJob:
    """A job of this run."""

    batch: Batch
    pending: dict[str, Goal]
    stays: bool
    made: set[str] = field(default_factory=set)  # The tries that it has settled.
    deferred: list[Event] = field(default_factory=list)


class Dispatcher:
    def __init__(
        self,
        folder: RunFolder,
        store: Store,
        executors: Executors,
        ledger: Ledger,
        options: Options,
        sequencer: Sequencer,
        say: Callable[[str], None],
    ) -> None:
        self._sequencer = sequencer
        self._folder = folder
        self._store = store
        self._executors = executors
        self._ledger = ledger
        self._options = options
        self._say = say
        self._canaries = Canaries()
        self._numbers = count(1)
        self._next_folder = folder.job(next(self._numbers))
        self._queue: dict[Batch, None] = {}
        self._sent: dict[FollowedJob, _OwnJob] = {}
        self._kept_waiting: Batch | None = None
        self._spent = 0.0
        self.boots = 0
        self._out_of_budget = False
        self._due = 0.0
        self.jobs: list[FollowedJob] = []  # With the adopted ones.

    @property
    def is_busy(self) -> bool:
        """Whether a job of this run is going, other than one that only keeps its server."""
        return any(sent.pending or not sent.stays for sent in self._sent.values())

    @property
    def gpu_seconds(self) -> float:
        return self._spent + sum(job.gpu_seconds() for job in self._sent)

    def enqueue(self, batches: Iterable[Batch]) -> None:
        self._queue |= dict.fromkeys(batches)
        self._due = 0

    def dispatch(self) -> None:
        self._enforce_budget()
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _RECHECK_S
        full: set[Hashable] = set()
        starts = 0
        for batch in sorted(self._queue, key=lambda batch: not self._keeps(batch)):
            room = batch.goals[0].fleet.executor, batch.launch.runners
            if room in full or self._canaries.holds_back(batch):
                continue
            if not self._send(batch):
                full.add(room)
                continue
            del self._queue[batch]
            if (starts := starts + 1) == _STARTS_AT_ONCE:
                self._due = 0
                break
        if self._queue or self._ledger.unclaimed:
            self._release(lambda job, sent: not sent.pending)

    def ask(self, like: Goal, questions: dict[str, Question]) -> FollowedJob | None:
        """Start a job on one GPU of a goal's fleet that only answers. Raises Failure."""
        small = replace(like.launch, gpus=1, servers=())
        task = replace(
            like.task, fingerprint="survey", point=replace(like.task.point, launch=small)
        )
        job = self._job(Batch(small, [like]))
        job = replace(job, tasks=(task,), questions=questions, stays=False, whole_nodes=False)
        if started := self._start(job, like.fleet):
            handle = f"{started.can.title} job {started.folder.handle.read_text()}"
            self._say(f"{small.runner}: {handle} looks at a node, to tell what can be reused")
        return started

    def stop(self, jobs: Iterable[FollowedJob]) -> None:
        following.stop(self._executors, jobs)

    def release_servers(self, but_for: Container[tuple[str, str]] = ()) -> None:
        """`but_for` holds the `Task.server` of those that are still wanted."""
        self._release(lambda job, _: job.job.tasks[0].server not in but_for)

    def _release(self, is_spare: Callable[[FollowedJob, _OwnJob], bool]) -> None:
        for job, sent in self._sent.items():
            if sent.stays and is_spare(job, sent):
                sent.stays = False
                job.folder.mark("no-more")

    def _keeps(self, batch: Batch) -> bool:
        kept = (job.job.tasks[0].server for job, sent in self._sent.items() if sent.stays)
        return batch.goals[0].task.server in kept if self._options.keep_servers else False

    def follow(self) -> None:
        following.attend(self._executors, self.jobs)
        before = {job: job.state for job in self.jobs}
        for job, news in following.poll(self._executors, self.jobs):
            if job.state != before[job] and job.state.phase == "queued" and job.state.detail:
                self._say(f"{job.activity().label}: {job.activity().doing}")
            for event in news:
                self._receive(job, event)
            if job.is_over:
                self._close(job)

    def _send(self, batch: Batch) -> bool:
        """Whether the batch is dealt with. If not, its executor has no room."""
        if not (goals := [goal for goal in batch.goals if goal.is_open]):
            return True
        batch.goals = goals
        if self._hand_to_kept_server(batch):
            return True
        self._release(lambda job, sent: not sent.pending)
        if self._options.in_turns and self._sent:
            return False
        try:
            job = self._start(self._job(batch), goals[0].fleet)
        except Failure as error:
            self._ledger.give_up(goals, "failed", str(error))
            return True
        if job:
            self._sent[job] = _OwnJob(batch, {g.task.fingerprint: g for g in goals}, job.job.stays)
            if self._options.canary:
                self._canaries.sent(batch)
            if job.job.runner:
                self._say(f"{goals[0].task.label}: on the runner {job.job.runner}")
            if job.can.remote:
                handle = job.folder.handle.read_text()
                self._say(f"{goals[0].task.label}: {job.can.title} job {handle}")
        elif not self.jobs and batch is not self._kept_waiting:
            self._kept_waiting = batch
            self._say(f"{goals[0].task.label}: waiting for room, which other runs have taken")
        return job is not None

    def _start(self, job: Job, fleet: Fleet) -> FollowedJob | None:
        if not (placed := self._executors[fleet.executor].start(self._next_folder, job, fleet)):
            return None
        self.jobs.append(FollowedJob(self._next_folder, placed))
        self._next_folder = self._folder.job(next(self._numbers))
        return self.jobs[-1]

    def _job(self, batch: Batch) -> Job:
        first = batch.goals[0]
        assert first.prepared
        return Job(
            run=self._folder.id,
            root=str(self._store.root),
            results=str(self._store.path),
            executor=first.fleet.executor,
            fleet=first.fleet.model_dump(by_alias=True, exclude_unset=True),
            prepared=first.prepared,
            tasks=tuple(goal.task for goal in batch.goals),
            retries=self._options.retries,
            sequence=self._sequencer.now(),
            stall_timeout=self._options.stall_timeout,
            allowance=self._allowance(),
            stays=self._options.keep_servers and not batch.launch.script,
            whole_nodes=self._options.wants_whole_nodes(first.fleet),
        )

    def _hand_to_kept_server(self, batch: Batch) -> bool:
        goals = {goal.task.fingerprint: goal for goal in batch.goals}
        server = batch.goals[0].task.server
        for job, sent in self._sent.items():
            if sent.stays and job.job.tasks[0].server == server and not sent.pending.keys() & goals:
                job.extend(tuple(goal.task for goal in batch.goals))
                sent.pending |= goals
                return True
        return False

    def _receive(self, job: FollowedJob, event: Event) -> None:
        sent = self._sent.get(job)
        blames = isinstance(event, BootFailed) or (isinstance(event, Tried) and event.server_lost)
        if sent and blames and job.can.preemptible:
            # A lost node or a signal may reach the server first. The job's end will tell.
            sent.deferred.append(event)
            return
        if sent and isinstance(event, Ready | Began):
            self._apply_deferred(job, sent)
        self._apply(job, event)

    def _apply_deferred(self, job: FollowedJob, sent: _OwnJob) -> None:
        while sent.deferred:
            self._apply(job, sent.deferred.pop(0))

    def _apply(self, job: FollowedJob, event: Event) -> None:
        sent = self._sent.get(job)
        match event:
            case Booting():
                self.boots += 1
                self._say(f"{job.tasks[event.fingerprint].label}: starting its server")
            case Progressed(answered=True) if sent:
                self._pass_canary(sent)
            case Began() if (
                sent and job.tasks[event.fingerprint].point.eval and job.job.launch.servers
            ):
                self._pass_canary(sent)  # An eval tells no progress, and may take long.
            case BootFailed() if sent and self._options.canary:
                self._skip_doomed(sent.batch, event)
            case Tried():
                goal = sent.pending.get(event.fingerprint) if sent else None
                self._ledger.record(event, job.tasks[event.fingerprint].label, goal)
                if sent and not event.again:
                    sent.pending.pop(event.fingerprint, None)
                    sent.made.add(event.measurement)
                if sent and not event.failure:  # A script tells nothing sooner.
                    self._pass_canary(sent)
            case Ended(cannot_store=True) if sent:
                self._ledger.give_up(
                    sent.pending.values(), "failed", "its result is not in the store yet."
                )
                raise CannotStore(event.error)
            case Ended(out_of_budget=True) if sent:
                self._stop_for_budget()

    def _pass_canary(self, sent: _OwnJob) -> None:
        if self._canaries.holds_back(sent.batch):
            self._due = 0
        self._canaries.prove(sent.batch)

    def _skip_doomed(self, failed: Batch, event: BootFailed) -> None:
        error = LaunchError(event.message, event.cause, flag=event.flag)
        doomed = self._canaries.doomed(error, failed, self._queue)
        goals = [goal for batch in doomed for goal in batch.goals if goal not in failed.goals]
        reason = f"{WOULD_FAIL}{failed.goals[0].task.label} did. {event.message}"
        self._ledger.give_up(goals, "skipped", reason)

    def _close(self, job: FollowedJob) -> None:
        self._recover_unreported(job)
        job.close()
        self.jobs.remove(job)
        self._due = 0
        if sent := self._sent.get(job):
            if not job.state.disturbed:
                self._apply_deferred(job, sent)
            del self._sent[job]
            self._spent += job.gpu_seconds()
            self._canaries.ended(sent.batch)
            self._try_again(job, sent)

    def _recover_unreported(self, job: FollowedJob) -> None:
        """A worker can die between storing a measurement and telling of it."""
        last = next((e for e in reversed(job.told) if isinstance(e, Began | Tried)), None)
        if isinstance(last, Began):
            self._store.refresh()
            if (stored := self._store.measurement(last.measurement)) and stored.valid:
                found = Tried(fingerprint=last.fingerprint, measurement=stored.id, headline="done")
                self._apply(job, found)

    def _try_again(self, job: FollowedJob, sent: _OwnJob) -> None:
        if not (left := [goal for goal in sent.pending.values() if goal.is_open]):
            return
        tries = 0 if sent.made else sent.batch.tries + 1
        why = f"its job {job.state.detail}"
        if isinstance(job.last, Ended) and job.last.error:
            self._ledger.give_up(left, "failed", job.last.error)
        elif self._out_of_budget:
            self._ledger.give_up(left, "skipped", self._budget_reason())
        elif tries > self._options.retries:
            reason = f"{why}, after {counted(tries, 'try', 'tries')}.{job.last_words()}"
            self._ledger.give_up(left, "failed", reason)
        else:
            self._say(f"{left[0].task.label}: will be tried again: {why}.")
            self._queue = {Batch(sent.batch.launch, left, tries): None} | self._queue

    def _allowance(self) -> float | None:
        if self._options.budget_gpu_hours is None:
            return None
        return self._options.budget_gpu_hours * 3600 - self.gpu_seconds

    def _enforce_budget(self) -> None:
        if (allowance := self._allowance()) is not None and allowance <= 0:
            self._stop_for_budget()
        if self._out_of_budget:
            pending = {goal for sent in self._sent.values() for goal in sent.pending.values()}
            left = [goal for goal in self._ledger.open if goal not in pending]
            self._ledger.give_up(left, "skipped", self._budget_reason())
            self._queue.clear()

    def _stop_for_budget(self) -> None:
        """A point that is being measured may finish, or what it has cost would be wasted."""
        if not self._out_of_budget:
            self._out_of_budget = True
            for job in self._sent:
                job.folder.mark("wind-down")
            self.stop(job for job in self._sent if not job.is_measuring)

    def _budget_reason(self) -> str:
        return f"{OVER_BUDGET}{self._options.budget_gpu_hours:g} GPU hours is spent."
