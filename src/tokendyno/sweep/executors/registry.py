"""The executors, by the names that a fleet gives them."""

from collections.abc import Mapping

from tokendyno.model.capabilities import Capabilities
from tokendyno.sweep.executors.kubernetes import Kubernetes
from tokendyno.sweep.executors.launcher import Launcher
from tokendyno.sweep.executors.local import Local
from tokendyno.sweep.executors.protocol import Executor
from tokendyno.sweep.executors.slurm import Slurm

Executors = Mapping[str, Executor]

EXECUTORS: Mapping[str, type[Executor]] = {
    "local": Local,
    "slurm": Slurm,
    "kubernetes": Kubernetes,
    "launcher": Launcher,
}


def capabilities_of(executor: str) -> Capabilities:
    return EXECUTORS[executor].can


def executors_for(*, detached: bool = False, same_nodes: bool = False) -> Executors:
    return {
        name: kind(detached=detached, same_nodes=same_nodes) for name, kind in EXECUTORS.items()
    }
