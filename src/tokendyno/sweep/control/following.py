"""Follows a job: what its worker has told, and what its executor says of it."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from tokendyno.launch.logs import end_of
from tokendyno.launch.supervisor import clean_up
from tokendyno.sweep.control.reporter import Activity
from tokendyno.sweep.executors.protocol import Executor, State
from tokendyno.sweep.executors.registry import Executors, capabilities_of
from tokendyno.sweep.jobs import events
from tokendyno.sweep.jobs.events import Began, Booting, Ended, Event, Progressed, Ready, Tried
from tokendyno.sweep.jobs.job import Job, JobFolder, Task

_LAST_LINES = 10


class FollowedJob:
    def __init__(self, folder: JobFolder, job: Job | None = None) -> None:
        self.folder = folder
        self.job = job or folder.job()
        self.can = capabilities_of(self.job.executor)
        self.state = State("queued")
        self.told: list[Event] = []
        self.tasks = {task.fingerprint: task for task in (*self.job.tasks, *folder.added_tasks())}
        self.left = dict(self.tasks)
        self._offset = 0

    @property
    def last(self) -> Event | None:
        return self.told[-1] if self.told else None

    @property
    def is_over(self) -> bool:
        return self.state.phase == "over"

    @property
    def is_measuring(self) -> bool:
        return isinstance(self.last, Began | Progressed)

    def extend(self, tasks: tuple[Task, ...]) -> None:
        self.folder.add_tasks(tasks)
        for task in tasks:
            self.tasks[task.fingerprint] = self.left[task.fingerprint] = task

    def read(self) -> list[Event]:
        """The events since the last call."""
        news, self._offset = events.read(self.folder.journal, self._offset)
        for event in news:
            if isinstance(self.last, Progressed):
                self.told.pop()
            self.told.append(event)
            if isinstance(event, Tried) and not event.again:
                self.left.pop(event.fingerprint, None)
        return news

    def gpu_seconds(self) -> float:
        """All that it has cost so far."""
        if not self.last:
            return 0
        ended = self.is_over or isinstance(self.last, Ended)
        return ((self.last.at if ended else time.time()) - self.told[0].at) * self.job.held_gpus

    def activity(self) -> Activity:
        task = next(iter(self.left.values()), None)
        about = self.folder.name, (task or self.job.tasks[-1]).label
        if self.job.questions:
            about = self.folder.name, f"{self.job.launch.runner}, a look at a node"
        match self.last:
            case None if self.state.phase == "queued":
                why = f" ({self.state.detail})" if self.state.detail else ""
                return Activity(*about, f"queued{why}")
            case None | Booting():
                return Activity(*about, "booting")
            case Progressed(done=done, total=total):
                return Activity(*about, "measuring", done, total or None)
            case Began() | Ready() | Tried() if task:
                return Activity(*about, "measuring")
        return Activity(*about, "waiting" if self.job.stays else "stopping")

    def last_words(self) -> str:
        """The end of the worker's own log, where its executor and Python complain."""
        lines = end_of(self.folder.log).strip().splitlines()[-_LAST_LINES:]
        return "".join(f"\n  | {line}" for line in lines)

    def close(self) -> None:
        """Once it is over: end whatever a killed worker left behind."""
        if not isinstance(self.last, Ended):
            with suppress(OSError):
                self.folder.mark("stop")
            for boot in self.folder.boots():
                clean_up(boot)
        with suppress(OSError):
            self.folder.mark("closed")


def poll(
    executors: Executors, jobs: Iterable[FollowedJob]
) -> list[tuple[FollowedJob, list[Event]]]:
    """Bring jobs up to date, and give each one's news."""
    news = []
    for executor, own in _by_executor(executors, jobs):
        # States come first, so that a job that is over has been read to its end.
        for job, state in zip(own, executor.states([job.folder for job in own]), strict=True):
            job.state = state
            told = [] if state.phase == "queued" else job.read()
            if told and isinstance(told[-1], Ended):
                executor.expect_change()
            news.append((job, told))
    return news


def stop(executors: Executors, jobs: Iterable[FollowedJob]) -> None:
    for executor, own in _by_executor(executors, jobs):
        executor.stop([job.folder for job in own])


def _by_executor(
    executors: Executors, jobs: Iterable[FollowedJob]
) -> list[tuple[Executor, Sequence[FollowedJob]]]:
    jobs = list(jobs)
    return [(each, [j for j in jobs if j.job.executor == name]) for name, each in executors.items()]


def attend(executors: Executors, jobs: Iterable[FollowedJob]) -> None:
    for executor, own in _by_executor(executors, jobs):
        executor.attend([job.folder for job in own])
