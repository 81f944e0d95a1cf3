"""Follows one Job from its submission to its deletion."""

import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import msgspec

from tokendyno.base.data import dig
from tokendyno.base.errors import Failure
from tokendyno.base.files import write_whole
from tokendyno.catalog.fleet import Fleet
from tokendyno.sweep.executors.protocol import State
from tokendyno.sweep.jobs.job import JobFolder
from tokendyno.sweep.kubernetes import endings
from tokendyno.sweep.kubernetes.api import ApiError, Object, connected
from tokendyno.sweep.kubernetes.collecting import Collector
from tokendyno.sweep.kubernetes.feeding import Feeder, news_in

_LOOK_AT_EVENTS_S = 10
_RENEW_S = 60
_PARTIAL_S = 1800  # For which some pods may hold GPUs while the others have not started.
_FEEDS = 3
_LOST_NODE_S = 10  # A pod on a lost node never ends.
_GRACE_S = 45


def name_of(folder: JobFolder) -> str:
    """It is fixed before the Job is made, so a controller that dies just then loses none."""
    return f"tokendyno-{folder.name}".lower().replace("_", "-").replace(".", "-")


class Tracked:
    def __init__(self, folder: JobFolder) -> None:
        self._folder, self._job, self.name = folder, folder.job(), name_of(folder)
        self._fleet = fleet = Fleet.model_validate(self._job.fleet)
        self.cluster = connected(fleet.context, fleet.namespace)
        self._collector = Collector(self.cluster, folder, self._job)
        self._feeder = Feeder(self.cluster, folder, self._job, fleet)
        self._ending, self._fed = folder.path / "ending.json", folder.path / "fed"
        self._pods: Sequence[Object] = ()
        self._wanted = 0
        self._sending: Future[None] | None = None
        self._failed_feeds = 0
        self._since = dict[str, float]()
        self.state = State("queued")

    def update(self, job: Object | None, pods: Sequence[Object], *, has_room: bool) -> None:
        """`has_room` is false while this run's own jobs may be what keeps it waiting."""
        self._pods = sorted(pods, key=_index)
        self._wanted = dig(job, "spec", "parallelism") or 0
        leader = next((pod for pod in pods if _index(pod) == 0), None)
        is_done = bool(leader and endings.has_ended(leader))
        has_log = leader and (is_done or endings.is_running(leader) or self._fed.exists())
        if leader and has_log and not self._collect(leader, is_done):
            return
        if self._folder.journal.exists():  # A controller may have died as it started the worker.
            self._fed.touch()
        if not self._ending.exists() and (ending := self._ending_of(job, is_done, has_room)):
            write_whole(self._ending, msgspec.json.encode(ending))
        if not self._ending.exists():
            waits = job and not self._fed.exists()
            self.state = State("queued", self._wait_of(job)) if job and waits else State("running")
            return
        if job:
            self.cluster.delete_job(self.name)
        ending = msgspec.json.decode(self._ending.read_bytes(), type=State)
        patience = _LOST_NODE_S if ending.detail.startswith("lost its node") else _GRACE_S
        is_gone = all(map(endings.has_ended, pods)) or self._lasted("ending") > patience
        self.state = ending if is_gone else State("running")

    def attend(self, threads: ThreadPoolExecutor) -> None:
        if self._ending.exists() or (self._sending and not self._sending.done()):
            return
        if self._sending and (error := self._sending.exception()):
            self._feed_failed(error)
        running, self._sending = [pod for pod in self._pods if endings.is_running(pod)], None
        if not running or self._lasted("failed feed") < self._failed_feeds:
            return
        if self._fed.exists():
            if news := [file for file in news_in(self._folder) if file not in self._feeder.sent]:
                self._sending = threads.submit(self._feeder.pass_on, self._pods[0], news)
        elif len(running) == self._wanted:
            self._sending = threads.submit(self._feed, running)
        elif self._lasted("renewed") > _RENEW_S:
            del self._since["renewed"]
            self._sending = threads.submit(self._feeder.keep_waiting, running)

    def _feed(self, pods: Sequence[Object]) -> None:
        self._feeder.start(pods)
        self._fed.touch()

    def _feed_failed(self, error: BaseException) -> None:
        self._failed_feeds += 1
        self._since.pop("failed feed", None)
        if not isinstance(error, Failure) or (
            self._failed_feeds >= _FEEDS and not self._folder.journal.exists()
        ):
            fix = "Its image needs sh, head, mv and tar"
            ending = State("over", f"could not be sent its files ({error}). {fix}")
            write_whole(self._ending, msgspec.json.encode(ending))

    def _collect(self, leader: Object, is_done: bool) -> bool:
        """Whether to go on. A Job is deleted only once its log is read, or surely can't be."""
        try:
            self._collector.collect(leader["metadata"]["name"], whole=is_done)
        except ApiError:
            return not is_done or self._lasted("unread") > _GRACE_S or not _has_run(leader)
        return True

    def _ending_of(self, job: Object | None, is_done: bool, has_room: bool) -> State | None:
        if self._folder.marked("stop"):
            return State("over", "was cancelled", disturbed=True)
        if self._fed.exists() and dig(job, "spec", "suspend"):
            return State("over", "was pre-empted by its queue", disturbed=True)
        if fault := endings.fault_of(self._pods):
            return fault
        if not job:
            return State("over", "is no longer known to Kubernetes", disturbed=True)
        if is_done:
            return State("over", "lost its worker")
        if dig(job, "status", "failed"):
            return State("over", "lost a pod", disturbed=True)
        return None if self._fed.exists() else self._overdue(job, has_room)

    def _overdue(self, job: Object, has_room: bool) -> State | None:
        why = self._wait_of(job)
        if any(map(endings.is_running, self._pods)) and self._lasted("partial") > _PARTIAL_S:
            return State("over", f"got only some of its pods ({why})")
        if not (why and has_room) or dig(job, "spec", "suspend"):
            self._since.pop("waiting", None)
        elif self._lasted("waiting") > self._fleet.schedule_timeout:
            return State("over", f"could not be scheduled ({why})")
        return None

    def _wait_of(self, job: Object) -> str:
        """A quota, a policy or a volume that holds a pod back shows only in events."""
        if why := endings.wait_of(job, self._pods):
            return why
        if self._lasted("events") <= _LOOK_AT_EVENTS_S:
            return "" if self.state.detail.startswith(endings.UNSCHEDULABLE) else self.state.detail
        del self._since["events"]
        name = self._pods[-1]["metadata"]["name"] if self._pods else self.name
        warnings = [each for each in self.cluster.events(name) if each["type"] == "Warning"]
        held = [each for each in warnings if each["reason"] != "FailedScheduling"]
        return f"{held[-1]['reason']}: {held[-1]['message']}" if held else ""

    def _lasted(self, what: str) -> float:
        return time.monotonic() - self._since.setdefault(what, time.monotonic())


def _index(pod: Object) -> int:
    return int(dig(pod, "metadata", "annotations", "batch.kubernetes.io/job-completion-index") or 0)


def _has_run(pod: Object) -> bool:
    containers = dig(pod, "status", "containerStatuses") or ()
    return any(dig(each, "state", "terminated", "startedAt") for each in containers)
