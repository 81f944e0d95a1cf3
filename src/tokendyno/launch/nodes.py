"""The machines that a launch may use, and whether their GPUs are fit for it."""

import socket
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tokendyno.machine import gpus
from tokendyno.model.failures import LaunchError
from tokendyno.model.hardware import AMD


class Node(NamedTuple):
    name: str | None = None  # None: this machine, reached directly.
    address: str = "127.0.0.1"
    prefix: tuple[str, ...] = ()  # What runs a command on it, with the job's GPUs and input.
    is_here: bool = True
    containers: Mapping[str, tuple[str, ...]] = {}  # The prefix for each image, if it has its own.

    def running(self, image: str) -> "Node":
        return self._replace(prefix=self.containers.get(image, self.prefix))


class Allocation(NamedTuple):
    """The nodes that a cluster has given to the job around this process."""

    name: str  # As the cluster writes their list.
    nodes: Callable[[], list[Node]]  # With the one that runs this process first.
    has_containers: bool = False  # Then even one node is reached through them.


def srun_on(node: str) -> tuple[str, ...]:
    one_task = ("--nodes=1", "--ntasks=1", "--ntasks-per-node=1", f"--nodelist={node}")
    return ("srun", "--overlap", "--quiet", "--mpi=none", "--export=ALL", *one_task)


def wait_until_idle(indices: Sequence[int] | None, stop: threading.Event) -> None:
    """Wait for the given GPUs of this machine, or else for all of ours."""
    _require_idle(gpus.busy_after_wait(indices, gpus.IDLE_WAIT_S, stop.wait), "Its GPUs")


def _require_idle(busy: Sequence[str], whose: str) -> None:
    if busy:
        tool = "amd-smi process" if gpus.vendor() == AMD else "nvidia-smi"
        summary = f'{whose} are not idle: {"; ".join(busy)}. "{tool}" shows what holds them.'
        raise LaunchError(summary, "gpus-busy", is_transient=True)


def check_gpus(node: Node, hw: str, names: Sequence[str], busy: Sequence[str]) -> None:
    """Refuse a node whose GPUs would give figures that are not the config's."""
    whose = f"The GPUs of {node.name or socket.gethostname()}"
    if found := gpus.other_kind(hw, names):
        summary = f"{whose} are {found}, and the config is for {hw.upper()}."
        advice = (
            "Give its fleet a partition, a --constraint or a node-selector that has only those."
        )
        raise LaunchError(f"{summary} {advice}", "wrong-gpu")
    _require_idle(busy, whose)
