"""The nodes of the Slurm job around a worker."""

import os
import re
import socket
import subprocess
from functools import partial

from tokendyno.launch.nodes import Allocation, Node, srun_on
from tokendyno.model.failures import LaunchError


def allocation() -> Allocation | None:
    names = os.environ.get("SLURM_JOB_NODELIST")
    return Allocation(names, partial(_nodes, names)) if names else None


def _node(name: str, address: str) -> Node:
    is_here = name == os.environ.get("SLURMD_NODENAME")
    return Node(name, address, (*srun_on(name), "--cpu-bind=none"), is_here)


def _nodes(names: str) -> list[Node]:
    command = ["scontrol", "--oneliner", "show", "node", names]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        named = re.findall(r"^NodeName=(\S+).* NodeAddr=(\S+)", listing, re.MULTILINE)
        nodes = [_node(name, socket.gethostbyname(address)) for name, address in named]
        return sorted(_reachable(nodes), key=lambda node: not node.is_here)
    except (OSError, subprocess.CalledProcessError) as error:
        reason = getattr(error, "stderr", None) or error
        summary = f"The addresses of the job's nodes are unknown: {reason}"
        raise LaunchError(summary, "node-lost", is_transient=True) from None


def _reachable(nodes: list[Node]) -> list[Node]:
    """Many systems resolve their own name to loopback, which other nodes can't reach."""
    afar = [node for node in nodes if not node.address.startswith("127.")]
    if not afar:
        return nodes
    with socket.socket(type=socket.SOCK_DGRAM) as route:
        route.connect((afar[0].address, 9))  # This sends nothing. It only picks an interface.
        own = route.getsockname()[0]
    return [node if node in afar else node._replace(address=own) for node in nodes]
