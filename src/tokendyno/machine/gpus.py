"""This machine's GPUs: which there are, which are ours, and whether they are idle.

It asks nvidia-smi and amd-smi, which come with the drivers, so it needs no extra.
"""

import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeVar

from tokendyno.base.data import dig
from tokendyno.model.hardware import AMD, NVIDIA, is_known_gpu, needs_gpus

T = TypeVar("T")

RENDER_NODE = "renderD"
IDLE_WAIT_S = 60  # The launch before may still be handing back its memory.
_WITH_GRACE = re.compile(r"\bG[BH]\d+\b")
_IDLE_MIB = 1024  # A driver keeps some hundreds of MiB for itself.
_IDLE_PERCENT = 5


@dataclass(frozen=True, slots=True)
class Gpu:
    index: int  # As a server counts: CUDA in PCI order, or HIP.
    tool_index: int  # As the vendor's tool counts. amd-smi and HIP often differ.
    uuid: str  # The same inside a Slurm job and outside it. For AMD, the render node.
    name: str
    vendor: str
    memory_mib: int | None
    driver: str | None


class Use(NamedTuple):
    memory_mib: int | None
    percent: int | None


def _run(*argv: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(argv, capture_output=True, text=True, errors="replace", timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(argv, 1, "", str(error))


def _ask(*argv: str) -> str:
    done = _run(*argv) if shutil.which(argv[0]) else None
    return done.stdout if done and not done.returncode else ""


def _nvidia(*fields: str, of: str = "gpu") -> list[list[str]]:
    text = _ask("nvidia-smi", f"--query-{of}={','.join(fields)}", "--format=csv,noheader,nounits")
    rows = ([cell.strip() for cell in line.split(",")] for line in text.splitlines())
    return [row for row in rows if len(row) == len(fields) and row[0].isdigit()]


def _amd(*args: str) -> dict[int, dict[str, Any]]:
    """Each GPU's entry, by amd-smi's own number."""
    text = _ask("amd-smi", *args, "--json")
    start = re.search(r'^[\[{]\s*["{]', text, re.MULTILINE)  # A warning may come before it.
    try:
        found = json.loads(text[start.start() :]) if start else []
    except ValueError:
        return {}
    found = found.get("gpu_data", []) if isinstance(found, dict) else found  # Newer versions wrap.
    return {entry["gpu"]: entry for entry in found if isinstance(entry, dict) and "gpu" in entry}


def _amount(value: Any) -> int | None:
    """A figure that may be "[N/A]", "283 MB" or a mapping with its unit."""
    digits = re.match(r"\d+", str(value.get("value") if isinstance(value, dict) else value))
    return int(digits[0]) if digits else None


@cache
def _installed() -> tuple[Gpu, ...]:
    rows = _nvidia("index", "uuid", "name", "memory.total", "driver_version")
    found = [
        Gpu(int(index), int(index), uuid, name, NVIDIA, _amount(memory), driver)
        for index, uuid, name, memory, driver in rows
    ]
    return tuple(found or _amd_gpus())


def _amd_gpus() -> list[Gpu]:
    static = _amd("static", "--asic", "--vram", "--driver")
    listed = _amd("list", "-e") if static else {}  # The flag is new in ROCm 6.4.
    order = in_hip_order(static, lambda n: dig(listed.get(n), "hip_id"))
    found = []
    for index, n in enumerate(order or static):
        render, driver = str(dig(listed.get(n), "render")), dig(static[n], "driver", "version")
        uuid = render if render.startswith(RENDER_NODE) else str(index)
        name = str(dig(static[n], "asic", "market_name"))
        memory = _amount(dig(static[n], "vram", "size"))
        found.append(Gpu(index, n, uuid, name, AMD, memory, None if driver == "N/A" else driver))
    return found


def in_hip_order(found: Iterable[T], hip_id: Callable[[T], Any]) -> list[T]:
    """AMD's tools list GPUs by PCI address. HIP counts them by their ids, with no gaps.

    A GPU that a Slurm job may not use has no id, and leaves a gap.
    """
    return sorted((gpu for gpu in found if isinstance(hip_id(gpu), int)), key=hip_id)


def complaint() -> str | None:
    """What a vendor's tool says, if it is installed and fails."""
    for argv in (("nvidia-smi", "--list-gpus"), ("amd-smi", "list")):
        if shutil.which(argv[0]) and (done := _run(*argv)).returncode:
            said = (done.stdout + done.stderr).strip().partition("\n")[0].rstrip(".")
            return f"{argv[0]} fails: {said or f'its exit status is {done.returncode}'}"
    return None


def split_mask(value: str) -> list[str]:
    """The GPUs in a value of CUDA_VISIBLE_DEVICES or its like."""
    parts = (part.strip() for part in value.split(","))
    return [part for part in parts if part not in ("", "-1", "NoDevFiles")]


def _mask(variable: str) -> list[str] | None:
    return split_mask(os.environ[variable]) if variable in os.environ else None


def _visible() -> list[str] | None:
    """Slurm sets both vendors' variables on any node, so only this vendor's count."""
    if vendor() != AMD:
        return _mask("CUDA_VISIBLE_DEVICES")
    outer = _mask("ROCR_VISIBLE_DEVICES")
    inner = _mask(f"{'HIP' if 'HIP_VISIBLE_DEVICES' in os.environ else 'CUDA'}_VISIBLE_DEVICES")
    if outer is None or inner is None or inner == outer:  # Slurm gives both the same value.
        return inner if outer is None else outer
    return [outer[int(at)] for at in inner if at.isdigit() and int(at) < len(outer)]


def _named(device: str) -> Gpu | None:
    for gpu in _installed():
        if device == str(gpu.index) or (device.startswith("GPU-") and gpu.uuid.startswith(device)):
            return gpu
    return None


def inventory() -> tuple[Gpu, ...]:
    """The GPUs that this process may use."""
    visible = _visible()
    return _installed() if visible is None else tuple(filter(None, map(_named, visible)))


def devices(indices: Sequence[int] | None = None, *, by_uuid: bool = False) -> list[str]:
    """How to name the given GPUs, or else all of ours, to a server or a container runtime.

    A daemon outside a Slurm job counts GPUs differently from the job, so it needs their UUIDs.
    """
    names = _visible() if indices is None else list(map(str, indices))
    if names is None:
        names = [str(gpu.index) for gpu in _installed()]
    return [gpu.uuid if by_uuid and (gpu := _named(name)) else name for name in names]


def tool_numbers(indices: Sequence[int]) -> list[str]:
    """How the given GPUs are numbered in a log of nvidia-smi or amd-smi."""
    return [str(gpu.tool_index if (gpu := _named(str(n))) else n) for n in indices]


def vendor() -> str | None:
    drivers = {NVIDIA: "/dev/nvidiactl", AMD: "/dev/kfd"}
    loaded = (name for name, device in drivers.items() if os.path.exists(device))
    return _installed()[0].vendor if _installed() else next(loaded, None)


def of_kind(hw: str) -> tuple[Gpu, ...]:
    """The GPUs that a config runs on. A label that names no known GPU takes whatever there is."""
    hw = hw.lower()
    if not is_known_gpu(hw):
        return inventory() if needs_gpus(hw) else ()
    return tuple(gpu for gpu in inventory() if _is_a(gpu.name, hw))


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", name.lower())


def _is_a(name: str, hw: str) -> bool:
    if hw.startswith("rtx"):  # "rtx6000pro" is an "RTX PRO 6000".
        return all(part in name.lower() for part in re.findall(r"[a-z]+|\d+", hw))
    # Some drivers call an MI355X an "MI355 OAM".
    return hw.removesuffix("x") in (word.removesuffix("x") for word in _words(name))


def other_kind(hw: str, names: Sequence[str]) -> str | None:
    """The name of a node's GPUs, if they are surely not the kind that a config is for."""
    hw = hw.lower()
    if not is_known_gpu(hw) or any(_is_a(name, hw) for name in names):
        return None
    return next((name for name in names if any(map(is_known_gpu, _words(name)))), None)


def lacks(hw: str, count: int = 1) -> str | None:
    """Why a config can't run on this machine's GPUs, if it can't."""
    if not needs_gpus(hw):
        return None
    have = len(of_kind(hw))
    if have >= max(count, 1):
        return None
    if have:
        return f"it needs {count} {hw.upper()} GPUs, and this machine has {have}"
    if is_known_gpu(hw):
        return f"this machine has no {hw.upper()}"
    return f'this machine has no GPU; if "{hw}" needs none, name its runner "cpu-{hw}"'


def _nvidia_uses() -> dict[int, Use]:
    """Beside a Grace CPU, Linux caches files in a GPU's memory, so only programs' shares count."""
    rows = _nvidia("index", "memory.used", "utilization.gpu")
    found = {int(index): Use(_amount(memory), _amount(busy)) for index, memory, busy in rows}
    shared = [gpu for gpu in _installed() if _WITH_GRACE.search(gpu.name) and gpu.index in found]
    programs = _nvidia("pid", "gpu_uuid", "used_memory", of="compute-apps") if shared else []
    for gpu in shared:
        held = sum(_amount(memory) or 0 for _, uuid, memory in programs if uuid == gpu.uuid)
        found[gpu.index] = found[gpu.index]._replace(memory_mib=held)
    return found


def uses() -> dict[int, Use]:
    if vendor() == NVIDIA:
        return _nvidia_uses()
    entries = _amd("metric", "--mem-usage", "--usage")
    return {
        gpu.index: Use(
            _amount(dig(entries.get(gpu.tool_index), "mem_usage", "used_vram")),
            _amount(dig(entries.get(gpu.tool_index), "usage", "gfx_activity")),
        )
        for gpu in _installed()
    }


def busy(indices: Sequence[int] | None = None) -> list[str]:
    """A phrase for each of the given GPUs, or else of ours, that a launch would not have whole."""
    wanted = [gpu.index for gpu in inventory()] if indices is None else indices
    ours = {index: use for index, use in (uses() if wanted else {}).items() if index in wanted}
    phrases = [
        f"GPU {index} has {use.memory_mib or 0:,} MiB in use and is {use.percent or 0}% busy"
        for index, use in ours.items()
        if (use.memory_mib or 0) > _IDLE_MIB or (use.percent or 0) > _IDLE_PERCENT
    ]
    if vendor() == NVIDIA and any(use.percent is None for use in ours.values()):
        # A server would get one slice, and its figures would pass for the whole GPU's.
        split = (int(n) for n, mode in _nvidia("index", "mig.mode.current") if mode == "Enabled")
        phrases += [f"GPU {index} is split by MIG" for index in split if index in ours]
    return phrases


def busy_after_wait(
    indices: Sequence[int] | None, seconds: float, stopped: Callable[[float], object]
) -> list[str]:
    """What is still busy after a wait. `stopped` pauses, and says whether to give up."""
    deadline = time.monotonic() + seconds
    while (taken := busy(indices)) and time.monotonic() < deadline:
        if stopped(0.5):
            break
    return taken
