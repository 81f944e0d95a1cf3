"""Runs each worker as a Slurm job, and follows them all with one call of squeue.

A job is known by its name, which is fixed before sbatch is called. So a controller that dies just
after submitting loses no job. Nothing here needs sacct, which many clusters lack.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import IO, ClassVar

from msgspec.structs import replace

from tokendyno.base.errors import Diagnosis, Failure
from tokendyno.catalog.fleet import Fleet, other_architecture
from tokendyno.launch.nodes import Allocation
from tokendyno.launch.placement import USUAL_GPUS_PER_NODE, nodes_needed
from tokendyno.model.capabilities import Capabilities
from tokendyno.model.case import Case
from tokendyno.model.hardware import needs_gpus
from tokendyno.sweep.executors import slurm_nodes
from tokendyno.sweep.executors.protocol import State
from tokendyno.sweep.jobs import events
from tokendyno.sweep.jobs.job import Job, JobFolder

_PROGRAMS = ("sbatch", "squeue", "scancel", "scontrol", "sinfo", "srun")
_SHORTEST_POLL_S, _LONGEST_POLL_S = 0.5, 15
_OUTAGE_S = 900  # How long squeue may fail, as it does while Slurm's controller restarts.
_FULL_QUEUE_S = 30
_MOST_NAMES = 1000  # More may not fit in one argument, so then every job is listed.

_ENDINGS = {
    "CANCELLED": State("over", "was cancelled", disturbed=True),
    "PREEMPTED": State("over", "was pre-empted", disturbed=True),
    "TIMEOUT": State("over", "timed out (see the fleet's time-limit)", disturbed=True),
    "DEADLINE": State("over", "passed its deadline", disturbed=True),
    "NODE_FAIL": State("over", "lost a node", disturbed=True),
    "BOOT_FAIL": State("over", "lost a node, which did not boot", disturbed=True),
    "OUT_OF_MEMORY": State("over", "ran out of memory (add --mem to the fleet's sbatch)"),
    "FAILED": State("over", "lost its worker"),
    "COMPLETED": State("over", "lost its worker"),
}
_WAITING = ("PENDING", "CONFIGURING", "REQUEUE", "EXPEDITING", "RESV_DEL_HOLD", "SPECIAL_EXIT")
_FORGOTTEN = State("over", "is no longer known to Slurm")
_UNHEARD = State("queued", "no word from Slurm")
_QUEUE_IS_FULL = re.compile(r"MaxSubmit|GrpSubmit")
_MAY_HAVE_ARRIVED = re.compile(r"Socket timed out|temporarily|Unable to contact|Zero Bytes")
# These would hide jobs from squeue, leak from an allocation around this process into the job, or
# give a job or its steps other CPUs and GPUs than it asks for.
_MISLEADING = re.compile(
    r"SQUEUE_|SCANCEL_|SINFO_|SRUN_|SLURM_(?!CONF|JWT|CLUSTERS$)"
    r"|SBATCH_(GPUS|GRES$|CPUS_|TRES_PER|EXCLUSIVE|OVERCOMMIT|ARRAY|WAIT$|CLUSTERS|ERROR)"
)
# Slurm 24.11 holds each step to the job's --cpus-per-task, even where the job has a whole node.
_SCRIPT = "#!/bin/sh\nunset SLURM_CPUS_PER_TASK SLURM_TRES_PER_TASK\nexec {}\n"


class Slurm:
    can: ClassVar[Capabilities] = Capabilities(
        title="Slurm",
        runtimes=("pyxis", "apptainer", "docker", "podman"),
        remote=True,
        outlives_controller=True,
        preemptible=True,
        poll_seconds=0.2,  # Journals on a shared file system are dearer to read.
    )

    @staticmethod
    def allocation() -> Allocation | None:
        return slurm_nodes.allocation()

    @staticmethod
    def obstacle(case: Case, fleet: Fleet) -> str | None:
        """Slurm judges that itself, when it is given the job."""
        return None

    @staticmethod
    def diagnose(fleets: Mapping[str, Fleet]) -> Iterator[Diagnosis]:
        if not fleets:
            yield Diagnosis("slurm", "ok", "No fleet uses Slurm.")
        elif missing := [name for name in _PROGRAMS if not shutil.which(name)]:
            fix = "Run tokendyno on a login node, or load Slurm's module."
            yield Diagnosis("slurm", "error", f"Not on PATH: {', '.join(missing)}.", fix)
        else:
            yield from (_try_job(label, fleet) for label, fleet in fleets.items())

    def __init__(self, *, detached: bool = False, same_nodes: bool = False) -> None:
        self._same_nodes = same_nodes
        self._first: JobFolder | None = None
        self._states: dict[str, State] = {}
        self._unwanted: set[str] = set()  # Each poll cancels those that are still going.
        self._changed = time.monotonic()
        self._failing_since: float | None = None
        self._polled = self._refused = float("-inf")

    def start(self, folder: JobFolder, job: Job, fleet: Fleet) -> Job | None:
        if time.monotonic() < self._refused + _FULL_QUEUE_S:
            return None
        if other_architecture(fleet) and not fleet.python:
            fix = 'Install tokendyno on one, and give that Python as the fleet\'s "python".'
            raise Failure(f"Its nodes are {fleet.architecture}, and can't run this Python. {fix}")
        job, resources = _placed(job, fleet)
        own = [f"--job-name={_name(folder)}", f"--chdir={folder.path}", "--output=worker.log"]
        argv = ["sbatch", *resources, *self._pinning(), *fleet.sbatch, *own, "--parsable"]
        python = os.path.expanduser(fleet.python or sys.executable)
        worker = [python, "-P", "-m", "tokendyno.sweep.worker.main", str(folder.path)]
        with folder.create(job) as lock:
            done = _call(argv, _SCRIPT.format(shlex.join(worker)), lock)
        if done.returncode and not _MAY_HAVE_ARRIVED.search(done.stderr):
            folder.withdraw()
            if _QUEUE_IS_FULL.search(done.stderr) and self._first:
                self._refused = time.monotonic()
                return None
            raise Failure(f"Slurm refused its job. Check its fleet.\n  | {done.stderr.strip()}")
        self._first = self._first or folder
        self._states[folder.name] = State("queued")
        self.expect_change()
        folder.handle.write_text(done.stdout.strip().partition(";")[0])
        return job

    def states(self, folders: Sequence[JobFolder]) -> list[State]:
        # The longer nothing has changed, the less often Slurm's controller is asked.
        now = time.monotonic()
        pause = min(max((now - self._changed) / 5, _SHORTEST_POLL_S), _LONGEST_POLL_S)
        if folders and now >= self._polled + pause:
            self._poll(folders)
        return [self._states.get(folder.name, _UNHEARD) for folder in folders]

    def expect_change(self) -> None:
        self._changed = time.monotonic()

    def attend(self, folders: Sequence[JobFolder]) -> None:
        """Workers read their folders themselves."""

    def stop(self, folders: Sequence[JobFolder]) -> None:
        for folder in folders:  # This also ends a job that is only now arriving.
            with suppress(OSError):
                folder.mark("stop")
        self._unwanted |= {folder.name for folder in folders}
        if folders:
            self._poll(folders)
        self.expect_change()

    def close(self) -> None:
        """Jobs need nothing of this process."""

    def _poll(self, folders: Sequence[JobFolder]) -> None:
        arriving = {f.name for f in folders if f.name not in self._states and f.is_held()}
        listed = _squeue(folders)
        self._polled = time.monotonic()
        if listed is None:
            self._failing_since = self._failing_since or self._polled
            if self._polled > self._failing_since + _OUTAGE_S:
                raise Failure('squeue keeps failing. The jobs go on; "tokendyno run" adopts them.')
            return
        self._failing_since = None
        unwanted = (listed.get(_name(f)) for f in folders if f.name in self._unwanted)
        if ids := [id_ for id_, state in filter(None, unwanted) if state.phase != "over"]:
            _call(["scancel", *ids])
        for folder in (folder for folder in folders if folder.name not in arriving):
            _, state = listed.get(_name(folder), ("", _FORGOTTEN))
            if state != self._states.get(folder.name):
                self._states[folder.name] = state
                self.expect_change()

    def _pinning(self) -> list[str]:
        told = events.read(self._first.journal)[0] if self._same_nodes and self._first else []
        nodes = next((e.nodes for e in told if isinstance(e, events.Booting)), None)
        return [f"--nodelist={nodes}"] if nodes else []


def _name(folder: JobFolder) -> str:
    return f"tokendyno-{folder.name}"


def _placed(job: Job, fleet: Fleet) -> tuple[Job, list[str]]:
    """The job with what it holds, and the flags that ask for it."""
    launch = job.launch
    on_cpu = not (needs_gpus(job.hw) or fleet.gpus_per_node)
    cpus, listed_gpus = _node_size(fleet.partition)
    node_gpus = fleet.gpus_per_node or (None if on_cpu else listed_gpus) or USUAL_GPUS_PER_NODE
    nodes = nodes_needed(launch, node_gpus)
    if not on_cpu:  # The worker must place roles as they were counted here.
        job = replace(job, fleet=job.fleet | {"gpus-per-node": node_gpus})
    gpus = node_gpus if nodes > 1 else launch.gpus
    asked = job.whole_nodes or "--exclusive" in fleet.sbatch
    whole = asked or nodes > 1 or (gpus >= node_gpus and not on_cpu)
    # A requeued job would come back unseen. The controller tries it again itself.
    flags = [f"--nodes={nodes}", "--ntasks-per-node=1", "--no-requeue", "--export=ALL"]
    flags += fleet.queue_flags
    flags += [] if on_cpu else _gpu_flags(gpus, " ".join(fleet.sbatch))
    if whole:
        flags.append("--exclusive")
    elif cpus and not on_cpu and not any(re.match("-c|--cpus-per", f) for f in fleet.sbatch):
        # Slurm's default, one CPU, would starve both the engine and the client.
        flags.append(f"--cpus-per-task={max(1, cpus * gpus // node_gpus)}")
    if whole and gpus < node_gpus and not on_cpu:  # Slurm hands it all GPUs, and it uses some.
        job = replace(job, gpus=tuple(range(gpus)))
    held = nodes * node_gpus if whole and not on_cpu else launch.gpus
    return replace(job, held_gpus=held, shared=not whole, whole_nodes=whole), flags


def _gpu_flags(gpus: int, own_flags: str) -> list[str]:
    """Slurm keeps only the last --gres, and 26.05 refuses GPUs that are asked for in two ways."""
    if re.search(r"(^| )(-G|--gpus|--gres[= ]\S*\bgpu\b)", own_flags):
        return []
    other_gres = re.search(r"--gres[= ]", own_flags)
    return [f"--gpus-per-node={gpus}" if other_gres else f"--gres=gpu:{gpus}"]


@cache
def _node_size(partition: str | None) -> tuple[int | None, int | None]:
    """The CPUs and GPUs of a partition's smallest node, preferring those that have GPUs."""
    chosen = [f"--partition={partition}"] if partition else []
    listing = _call(["sinfo", "--noheader", "--exact", "--format=%P|%c|%G", *chosen]).stdout
    sizes = [
        (int(cpus), sum(map(int, re.findall(r"\bgpu(?::[^:,(]+)?:(\d+)", gres))))
        for name, cpus, gres in re.findall(r"^(.*)\|(\d+)\+?\|(.*)$", listing, re.MULTILINE)
        if partition or name.endswith("*")  # The default partition.
    ]
    cpus, gpus = min(sizes, key=lambda size: (not size[1], size), default=(0, 0))
    return cpus or None, gpus or None


def _squeue(folders: Sequence[JobFolder]) -> dict[str, tuple[str, State]] | None:
    """The id and state of each job by its name, or None if Slurm does not answer."""
    named = [f"--name={','.join(map(_name, folders))}"] if len(folders) <= _MOST_NAMES else []
    shown = ["--noheader", "--all", "--states=all", "--format=%j|%i|%T|%r"]
    done = _call(["squeue", *shown, *named])
    if done.returncode:
        return None
    rows = re.findall(r"^(\S+?)\|(\S+?)\|(\w+)\|(.*)$", done.stdout, re.MULTILINE)
    return {name: (id_, state_of(state, reason)) for name, id_, state, reason in rows}


def state_of(code: str, reason: str) -> State:
    if code.startswith(_WAITING):
        return State("queued", "" if reason == "None" else reason)
    return _ENDINGS.get(code, State("running"))


def _call(
    argv: list[str], script: str = "", lock: IO[bytes] | None = None
) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            argv,
            input=script,
            env={name: value for name, value in os.environ.items() if not _MISLEADING.match(name)},
            capture_output=True,
            text=True,
            errors="replace",
            pass_fds=[lock.fileno()] if lock else [],
            start_new_session=True,  # Ctrl-C must not cut a submission in half.
        )
    except FileNotFoundError:
        raise Failure(f"Slurm's {argv[0]} is not on PATH. Run this on a login node.") from None


def _try_job(label: str, fleet: Fleet) -> Diagnosis:
    """Slurm itself judges the partition, the account and the limits. No job is queued."""
    whole = [f"--gres=gpu:{fleet.gpus_per_node}"] if fleet.gpus_per_node else []
    argv = ["sbatch", "--test-only", *whole, *fleet.queue_flags, *fleet.sbatch, "--wrap=true"]
    try:
        done = subprocess.run(argv, capture_output=True, text=True, timeout=20)
    except subprocess.TimeoutExpired:
        done = None
    if not done or "Unable to contact" in done.stderr:
        fix = 'See "scontrol ping", and check SLURM_CONF.'
        return Diagnosis("slurm", "error", "Slurm's controller does not answer.", fix)
    if not done.returncode:
        return Diagnosis("slurm", "ok", f'Slurm takes the jobs of "{label}".')
    said = "; ".join(line.split("error: ")[-1] for line in done.stderr.splitlines()[-2:])
    fix = 'Check its fleet in tokendyno.yaml against "sinfo".'
    return Diagnosis("slurm", "error", f'Slurm refuses the jobs of "{label}": {said}.', fix)
