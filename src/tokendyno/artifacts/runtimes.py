"""Which container runtimes work on this machine, and which of them runs an image."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from tokendyno.artifacts.prepared import DAEMONS
from tokendyno.catalog.fleet import Fleet
from tokendyno.model.capabilities import Capabilities
from tokendyno.model.failures import LaunchError

LOCAL_RUNTIMES = (*DAEMONS, "apptainer")
_PROGRAMS = {
    "docker": ("docker",),
    "podman": ("podman",),
    "apptainer": ("apptainer", "singularity"),
    "pyxis": ("enroot",),
}
IMAGE_FILES = {"apptainer": ".sif", "pyxis": ".sqsh"}


def program_of(runtime: str) -> str | None:
    return next(filter(shutil.which, _PROGRAMS[runtime]), None)


def complaint_of(runtime: str) -> str | None:
    """Why a runtime can't be used here, if it can't."""
    if runtime == "pyxis":  # It is a plugin of srun. Only the nodes must have enroot.
        return _pyxis_complaint(path) if (path := shutil.which("srun")) else "srun is not on PATH"
    if not (program := program_of(runtime)):
        return f"{_PROGRAMS[runtime][0]} is not on PATH"
    return _docker_complaint(shutil.which(program)) if runtime == "docker" else None


@cache
def _docker_complaint(program: str) -> str | None:
    silent = "Docker's daemon does not answer"
    try:
        done = subprocess.run([program, "version"], capture_output=True, text=True, timeout=30)
    except subprocess.TimeoutExpired:
        return silent
    if done.returncode:
        return (done.stderr.strip().splitlines() or [silent])[-1].rstrip(".?")
    # Podman would take Docker's flags, but needs others for GPUs.
    is_podman = "Podman" in done.stdout.partition("\n")[0]
    return "docker is only another name for podman" if is_podman else None


@cache
def _pyxis_complaint(srun: str) -> str | None:
    try:
        done = subprocess.run([srun, "--help"], capture_output=True, text=True, timeout=30)
    except subprocess.TimeoutExpired:
        return "srun does not answer"
    return None if "--container-image" in done.stdout else "srun has no --container-image"


def is_path(image: str, root: Path) -> bool:
    """Whether an image is a file or an unpacked folder, and not a name in a registry."""
    by_name = image.startswith(("/", ".", "~")) or image.endswith(tuple(IMAGE_FILES.values()))
    return by_name or os.path.exists(root / image / ".singularity.d")


def runtime_for(image: str, fleet: Fleet, can: Capabilities, root: Path) -> str:
    """The runtime of an image, which works here or may work on a cluster's nodes."""
    if can.only_containers:
        return can.runtimes[0]
    runtime = fleet.runtime or _usual_runtime(image, root, can.runtimes)
    if runtime not in can.runtimes:
        summary = f'The executor "{fleet.executor}" cannot run images with {runtime}.'
        advice = f"Give its fleet another executor, or a runtime among {', '.join(can.runtimes)}."
        raise LaunchError(f"{summary} {advice}", "missing-image")
    if not can.remote and (complaint := complaint_of(runtime)):
        summary = f'The image "{image}" can\'t be run: {complaint}.'
        advice = f'See that {runtime} works for you, or name another as the fleet\'s "runtime".'
        raise LaunchError(f"{summary} {advice}", "missing-image")
    return runtime


def _usual_runtime(image: str, root: Path, usual: tuple[str, ...]) -> str:
    if is_path(image, root):
        return "pyxis" if image.endswith(IMAGE_FILES["pyxis"]) else "apptainer"
    if found := next((runtime for runtime in usual if not complaint_of(runtime)), None):
        return found
    reasons = "; ".join(str(complaint_of(runtime)) for runtime in usual)
    summary = f'The image "{image}" needs a container runtime, and none works here: {reasons}.'
    advice = 'Install Docker, Podman or Apptainer, or name one as the fleet\'s "runtime".'
    raise LaunchError(f"{summary} {advice}", "missing-image")
