"""One process with every slot filled, and the instructions that run it outside a container."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tokendyno.artifacts.prepared import DAEMONS, IN_POD, Image, search_path
from tokendyno.launch.keeper import Health, Instructions, Step
from tokendyno.launch.nodes import Node
from tokendyno.launch.site import Site
from tokendyno.machine import environment, gpus
from tokendyno.model.hardware import AMD, hardware_of, needs_gpus
from tokendyno.model.images import CONDA, ENVIRONMENTS
from tokendyno.model.point import Launch, Patch

_PATCH = ("patch", "-p1", "-N", "-t")  # Never ask, and never take a patch for a reversed one.


@dataclass(frozen=True, slots=True, kw_only=True)
class ProcessSpec:
    image: Image
    argv: tuple[str, ...]
    env: dict[str, str]
    secrets: tuple[str, ...] = ()
    inherit: tuple[str, ...] = ()
    setup: tuple[tuple[str, ...], ...] = ()
    patches: tuple[Patch, ...] = ()
    cwd: Path
    log: Path
    scratch: Path
    node: Node
    devices: tuple[str, ...] | None  # None: it is not confined, as on a machine with no GPU.
    cores: tuple[int, ...] = ()
    health: Health | None = None
    alone: bool = True  # Whether it is its launch's only process.
    peers: tuple[str, ...] = ()  # All of its launch's GPUs on its node.
    private: bool = False  # Whether its log may quote a user's text.
    workspace: Path | None = None  # What a container sees as /workspace, and starts in.


def unique_name() -> str:
    return f"tokendyno-{os.urandom(6).hex()}"


def steps_before(command: ProcessSpec) -> list[Step]:
    """Set-up comes before the patches, since it may install what they change."""
    steps = [
        Step(argv=list(argv), failure=f"tokendyno: set-up step {number} failed.")
        for number, argv in enumerate(command.setup, 1)
    ]
    for number, patch in enumerate(command.patches, 1):
        file = command.scratch / f"{number}.patch"
        file.write_text(patch.content, encoding="utf-8")
        argv = [*_PATCH, "-d", patch.dir, "-i", str(file)]
        steps.append(Step(argv=argv, failure=f"tokendyno: patch {patch.file} failed."))
    return steps


def gpu_pool(
    launch: Launch, site: Site, image: Image, of_node: list[str]
) -> tuple[str, ...] | None:
    """The GPUs that a launch may use on a node, which has `of_node` for this process."""
    if not (needs_gpus(hardware_of(launch.runner)) or site.fleet.gpus_per_node):
        return None
    if site.gpus is None:
        return tuple(of_node) or None
    return tuple(gpus.devices(site.gpus, by_uuid=image.runtime in DAEMONS)) or None


def device_env(devices: tuple[str, ...] | None) -> dict[str, str]:
    if devices is None:
        return {}
    listed = ",".join(devices)
    if gpus.vendor() == AMD:  # vLLM wants the two to agree.
        return {"HIP_VISIBLE_DEVICES": listed, "CUDA_VISIBLE_DEVICES": listed}
    return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": listed}


def unset_env(devices: tuple[str, ...] | None) -> tuple[str, ...]:
    """Variables that Slurm sets, and that would renumber the GPUs that `device_env` names."""
    return () if devices is None else ("ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")


def plain_instructions(
    command: ProcessSpec, argv: list[str], env: dict[str, str], inherit: Iterable[str]
) -> Instructions:
    unset = dict.fromkeys(
        [*unset_env(command.devices), *environment.matching(environment.WITHHELD)]
    )
    return Instructions(
        steps=[Step(argv=argv, failure=None)],
        inherit=[*inherit, *command.secrets, *command.inherit],
        env={**unset, **env},
        cwd=str(command.cwd),
        log=str(command.log),
        scratch=[str(command.scratch)],
        mark=unique_name(),
        secrets=list(command.secrets),
        cores=list(command.cores),
        health=command.health,
        private=command.private,
        detached=False,
        list_sockets=[],
        remove=[],
    )


def host_instructions(command: ProcessSpec) -> Instructions:
    image = command.image
    env = {"PATH": search_path(image)} | device_env(command.devices)
    inherit = [*environment.NEEDED, *environment.COMPARED]
    if image.runtime in ENVIRONMENTS:
        home = "CONDA_PREFIX" if image.runtime == CONDA else "VIRTUAL_ENV"
        env |= {home: str(image.source), "PYTHONNOUSERSITE": "1"}
    elif image.runtime == IN_POD:  # The variables around its keeper are its image's own.
        inherit = ["*"]
        del env["PATH"]
    instructions = plain_instructions(command, list(command.argv), env | command.env, inherit)
    instructions["steps"][:0] = steps_before(command)
    return instructions
