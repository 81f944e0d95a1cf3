"""Checks what a sweep needs from this machine. It downloads nothing and starts nothing."""

import os
import resource
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from tokendyno.artifacts import conda, images
from tokendyno.artifacts.models import Model
from tokendyno.artifacts.resolve import Resolver, image_names, is_contained
from tokendyno.artifacts.runtimes import LOCAL_RUNTIMES, complaint_of, runtime_for
from tokendyno.catalog.fleet import Fleet
from tokendyno.launch.site import HOST
from tokendyno.machine import gpus
from tokendyno.model.case import hardware_of
from tokendyno.model.failures import LaunchError
from tokendyno.model.point import Launch

Status = Literal["ok", "warning", "error"]

_SLURM = ("sbatch", "squeue", "scancel", "scontrol", "sinfo", "srun")
_CDI_FOLDERS = ("/etc/cdi", "/var/run/cdi")
_DOCKERS_HOOKS = ("nvidia-container-runtime-hook", "nvidia-cdi-hook")
_LEAST_GB, _ROOMY_GB = 0.5, 10
_SPARE_FILES = 256


class Check(NamedTuple):
    check: str
    status: Status
    message: str
    fix: str | None = None


class Need(NamedTuple):
    """A launch that a sweep would start."""

    launch: Launch
    fleet: Fleet
    own_tokenizer: bool


def check_runtimes(needs: Sequence[Need], root: Path) -> Iterator[Check]:
    if working := [runtime for runtime in LOCAL_RUNTIMES if not complaint_of(runtime)]:
        yield Check("runtime", "ok", f"Containers can run here with {', '.join(working)}.")
    else:
        fix = "For container images, install Docker, Podman or Apptainer."
        yield Check("runtime", "warning", 'Only "host" and "conda:" images can run here.', fix)
    resolver = Resolver(root)
    wanted = {(name, n.launch.runner): n.fleet for n in needs for name in image_names(n.launch)}
    for (name, runner), fleet in wanted.items():
        try:
            yield from _check_image(name, hardware_of(runner), fleet, root)
        except LaunchError as error:
            yield from_error("runtime", error.summary)
    for launch, fleet, _ in needs:
        try:
            resolver.check_programs(launch, fleet)
        except LaunchError as error:
            yield from_error("runtime", error.summary)
        on_host = not all(map(is_contained, image_names(launch)))
        if on_host and any(s.patches for s in launch.servers) and not shutil.which("patch"):
            yield Check("runtime", "error", 'A recipe needs the program "patch".', "Install it.")


def _check_image(name: str, hw: str, fleet: Fleet, root: Path) -> Iterator[Check]:
    if name == HOST:
        return
    if not is_contained(name):
        installed = conda.is_installed(name.partition(":")[2])
        state = "is installed" if installed else "will be installed by the first run"
        yield Check("runtime", "ok", f"{name} {state}.")
        return
    runtime = runtime_for(name, fleet, root)
    if complaint := complaint_of(runtime):  # Only under Slurm, or the line above would raise.
        fix = f'See that the nodes have {runtime}, or name another as the fleet\'s "runtime".'
        yield Check("runtime", "warning", f"{runtime} can't be used here: {complaint}.", fix)
    answer = images.look_up(name, runtime, root)
    if answer and answer.refused:  # Docker Hub says so of a name that it does not have, too.
        message = f"The registry of {name} wants a login, or has no such repository."
        yield Check("runtime", "warning", message, "Check the name, and log in to the registry.")
    elif answer and not answer.digest:
        message = f"The registry of {name} does not answer."
        yield Check("runtime", "warning", message, "Check the name and the network.")
    elif not complaint:
        yield Check("runtime", "ok", f"{name} runs with {runtime}.")
    if fleet.executor == "local" and gpus.vendor() == gpus.NVIDIA:
        yield from _check_toolkit(runtime, gpus.of_kind(hw))


def _check_toolkit(runtime: str, wanted: Sequence[gpus.Gpu]) -> Iterator[Check]:
    """Docker and Podman get NVIDIA GPUs only through NVIDIA's Container Toolkit."""
    if runtime == "docker" and wanted and not any(map(shutil.which, _DOCKERS_HOOKS)):
        message = f"Docker needs {_DOCKERS_HOOKS[0]} for GPUs, which is not on PATH."
        fix = "Install the NVIDIA Container Toolkit, and restart Docker."
        yield Check("runtime", "warning", message, fix)
    if runtime == "podman":
        described = ""
        for file in (file for folder in _CDI_FOLDERS for file in Path(folder).glob("*")):
            with suppress(OSError):
                described += file.read_text(errors="replace")
        if any(gpu.uuid not in described for gpu in wanted):
            message = "Podman needs a CDI file that names each GPU by its UUID, and has none."
            fix = 'Run "sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml".'
            yield Check("runtime", "warning", message, fix)


def from_error(check: str, text: str, status: Status = "error") -> Check:
    """A check from a message whose last sentence is its fix."""
    message, joint, fix = text.rpartition(". ")
    return Check(check, status, f"{message}.", fix) if joint else Check(check, status, text)


def check_gpus(skipped: Mapping[str, str]) -> Iterator[Check]:
    """`skipped` has the reason for each runner label whose configs this machine can't run."""
    if found := gpus.inventory():
        names = [f"{g.name} ({g.memory_mib:,} MiB)" if g.memory_mib else g.name for g in found]
        counted = ", ".join(f"{names.count(name)} x {name}" for name in dict.fromkeys(names))
        yield Check("gpus", "ok", f"{counted}, driver {found[0].driver or 'unknown'}.")
    elif complaint := gpus.complaint():
        fix = "Mend the driver. After an upgrade, that often takes a reboot."
        yield Check("gpus", "warning", f"No GPU is listed, since {complaint}.", fix)
    elif gpus.vendor():
        fix = "Put nvidia-smi or amd-smi on PATH, and check the *_VISIBLE_DEVICES variables."
        yield Check("gpus", "warning", "A GPU driver is loaded, but no GPU is listed.", fix)
    else:
        yield Check("gpus", "ok", "This machine has no GPU, which CPU configs don't need.")
    for taken in gpus.busy():
        fix = "End what holds it, or turn MIG off: a launch needs whole, idle GPUs."
        yield Check("gpus", "warning", f"{taken}.", fix)
    for label, reason in skipped.items():
        fix = f'Run them on such a machine, or give "{label}" a Slurm fleet in tokendyno.yaml.'
        yield Check("gpus", "warning", f'The configs of "{label}" are skipped: {reason}.', fix)


def check_slurm(fleets: Mapping[str, Fleet]) -> Iterator[Check]:
    on_slurm = {label: fleet for label, fleet in fleets.items() if fleet.executor == "slurm"}
    if not on_slurm:
        yield Check("slurm", "ok", "No fleet uses Slurm.")
    elif missing := [name for name in _SLURM if not shutil.which(name)]:
        fix = "Run tokendyno on a login node, or load Slurm's module."
        yield Check("slurm", "error", f"Not on PATH: {', '.join(missing)}.", fix)
    else:
        yield from (_try_job(label, fleet) for label, fleet in on_slurm.items())


def _try_job(label: str, fleet: Fleet) -> Check:
    """Slurm itself judges the partition, the account and the limits. No job is queued."""
    whole = [f"--gres=gpu:{fleet.gpus_per_node}"] if fleet.gpus_per_node else []
    argv = ["sbatch", "--test-only", *whole, *fleet.queue_flags, *fleet.sbatch, "--wrap=true"]
    try:
        done = subprocess.run(argv, capture_output=True, text=True, timeout=20)
    except subprocess.TimeoutExpired:
        done = None
    if not done or "Unable to contact" in done.stderr:
        fix = 'See "scontrol ping", and check SLURM_CONF.'
        return Check("slurm", "error", "Slurm's controller does not answer.", fix)
    if not done.returncode:
        return Check("slurm", "ok", f'Slurm takes the jobs of "{label}".')
    said = "; ".join(line.split("error: ")[-1] for line in done.stderr.splitlines()[-2:])
    fix = 'Check its fleet in tokendyno.yaml against "sinfo".'
    return Check("slurm", "error", f'Slurm refuses the jobs of "{label}": {said}.', fix)


def check_models(needs: Sequence[Need], root: Path) -> Iterator[Check]:
    resolver = Resolver(root)
    if not needs:
        yield Check("model", "ok", "No config that runs here needs one.")
    for launch, fleet, own_tokenizer in needs:
        try:
            model = resolver.model(launch, fleet, own_tokenizer=own_tokenizer)
        except LaunchError as error:
            yield from_error("model", error.summary)
            continue
        yield _check_model(model, launch)


def _check_model(model: Model | None, launch: Launch) -> Check:
    if model is None:
        return Check("model", "ok", f'"{launch.model}" is left to the recipe\'s own command.')
    name, access = model.source, model.repository and model.repository.access
    if os.path.isabs(name) and model.revision:
        return Check("model", "ok", f"{name} is here.")
    if os.path.isabs(name):
        message = f"{name} is not on this machine."
        return Check("model", "warning", message, "See that the nodes have it.")
    fix = 'Check the network, HF_ENDPOINT and HF_TOKEN, or stage it under the fleet\'s "models".'
    if not access:
        return Check("model", "error", f"The hub can't be reached for {name}.", fix)
    if access == "unknown":
        message = f"The hub does not answer for {name}, so only what is cached can be used."
        return Check("model", "warning", message, fix)
    if access == "by-token" and is_contained(launch.image) and "HF_TOKEN" not in os.environ:
        message = f"{name} needs a token, and a container is not given the one that is saved here."
        return Check("model", "warning", message, "Set HF_TOKEN.")
    return Check("model", "ok", f"{name} is on the hub.")


def check_disk(folders: Iterable[tuple[Path, str]]) -> Iterator[Check]:
    """Each folder comes with the variable that moves it."""
    for folder, variable in folders:
        nearest = next(each for each in (folder, *folder.parents) if os.path.exists(each))
        free = shutil.disk_usage(nearest).free / 1e9
        message = f"{folder} has {free:,.1f} GB free."
        move = f"or set {variable} to another folder."
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            fix = f"Make {nearest} a folder that you may write, {move}"
            yield Check("disk", "error", f"{folder} can't be written.", fix)
        elif free < _ROOMY_GB:
            status: Status = "error" if free < _LEAST_GB else "warning"
            yield Check("disk", status, message, f"Free some space, {move}")
        else:
            yield Check("disk", "ok", message)


def check_open_files(conc: int) -> Iterator[Check]:
    """Only the hard limit counts, since the client and the keeper raise the soft one."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    needed = conc + _SPARE_FILES
    if limit == resource.RLIM_INFINITY:
        yield Check("open files", "ok", "There is no limit.")
    elif limit >= needed:
        yield Check("open files", "ok", f"The limit is {limit:,}, and {needed:,} are needed.")
    else:
        message = f"The limit is {limit:,}, and a concurrency of {conc:,} needs {needed:,}."
        fix = 'Raise "ulimit -Hn", as with "nofile" in /etc/security/limits.conf.'
        yield Check("open files", "error", message, fix)
