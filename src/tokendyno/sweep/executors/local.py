"""Runs workers on this machine, side by side on disjoint GPUs.

A worker inherits the locks on its GPUs. So they are free again just when it has ended, and other
runs see that they are taken.
"""

import os
import signal
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, ClassVar

from msgspec.structs import replace

from tokendyno.artifacts.runtimes import LOCAL_RUNTIMES
from tokendyno.base.errors import Diagnosis, Failure
from tokendyno.base.files import cache_folder
from tokendyno.catalog.fleet import Fleet
from tokendyno.machine import cores, gpus
from tokendyno.model.capabilities import Capabilities
from tokendyno.model.case import Case
from tokendyno.model.images import is_endpoint
from tokendyno.sweep.executors.protocol import State
from tokendyno.sweep.executors.spawner import Spawner
from tokendyno.sweep.jobs import locks
from tokendyno.sweep.jobs.job import Job, JobFolder

_PATIENCE_S = 10  # For a worker that was asked to stop.


class Local:
    can: ClassVar[Capabilities] = Capabilities(title="Local", runtimes=LOCAL_RUNTIMES)

    @staticmethod
    def obstacle(case: Case, fleet: Fleet) -> str | None:
        """Where no GPU is seen, a fleet that counts its accelerators is taken at its word."""
        declared = fleet.gpus_per_node and not gpus.inventory()
        return None if declared or is_endpoint(case.image) else gpus.lacks(case.hw, case.gpus)

    @staticmethod
    def diagnose(fleets: Mapping[str, Fleet]) -> Iterator[Diagnosis]:
        return iter(())

    @staticmethod
    def allocation() -> None:
        """All roles share this machine."""

    def __init__(self, *, detached: bool = False, same_nodes: bool = False) -> None:
        self._detached = detached
        self._spawners: list[Spawner] = []
        self._deadlines: dict[str, float] = {}

    def start(self, folder: JobFolder, job: Job, fleet: Fleet) -> Job | None:
        pool = {} if is_endpoint(job.launch.image) else self._pool(job.hw, fleet)
        wanted = job.launch.gpus
        if pool and wanted > len(pool):
            raise Failure(f"It needs {wanted} GPUs, and this machine has {len(pool)}.")
        # Launches on the CPU would slow any other.
        alone = job.whole_nodes or not pool
        with ExitStack() as stack:
            if not (machine := locks.hold(_locks() / "machine", shared=not alone)):
                return None
            stack.enter_context(machine)
            free = {
                n: stack.enter_context(f) for n, path in pool.items() if (f := locks.hold(path))
            }
            if len(free) < (len(pool) if alone else wanted):
                return None
            chosen = _choose(list(free), wanted) if pool else ()
            held = free.values() if alone else [free[number] for number in chosen]
            job = _placed(job, chosen, list(pool))
            self._spawn(folder, [machine, *held, stack.enter_context(folder.create(job))])
        return job

    def states(self, folders: Sequence[JobFolder]) -> list[State]:
        return list(map(self._state, folders))

    def expect_change(self) -> None:
        """States are always fresh here."""

    def attend(self, folders: Sequence[JobFolder]) -> None:
        """Workers read their folders themselves."""

    def stop(self, folders: Sequence[JobFolder]) -> None:
        for folder in folders:
            self._deadlines.setdefault(folder.name, time.monotonic() + _PATIENCE_S)
            with suppress(OSError):
                folder.mark("stop")
            _signal(folder, signal.SIGTERM)

    def close(self) -> None:
        for spawner in self._spawners:
            spawner.close()

    def _pool(self, hw: str, fleet: Fleet) -> dict[int, Path]:
        """The lock file of each GPU that a config can use."""
        if found := gpus.of_kind(hw):
            return {gpu.index: _locks() / gpu.uuid for gpu in found[: fleet.gpus_per_node]}
        return {n: _locks() / f"declared-{n}" for n in range(fleet.gpus_per_node or 0)}

    def _spawn(self, folder: JobFolder, held: list[IO[bytes]]) -> None:
        if not (self._spawners and self._spawners[-1].is_alive()):
            self._spawners.append(Spawner(folder.log, detached=self._detached))
        self._spawners[-1].spawn(folder, [file.fileno() for file in held])

    def _state(self, folder: JobFolder) -> State:
        if not folder.is_held():
            return State("over", "lost its worker")
        if time.monotonic() > self._deadlines.get(folder.name, float("inf")):
            _signal(folder, signal.SIGKILL)
        return State("running")


def _locks() -> Path:
    """All of a user's workspaces on this machine take turns through it."""
    return cache_folder() / "locks" / socket.gethostname()


def _choose(free: list[int], wanted: int) -> tuple[int, ...]:
    """GPUs in which no other program holds memory come first."""
    uses = gpus.uses() if len(free) > wanted and gpus.inventory() else {}
    taken = {index: (use.memory_mib or 0) // 1024 for index, use in uses.items()}
    return tuple(sorted(sorted(free, key=lambda index: taken.get(index, 0))[:wanted]))


def _placed(job: Job, chosen: tuple[int, ...], pool: list[int]) -> Job:
    if not pool:  # An engine on the CPU sizes itself to all cores, so none is taken from it.
        return replace(job, held_gpus=0 if is_endpoint(job.launch.image) else job.launch.gpus)
    held = pool if job.whole_nodes else chosen
    server, client = cores.split(cores.usable(), [pool.index(n) for n in held], len(pool))
    job = replace(job, server_cores=server, client_cores=client)
    return replace(job, gpus=chosen, held_gpus=len(held), shared=len(held) < len(pool))


def _signal(folder: JobFolder, number: signal.Signals) -> None:
    with suppress(OSError, ValueError):
        host, pid = folder.handle.read_text().split()
        if host == socket.gethostname() and folder.is_held():  # Else the pid may be another's.
            os.kill(int(pid), number)
