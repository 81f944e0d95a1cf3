"""Runs each worker in a Kubernetes Job. `tokendyno.sweep.kubernetes` says how."""

import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, ClassVar

from tokendyno.artifacts.prepared import IN_POD
from tokendyno.base.data import grouped
from tokendyno.base.errors import Diagnosis, Failure
from tokendyno.catalog.fleet import Fleet
from tokendyno.launch.nodes import Allocation
from tokendyno.model.capabilities import Capabilities
from tokendyno.model.case import Case
from tokendyno.sweep.executors.protocol import State
from tokendyno.sweep.jobs import events
from tokendyno.sweep.jobs.job import Job, JobFolder
from tokendyno.sweep.kubernetes.api import LABEL, ApiError

if TYPE_CHECKING:
    from tokendyno.sweep.kubernetes.tracked import Tracked

_POLL_S = 0.5
_OUTAGE_S = 900
_UPLOADS = 4


class Kubernetes:
    can: ClassVar[Capabilities] = Capabilities(
        title="Kubernetes",
        runtimes=(IN_POD,),
        remote=True,
        outlives_controller=True,
        preemptible=True,
        only_containers=True,
        poll_seconds=0.1,
    )

    @staticmethod
    def allocation() -> Allocation:
        from tokendyno.sweep.kubernetes import agent

        return agent.allocation()

    @staticmethod
    def obstacle(case: Case, fleet: Fleet) -> str | None:
        """The scheduler judges that."""
        return None

    @staticmethod
    def diagnose(fleets: Mapping[str, Fleet]) -> Iterator[Diagnosis]:
        from tokendyno.sweep.kubernetes.submitting import diagnoses

        return (each for label, fleet in fleets.items() for each in diagnoses(label, fleet))

    def __init__(self, *, detached: bool = False, same_nodes: bool = False) -> None:
        self._same_nodes = same_nodes
        self._first: JobFolder | None = None
        self._tracked: dict[str, Tracked] = {}
        self._threads = ThreadPoolExecutor(_UPLOADS)
        self._polled = float("-inf")
        self._failing_since: float | None = None

    def start(self, folder: JobFolder, job: Job, fleet: Fleet) -> Job | None:
        from tokendyno.sweep.kubernetes.submitting import submit

        told = events.read(self._first.journal)[0] if self._same_nodes and self._first else []
        nodes = next((e.nodes for e in told if isinstance(e, events.Booting)), None)
        job = submit(folder, job, fleet, nodes.split(",") if nodes else [])
        self._first = self._first or folder
        return job

    def states(self, folders: Sequence[JobFolder]) -> list[State]:
        is_new = any(folder.name not in self._tracked for folder in folders)
        tracked = list(map(self._track, folders))
        if tracked and (is_new or time.monotonic() > self._polled + _POLL_S):
            # One that is being submitted is not there yet.
            self._poll([self._track(folder) for folder in folders if not folder.is_held()])
        return [each.state for each in tracked]

    def expect_change(self) -> None:
        """It asks as often at any time."""

    def attend(self, folders: Sequence[JobFolder]) -> None:
        for folder in folders:
            if folder.name in self._tracked:
                self._tracked[folder.name].attend(self._threads)

    def stop(self, folders: Sequence[JobFolder]) -> None:
        for folder in folders:
            folder.mark("stop")
        self._polled = float("-inf")

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _track(self, folder: JobFolder) -> "Tracked":
        from tokendyno.sweep.kubernetes.tracked import Tracked

        if folder.name not in self._tracked:
            self._tracked[folder.name] = Tracked(folder)
        return self._tracked[folder.name]

    def _poll(self, tracked: Sequence["Tracked"]) -> None:
        has_room = all(each.state.phase != "running" for each in tracked)
        try:
            for cluster, own in grouped(tracked, lambda each: each.cluster).items():
                jobs = {job["metadata"]["name"]: job for job in cluster.jobs()}
                pods = grouped(cluster.pods(), lambda pod: pod["metadata"]["labels"][LABEL])
                for each in own:
                    each.update(jobs.get(each.name), pods.get(each.name, []), has_room=has_room)
        except ApiError as error:
            self._failing_since = self._failing_since or time.monotonic()
            if error.status in (401, 403) or time.monotonic() > self._failing_since + _OUTAGE_S:
                way_on = 'The jobs go on; "tokendyno run" adopts them.'
                raise Failure(f"Kubernetes does not tell of the jobs: {error}. {way_on}") from None
        else:
            self._failing_since = None
        self._polled = time.monotonic()
