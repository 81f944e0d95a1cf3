"""Checks what a sweep needs from this machine. It downloads nothing and changes nothing."""

import os
import resource
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from tokendyno.catalog.fleet import Fleet
from tokendyno.launch import conda, gpus, registry
from tokendyno.launch.failures import LaunchError
from tokendyno.launch.installed import PROGRAMS, complaint_of, is_path, runtime_for
from tokendyno.launch.resolve import Resolver, image_names, is_contained
from tokendyno.launch.site import DAEMONS, HOST
from tokendyno.plan.point import Launch

_SLURM = ("sbatch", "squeue", "scancel", "scontrol", "sinfo", "srun")
_LEAST_GB, _ROOMY_GB = 0.5, 10
_SPARE_FILES = 256


class Check(NamedTuple):
    check: str
    status: Literal["ok", "warning", "error"]
    message: str
    fix: str | None = None


class Need(NamedTuple):
    """A launch that a sweep would start."""

    launch: Launch
    fleet: Fleet
    own_tokenizer: bool


def check_runtimes(needs: Sequence[Need], root: Path) -> Iterator[Check]:
    working = [runtime for runtime in PROGRAMS if not complaint_of(runtime)]
    if working:
        yield Check("runtime", "ok", f"Containers can run with {', '.join(working)}.")
    else:
        fix = "For container images, install Docker, Podman or Apptainer."
        yield Check("runtime", "warning", 'Only "host" and "conda:" images can run here.', fix)
    resolver = Resolver(root)
    images = {(name, id(n.fleet)): (name, n.fleet) for n in needs for name in image_names(n.launch)}
    for name, fleet in images.values():
        if name != HOST:
            yield _check_image(name, fleet, root)
    for launch, fleet, _ in needs:
        try:
            resolver.check_programs(launch, fleet)
        except LaunchError as error:
            yield _from_error("runtime", error)
        on_host = not all(map(is_contained, image_names(launch)))
        if on_host and any(s.patches for s in launch.servers) and not shutil.which("patch"):
            yield Check("runtime", "error", 'A recipe needs the program "patch".', "Install it.")


def _check_image(name: str, fleet: Fleet, root: Path) -> Check:
    try:
        if not is_contained(name):
            when = "" if conda.is_installed(name.partition(":")[2]) else " by the first run"
            return Check("runtime", "ok", f"{name} is installed{when}.")
        runtime = runtime_for(name, fleet, root)
    except LaunchError as error:
        return _from_error("runtime", error)
    if complaint := complaint_of(runtime):
        fix = f'Install and start {runtime}, or name another as the fleet\'s "runtime".'
        if fleet.executor == "slurm":
            return Check("runtime", "warning", f"{complaint} here.", "See that the nodes have it.")
        return Check("runtime", "error", f"{runtime} can't be used: {complaint}.", fix)
    if is_path(name, root):
        found = (root / os.path.expanduser(name)).exists()
    else:
        inspect = [runtime, "image", "inspect", name]
        found = runtime in DAEMONS and not subprocess.run(inspect, capture_output=True).returncode
        answer = registry.Answer() if found else registry.ask(registry.parse(name))
        if not (found or answer.digest or answer.absent):
            fix = "Check the name and the network, and log in to the registry."
            return Check(
                "runtime", "warning", f"The registry of {name} does not answer for it.", fix
            )
        found = not answer.absent
    if not found:
        return Check("runtime", "error", f"{name} does not exist.", "Check the config's image.")
    return Check("runtime", "ok", f"{name} runs with {runtime}.")


def _from_error(check: str, error: LaunchError) -> Check:
    message, joint, fix = error.summary.rpartition(". ")
    return Check(check, "error", f"{message}.", fix) if joint else Check(check, "error", fix)


def check_gpus(skipped: Mapping[str, str]) -> Iterator[Check]:
    """`skipped` has the reason for each runner label whose configs this machine can't run."""
    found = gpus.inventory()
    if found:
        names = [gpu.name for gpu in found]
        counted = ", ".join(f"{names.count(name)} x {name}" for name in dict.fromkeys(names))
        yield Check("gpus", "ok", f"{counted}, driver {found[0].driver}.")
    elif gpus.vendor():
        fix = "Put nvidia-smi or amd-smi on PATH, and check CUDA_VISIBLE_DEVICES."
        yield Check("gpus", "warning", "A GPU driver is loaded, but no GPU is listed.", fix)
    else:
        yield Check("gpus", "ok", "This machine has no GPU, which CPU configs don't need.")
    for taken in gpus.busy():
        yield Check("gpus", "warning", f"{taken}.", "End what holds it: a launch needs idle GPUs.")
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
        return Check("slurm", "error", "Slurm does not answer.", 'See "scontrol ping".')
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
            yield _from_error("model", error)
            continue
        if model is None:
            yield Check("model", "ok", f'"{launch.model}" is left to the recipe\'s own command.')
        elif model.revision:
            where = "on the hub" if model.repository else "here"
            yield Check("model", "ok", f"{model.source} is {where}.")
        elif os.path.isabs(model.source):
            message = f"{model.source} is not on this machine."
            yield Check("model", "warning", message, "See that the nodes have it.")
        else:
            fix = 'Check the network and HF_ENDPOINT, or stage it under the fleet\'s "models".'
            yield Check("model", "error", f"The hub can't be reached for {model.source}.", fix)


def check_disk(folders: Iterable[tuple[Path, str]]) -> Iterator[Check]:
    """Each folder comes with the variable that moves it."""
    for folder, variable in folders:
        nearest = next(each for each in (folder, *folder.parents) if os.path.exists(each))
        free = shutil.disk_usage(nearest).free / 1e9
        message, move = (
            f"{folder} has {free:,.1f} GB free.",
            f"or set {variable} to another folder.",
        )
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            yield Check("disk", "error", f"{folder} can't be written.", f"Mend {nearest}, {move}")
        elif free < _ROOMY_GB:
            status: Literal["warning", "error"] = "error" if free < _LEAST_GB else "warning"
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
