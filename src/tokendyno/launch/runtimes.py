"""Turns a command into its keeper's instructions: as it is, or wrapped for a container runtime."""

import os
import resource
import shlex
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import psutil

from tokendyno.artifacts.prepared import DAEMONS, IN_POD, Prepared
from tokendyno.artifacts.runtimes import program_of
from tokendyno.base.hubcache import hub_cache
from tokendyno.catalog.fleet import Fleet
from tokendyno.launch.command import (
    ProcessSpec,
    device_env,
    host_instructions,
    plain_instructions,
    steps_before,
    unique_name,
    unset_env,
)
from tokendyno.launch.keeper import Instructions
from tokendyno.launch.nodes import srun_on
from tokendyno.launch.patches import on_copies
from tokendyno.launch.scratch import SUFFIX
from tokendyno.machine import environment, gpus
from tokendyno.model.hardware import AMD, NVIDIA
from tokendyno.model.images import ENVIRONMENTS, HOST

WORKSPACE = "/workspace"
_MOST_TASKS = 32_768  # Podman lowers its own limit to pid_max, which is at least this.
_ALL = ("*",)  # For a runtime's own program, which keeps them from the container.
_PASSED_ON = ("HF_TOKEN", "HF_ENDPOINT", "HF_HUB_OFFLINE")
# Without these, which only images built on NVIDIA's own set, enroot gives a container no GPU.
_FOR_NVIDIA_HOOK = {
    "NVIDIA_VISIBLE_DEVICES": "all",
    "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
}


class _Inside(NamedTuple):
    """What a container is given, in no runtime's words."""

    argv: list[str]
    env: dict[str, str]
    by_name: list[str]  # The variables whose values must stay out of the command line.
    mounts: list[str]
    vendor: str | None


def instructions_for(command: ProcessSpec, prepared: Prepared, fleet: Fleet) -> Instructions:
    runtime = command.image.runtime
    if runtime in (HOST, IN_POD, *ENVIRONMENTS):
        return host_instructions(on_copies(command))
    passed = environment.matching([*_PASSED_ON, *command.secrets, *command.inherit])
    inside = _Inside(
        argv=_argv(command),
        env={"HF_HUB_CACHE": str(hub_cache())} | command.env,
        by_name=[name for name in passed if name not in command.env],
        mounts=_mounts(command, prepared, fleet),
        vendor=gpus.vendor() if command.devices else None,
    )
    wrap = _docker if runtime in DAEMONS else _apptainer if runtime == "apptainer" else _pyxis
    return wrap(command, inside, fleet.runtime_args)


def _argv(command: ProcessSpec) -> list[str]:
    """Set-up and patches must run in the server's own container, so a shell chains them."""
    lines = [
        f"{shlex.join(step['argv'])} || "
        f"{{ s=$?; echo; echo {shlex.quote(str(step['failure']))}; exit $s; }}"
        for step in steps_before(command)
    ]
    if not lines:
        return list(command.argv)
    return ["sh", "-c", "\n".join([*lines, 'exec "$@"']), "sh", *command.argv]


def _mounts(command: ProcessSpec, prepared: Prepared, fleet: Fleet) -> list[str]:
    hub_cache().mkdir(parents=True, exist_ok=True)
    # A GGUF file's folder, since the file may be the first of several parts.
    weights = [prepared.model, *(os.path.dirname(file) for file in prepared.gguf.values())]
    own = [f"{path}:{path}" for path in (hub_cache(), command.scratch)]
    staged = [path for path in weights if os.path.isabs(path) and os.path.exists(path)]
    own += [f"{path}:{path}:ro" for each in staged for path in (each, *_linked_from(each))]
    own += [f"{command.workspace}:{WORKSPACE}"] if command.workspace else []
    given = [mount if ":" in mount else f"{mount}:{mount}" for mount in fleet.mounts]
    # A target can be mounted only once, and the fleet's word counts.
    return list({Path(mount.split(":")[1]): mount for mount in (*own, *given)}.values())


def _linked_from(weights: str) -> list[str]:
    """The folders that the links among some weights lead to, as a hub snapshot's do to blobs/."""
    folders = set()
    links = list(Path(weights).rglob("*"))
    for link in links:
        if link.is_symlink() and link.exists():
            links.append(target := Path(os.path.normpath(link.parent / link.readlink())))
            folders.add(target if target.is_dir() else target.parent)
    # What lies in the cache is mounted already, and must stay writable.
    mounted = Path(weights), hub_cache()
    outside = (each for each in folders if not any(each.is_relative_to(m) for m in mounted))
    return sorted(map(str, outside))


def _each(flag: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]


def _docker(command: ProcessSpec, inside: _Inside, extra: list[str]) -> Instructions:
    program, name = command.image.runtime, unique_name()
    # The containers of one launch pass GPU memory to each other. Without the host's IPC, shared
    # process ids and each other's GPUs, they silently send it over TCP.
    given = (command.devices and command.peers) or command.devices or ()
    env = _own_among(given, command.devices, inside.vendor) | inside.env
    memory = f"--shm-size={psutil.virtual_memory().total // 2**21}m"
    argv = [program, "run", "--rm", "--name", name, "--network=host"]
    argv += [memory] if command.alone else ["--ipc=host", "--pid=host"]
    argv += _limits(program)
    argv += _devices(program, inside.vendor, given)
    if command.cores and program == "docker":  # Podman's containers inherit the keeper's cores.
        argv.append(f"--cpuset-cpus={','.join(map(str, command.cores))}")
    argv += [f"--workdir={WORKSPACE}"] if command.workspace else []
    argv += _each("--volume", inside.mounts)
    argv += _each("--env", [*(f"{key}={value}" for key, value in env.items()), *inside.by_name])
    argv += [*extra, "--entrypoint", inside.argv[0], str(command.image.source), *inside.argv[1:]]
    instructions = plain_instructions(command, argv, {}, _ALL)
    instructions["list_sockets"] = [program, "exec", name, "sh", "-c", "ls -l /proc/[0-9]*/fd"]
    instructions["remove"] = [
        program,
        "rm",
        "--force",
        *(["--time=0"] * (program == "podman")),
        name,
    ]
    return instructions


def _own_among(
    given: tuple[str, ...], own: tuple[str, ...] | None, vendor: str | None
) -> dict[str, str]:
    """A container that has only some of the host's GPUs counts them from 0."""
    if not (own and (vendor == NVIDIA or _render_nodes(given))):
        return device_env(own)
    if set(given) == set(own):
        return {}
    if all(device.startswith("GPU-") for device in own):
        return device_env(own)
    in_order = sorted(given, key=lambda device: (len(device), device))
    return device_env(tuple(str(in_order.index(device)) for device in own))


def _limits(program: str) -> list[str]:
    """RDMA needs to lock memory, and a server needs a file for each stream."""
    if program == "docker":
        return _each("--ulimit", ["memlock=-1", "stack=67108864", "nofile=65535"])
    # Podman has no daemon, so it can't grant more than its user has, though by default it tries.
    memlock, files, tasks = (
        resource.getrlimit(kind)[1]
        for kind in (resource.RLIMIT_MEMLOCK, resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC)
    )
    tasks = min(tasks, _MOST_TASKS) if tasks > 0 else _MOST_TASKS
    limits = _each("--ulimit", [f"memlock={memlock}", f"nofile={files}", f"nproc={tasks}"])
    return [*limits, "--pids-limit=-1", "--security-opt=label=disable"]


def _render_nodes(devices: tuple[str, ...]) -> list[str]:
    """The files of AMD GPUs, where amd-smi is new enough to name them all."""
    named = all(device.startswith(gpus.RENDER_NODE) for device in devices)
    return [f"/dev/dri/{device}" for device in devices] if named else []


def _devices(program: str, vendor: str | None, devices: tuple[str, ...]) -> list[str]:
    if vendor is None:
        return []
    fabric = ["--device=/dev/infiniband"] if os.path.isdir("/dev/infiniband") else []
    if vendor == AMD:
        group = "--group-add=video" if program == "docker" else "--group-add=keep-groups"
        access = [group, "--security-opt=seccomp=unconfined"]
        files = ["/dev/kfd", *(_render_nodes(devices) or ["/dev/dri"])]
        return [*(f"--device={file}" for file in files), *access, *fabric]
    if program == "docker":  # The flag's value is read as CSV, so the quotes are part of it.
        return ["--gpus", f'"device={",".join(devices)}"', *fabric]
    return [*(f"--device=nvidia.com/gpu={device}" for device in devices), *fabric]


def _apptainer(command: ProcessSpec, inside: _Inside, extra: list[str]) -> Instructions:
    program = program_of("apptainer") or "apptainer"
    argv = [program, "exec", "--cleanenv", "--no-eval", "--no-privs"]
    argv += {NVIDIA: ["--nv"], AMD: ["--rocm"], None: []}[inside.vendor]
    # --writable-tmpfs holds 64 MB by default, which one "pip install" fills. An overlay can't lie
    # on a network file system, so it goes on the node's own disk.
    writes = command.setup or command.patches or command.workspace
    overlays = [os.path.join(tempfile.gettempdir(), unique_name() + SUFFIX)] if writes else []
    argv += _each("--overlay", overlays)
    argv += ["--pwd", WORKSPACE] if command.workspace else []
    argv += [*_each("--bind", inside.mounts), *extra, str(command.image.source), *inside.argv]
    # The home folder is mounted, and the packages in it must not replace the image's.
    env = {"PYTHONNOUSERSITE": "1"} | device_env(command.devices) | inside.env
    env |= {name: os.environ[name] for name in inside.by_name}
    prefix = f"{program.upper()}ENV_"  # Singularity reads only its own.
    outside = {prefix + name: value for name, value in env.items()}
    instructions = plain_instructions(command, argv, outside, _ALL)
    instructions["scratch"] += overlays
    return instructions


def _pyxis(command: ProcessSpec, inside: _Inside, extra: list[str]) -> Instructions:
    node = command.node.name or os.environ.get("SLURMD_NODENAME", "localhost")
    mask = sum(1 << core for core in command.cores)
    argv = [*srun_on(node), f"--cpu-bind=mask_cpu:{mask:#x}" if mask else "--cpu-bind=none"]
    argv += [f"--container-image={command.image.source}"]
    argv += [f"--container-mounts={','.join(inside.mounts)}"]
    argv += [f"--container-workdir={WORKSPACE}"] if command.workspace else []
    argv += ["--container-writable", "--container-remap-root", "--no-container-mount-home"]
    # Slurm and the image both overrule inherited variables, so these are set inside.
    unset = _each("-u", unset_env(command.devices))
    env = [f"{key}={value}" for key, value in (device_env(command.devices) | inside.env).items()]
    argv += ["--no-container-entrypoint", *extra, "env", *unset, *env]
    # The shell stays, and keeps the keeper's mark when a server overwrites its own environment.
    argv += ["sh", "-c", '"$@"; exit', "sh", *inside.argv]
    hook = _FOR_NVIDIA_HOOK if inside.vendor == NVIDIA else {}
    outside = {name: value for name, value in hook.items() if name not in os.environ}
    instructions = plain_instructions(command, argv, outside, environment.NEEDED)
    instructions["detached"] = True
    return instructions
