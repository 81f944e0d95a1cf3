"""The single checks: runtimes, GPUs, models, disks and open files."""

import os
import resource
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tokendyno.artifacts import conda, images, pip
from tokendyno.artifacts.models import Model
from tokendyno.artifacts.prepared import IN_POD
from tokendyno.artifacts.resolve import Resolver, image_names
from tokendyno.artifacts.runtimes import LOCAL_RUNTIMES, complaint_of, runtime_for
from tokendyno.base.errors import Diagnosis, DiagnosisStatus, from_error
from tokendyno.catalog.fleet import Fleet, other_architecture
from tokendyno.machine import gpus
from tokendyno.model.capabilities import Capabilities
from tokendyno.model.failures import LaunchError
from tokendyno.model.hardware import NVIDIA, hardware_of
from tokendyno.model.images import HOST, PIP, form_of, is_contained, spec_of
from tokendyno.model.point import Launch
from tokendyno.sweep.executors.registry import capabilities_of

_CDI_FOLDERS = ("/etc/cdi", "/var/run/cdi")
_DOCKERS_HOOKS = ("nvidia-container-runtime-hook", "nvidia-cdi-hook")
_LEAST_GB, _ROOMY_GB = 0.5, 10
_SPARE_FILES = 256


class Need(NamedTuple):
    """A launch that a sweep would start."""

    launch: Launch
    fleet: Fleet
    own_tokenizer: bool

    @property
    def can(self) -> Capabilities:
        return capabilities_of(self.fleet.executor)


def check_runtimes(needs: Sequence[Need], root: Path) -> Iterator[Diagnosis]:
    if working := [runtime for runtime in LOCAL_RUNTIMES if not complaint_of(runtime)]:
        yield Diagnosis("runtime", "ok", f"Containers can run here with {', '.join(working)}.")
    else:
        fix = "For container images, install Docker, Podman or Apptainer."
        yield Diagnosis(
            "runtime", "warning", 'Only "host", "conda:" and "pip:" images can run here.', fix
        )
    resolver = Resolver(root)
    wanted = {(name, n.launch.runner): n for n in needs for name in image_names(n.launch)}
    for (name, _), need in wanted.items():
        try:
            yield from _check_image(name, need, root)
        except LaunchError as error:
            yield from_error("runtime", error.summary)
    for need in needs:
        launch = need.launch
        try:
            resolver.check_programs(launch, need.can)
        except LaunchError as error:
            yield from_error("runtime", error.summary)
        on_host = not all(map(is_contained, image_names(launch)))
        if on_host and any(s.patches for s in launch.servers) and not shutil.which("patch"):
            yield Diagnosis(
                "runtime", "error", 'A recipe needs the program "patch".', "Install it."
            )


def _check_image(name: str, need: Need, root: Path) -> Iterator[Diagnosis]:
    if name == HOST:
        return
    if not is_contained(name):
        spec, other = spec_of(name), other_architecture(need.fleet)
        installed = (
            pip.is_installed(spec) if form_of(name) == PIP else conda.is_installed(spec, other)
        )
        state = "is installed" if installed else "will be installed by the first run"
        yield Diagnosis("runtime", "ok", f"{name} {state}.")
        return
    runtime = runtime_for(name, need.fleet, need.can, root)
    if runtime == IN_POD:  # The cluster pulls it, with its own logins.
        return
    if complaint := complaint_of(runtime):  # Only for a cluster, or the line above would raise.
        fix = f'See that the nodes have {runtime}, or name another as the fleet\'s "runtime".'
        yield Diagnosis("runtime", "warning", f"{runtime} can't be used here: {complaint}.", fix)
    answer = images.look_up(name, runtime, root)
    if answer and answer.refused:  # Docker Hub says so of a name that it does not have, too.
        message = f"The registry of {name} wants a login, or has no such repository."
        yield Diagnosis(
            "runtime", "warning", message, "Check the name, and log in to the registry."
        )
    elif answer and not answer.digest:
        message = f"The registry of {name} does not answer."
        yield Diagnosis("runtime", "warning", message, "Check the name and the network.")
    elif not complaint:
        yield Diagnosis("runtime", "ok", f"{name} runs with {runtime}.")
    if not need.can.remote and gpus.vendor() == NVIDIA:
        yield from _check_toolkit(runtime, gpus.of_kind(hardware_of(need.launch.runner)))


def _check_toolkit(runtime: str, wanted: Sequence[gpus.Gpu]) -> Iterator[Diagnosis]:
    """Docker and Podman get NVIDIA GPUs only through NVIDIA's Container Toolkit."""
    if runtime == "docker" and wanted and not any(map(shutil.which, _DOCKERS_HOOKS)):
        message = f"Docker needs {_DOCKERS_HOOKS[0]} for GPUs, which is not on PATH."
        fix = "Install the NVIDIA Container Toolkit, and restart Docker."
        yield Diagnosis("runtime", "warning", message, fix)
    if runtime == "podman":
        described = ""
        for file in (file for folder in _CDI_FOLDERS for file in Path(folder).glob("*")):
            with suppress(OSError):
                described += file.read_text(errors="replace")
        if any(gpu.uuid not in described for gpu in wanted):
            message = "Podman needs a CDI file that names each GPU by its UUID, and has none."
            fix = 'Run "sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml".'
            yield Diagnosis("runtime", "warning", message, fix)


def check_gpus(skipped: Mapping[str, str]) -> Iterator[Diagnosis]:
    """`skipped` has the reason for each runner label whose configs this machine can't run."""
    if found := gpus.inventory():
        names = [f"{g.name} ({g.memory_mib:,} MiB)" if g.memory_mib else g.name for g in found]
        counted = ", ".join(f"{names.count(name)} x {name}" for name in dict.fromkeys(names))
        yield Diagnosis("gpus", "ok", f"{counted}, driver {found[0].driver or 'unknown'}.")
    elif complaint := gpus.complaint():
        fix = "Fix the driver. After an upgrade, that often takes a reboot."
        yield Diagnosis("gpus", "warning", f"No GPU is listed, since {complaint}.", fix)
    elif gpus.vendor():
        fix = "Put nvidia-smi or amd-smi on PATH, and check the *_VISIBLE_DEVICES variables."
        yield Diagnosis("gpus", "warning", "A GPU driver is loaded, but no GPU is listed.", fix)
    else:
        yield Diagnosis("gpus", "ok", "This machine has no GPU, which CPU configs don't need.")
    for taken in gpus.busy():
        fix = "End what holds it, or turn MIG off: a launch needs whole, idle GPUs."
        yield Diagnosis("gpus", "warning", f"{taken}.", fix)
    for label, reason in skipped.items():
        fix = f'Run them on such a machine, or give "{label}" a Slurm fleet in tokendyno.yaml.'
        yield Diagnosis("gpus", "warning", f'The configs of "{label}" are skipped: {reason}.', fix)


def check_models(needs: Sequence[Need], root: Path) -> Iterator[Diagnosis]:
    resolver = Resolver(root)
    if not needs:
        yield Diagnosis("model", "ok", "No config that runs here needs one.")
    for need in needs:
        launch, fleet, own_tokenizer = need
        try:
            model = resolver.model(launch, fleet, need.can, own_tokenizer=own_tokenizer)
        except LaunchError as error:
            yield from_error("model", error.summary)
            continue
        yield _check_model(model, launch)


def _check_model(model: Model | None, launch: Launch) -> Diagnosis:
    if model is None:
        return Diagnosis("model", "ok", f'"{launch.model}" is left to the recipe\'s own command.')
    name, access = model.source, model.repository and model.repository.access
    if os.path.isabs(name) and model.revision:
        return Diagnosis("model", "ok", f"{name} is here.")
    if os.path.isabs(name):
        message = f"{name} is not on this machine."
        return Diagnosis("model", "warning", message, "See that the nodes have it.")
    fix = 'Check the network, HF_ENDPOINT and HF_TOKEN, or stage it under the fleet\'s "models".'
    if not access:
        return Diagnosis("model", "error", f"The hub can't be reached for {name}.", fix)
    if access == "unknown":
        message = f"The hub does not answer for {name}, so only what is cached can be used."
        return Diagnosis("model", "warning", message, fix)
    if access == "by-token" and is_contained(launch.image) and "HF_TOKEN" not in os.environ:
        message = f"{name} needs a token, and a container is not given the one that is saved here."
        return Diagnosis("model", "warning", message, "Set HF_TOKEN.")
    return Diagnosis("model", "ok", f"{name} is on the hub.")


def check_disk(folders: Iterable[tuple[Path, str]]) -> Iterator[Diagnosis]:
    """Each folder comes with the variable that moves it."""
    for folder, variable in folders:
        nearest = next(each for each in (folder, *folder.parents) if os.path.exists(each))
        free = shutil.disk_usage(nearest).free / 1e9
        message = f"{folder} has {free:,.1f} GB free."
        move = f"or set {variable} to another folder."
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            fix = f"Make {nearest} a folder that you may write, {move}"
            yield Diagnosis("disk", "error", f"{folder} can't be written.", fix)
        elif free < _ROOMY_GB:
            status: DiagnosisStatus = "error" if free < _LEAST_GB else "warning"
            yield Diagnosis("disk", status, message, f"Free some space, {move}")
        else:
            yield Diagnosis("disk", "ok", message)


def check_open_files(conc: int) -> Iterator[Diagnosis]:
    """Only the hard limit counts, since the client and the keeper raise the soft one."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    needed = conc + _SPARE_FILES
    if limit == resource.RLIM_INFINITY:
        yield Diagnosis("open files", "ok", "There is no limit.")
    elif limit >= needed:
        yield Diagnosis("open files", "ok", f"The limit is {limit:,}, and {needed:,} are needed.")
    else:
        message = f"The limit is {limit:,}, and a concurrency of {conc:,} needs {needed:,}."
        fix = 'Raise "ulimit -Hn", as with "nofile" in /etc/security/limits.conf.'
        yield Diagnosis("open files", "error", message, fix)
