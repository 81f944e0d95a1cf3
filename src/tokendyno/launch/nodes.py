"""The machines that a launch may use: this one, or the nodes of the Slurm job around it."""

import os
import re
import socket
import subprocess
import threading
from collections.abc import Sequence
from typing import NamedTuple

from tokendyno.machine import gpus
from tokendyno.model.failures import LaunchError


class Node(NamedTuple):
    name: str | None = None  # None: this machine, reached without Slurm.
    address: str = "127.0.0.1"

    @property
    def prefix(self) -> tuple[str, ...]:
        """What runs a command on this node, with the job's GPUs and standard input."""
        return (*srun_on(self.name), "--cpu-bind=none") if self.name else ()

    @property
    def is_here(self) -> bool:
        return self.name in (None, os.environ.get("SLURMD_NODENAME"))


def srun_on(node: str) -> tuple[str, ...]:
    one_task = ("--nodes=1", "--ntasks=1", "--ntasks-per-node=1", f"--nodelist={node}")
    return ("srun", "--overlap", "--quiet", "--mpi=none", "--export=ALL", *one_task)


def job_nodes() -> list[Node]:
    """The job's nodes, with the one that runs this process first."""
    command = ["scontrol", "--oneliner", "show", "node", os.environ["SLURM_JOB_NODELIST"]]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        named = re.findall(r"^NodeName=(\S+).* NodeAddr=(\S+)", listing, re.MULTILINE)
        nodes = [Node(name, socket.gethostbyname(address)) for name, address in named]
        return sorted(_reachable(nodes), key=lambda node: not node.is_here)
    except (OSError, subprocess.CalledProcessError) as error:
        reason = getattr(error, "stderr", None) or error
        summary = f"The addresses of the job's nodes are unknown: {reason}"
        raise LaunchError(summary, "node-lost", passing=True) from None


def _reachable(nodes: list[Node]) -> list[Node]:
    """Many systems resolve their own name to loopback, which other nodes can't reach."""
    afar = [node for node in nodes if not node.address.startswith("127.")]
    if not afar:
        return nodes
    with socket.socket(type=socket.SOCK_DGRAM) as route:
        route.connect((afar[0].address, 9))  # This sends nothing. It only picks an interface.
        own = route.getsockname()[0]
    return [node if node in afar else Node(node.name, own) for node in nodes]


def wait_until_idle(indices: Sequence[int] | None, stop: threading.Event) -> None:
    """Wait for the given GPUs of this machine, or else for all of ours."""
    _require_idle(gpus.busy_after_wait(indices, gpus.IDLE_WAIT_S, stop.wait), "Its GPUs")


def _require_idle(busy: Sequence[str], whose: str) -> None:
    if busy:
        tool = "amd-smi process" if gpus.vendor() == gpus.AMD else "nvidia-smi"
        summary = f'{whose} are not idle: {"; ".join(busy)}. "{tool}" shows what holds them.'
        raise LaunchError(summary, "gpus-busy", passing=True)


def check_gpus(node: Node, hw: str, names: Sequence[str], busy: Sequence[str]) -> None:
    """Refuse a node whose GPUs would give figures that are not the config's."""
    whose = f"The GPUs of {node.name or socket.gethostname()}"
    if found := gpus.other_kind(hw, names):
        summary = f"{whose} are {found}, and the config is for {hw.upper()}."
        advice = "Give its fleet a partition, or a --constraint, that has only those."
        raise LaunchError(f"{summary} {advice}", "wrong-gpu")
    _require_idle(busy, whose)
