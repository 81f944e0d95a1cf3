"""Which container runtimes work on this machine, and which of them runs an image."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from tokendyno.catalog.fleet import Fleet
from tokendyno.launch.failures import LaunchError
from tokendyno.launch.site import DAEMONS

PROGRAMS = {
    "docker": ("docker",),
    "podman": ("podman",),
    "apptainer": ("apptainer", "singularity"),
    "pyxis": ("enroot",),
}
IMAGE_FILES = {"apptainer": ".sif", "pyxis": ".sqsh"}


def program_of(runtime: str) -> str | None:
    return next(filter(shutil.which, PROGRAMS[runtime]), None)


def complaint_of(runtime: str) -> str | None:
    """Why a runtime can't be used here, if it can't."""
    if not (program := program_of(runtime)):
        return f"{PROGRAMS[runtime][0]} is not on PATH"
    return _docker_complaint(shutil.which(program)) if runtime == "docker" else None


@cache
def _docker_complaint(program: str) -> str | None:
    try:
        done = subprocess.run([program, "version"], capture_output=True, text=True, timeout=30)
    except subprocess.TimeoutExpired:
        return "Docker's daemon does not answer"
    said = done.stderr.strip().splitlines() or ["Docker's daemon does not answer"]
    return said[-1].rstrip(".?") if done.returncode else None


def is_path(image: str, root: Path) -> bool:
    """Whether an image is a file or an unpacked folder, and not a name in a registry."""
    by_name = image.startswith(("/", ".", "~")) or image.endswith(tuple(IMAGE_FILES.values()))
    return by_name or os.path.exists(root / image / ".singularity.d")


def runtime_for(image: str, fleet: Fleet, root: Path) -> str:
    if fleet.runtime:
        return fleet.runtime
    if is_path(image, root):
        return "pyxis" if image.endswith(IMAGE_FILES["pyxis"]) else "apptainer"
    on_slurm = fleet.executor == "slurm"
    usual = ("pyxis", "apptainer", *DAEMONS) if on_slurm else (*DAEMONS, "apptainer")
    if found := next((runtime for runtime in usual if not complaint_of(runtime)), None):
        return found
    summary = f'The image "{image}" needs a container runtime, and none works here.'
    advice = 'Install Docker, Podman or Apptainer, or name one as the fleet\'s "runtime".'
    raise LaunchError(f"{summary} {advice}", "missing-image")
