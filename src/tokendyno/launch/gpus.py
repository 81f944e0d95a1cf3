"""This machine's GPUs: which there are, which are ours, and whether they are idle.

It asks nvidia-smi and amd-smi, which come with the drivers, so it needs no extra.
"""

import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

NVIDIA = "nvidia"
AMD = "amd"
NONE = "cpu"  # The hw of a config that needs no GPU.
# Slurm sets all three to the same value. Elsewhere the later ones count within the earlier.
_VISIBLE = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
_KNOWN = re.compile(r"g?[abh]\d{2,3}|mi\d{3}[ax]?|l4|l40s?|t4|v100|gb10|rtx\w+")
_IDLE_MIB = 1024  # A driver keeps some hundreds of MiB for itself.
_IDLE_PERCENT = 5


@dataclass(frozen=True, slots=True)
class Gpu:
    index: int  # In PCI order, as the vendor's tool counts.
    uuid: str
    name: str
    vendor: str
    memory_mib: int | None
    driver: str | None


class Use(NamedTuple):
    memory_mib: int | None
    percent: int | None


def _ask(*argv: str) -> str:
    if not shutil.which(argv[0]):
        return ""
    try:
        done = subprocess.run(argv, capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return "" if done.returncode else done.stdout


def _nvidia(*fields: str) -> list[list[str]]:
    text = _ask("nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits")
    rows = ([cell.strip() for cell in line.split(",")] for line in text.splitlines())
    return [row for row in rows if len(row) == len(fields) and row[0].isdigit()]


def _amd(*args: str) -> list[dict[str, Any]]:
    try:
        found = json.loads(_ask("amd-smi", *args, "--json"))
    except ValueError:
        return []
    found = found.get("gpu_data", []) if isinstance(found, dict) else found  # Since ROCm 6.4.
    return [entry for entry in found if isinstance(entry, dict) and "gpu" in entry]


def _at(entry: Any, *keys: str) -> Any:
    for key in keys:
        entry = entry.get(key) if isinstance(entry, dict) else None
    return entry


def _amount(value: Any) -> int | None:
    """A figure that may be "[N/A]", "283 MB" or a mapping with its unit."""
    digits = re.match(r"\d+", str(value.get("value") if isinstance(value, dict) else value))
    return int(digits[0]) if digits else None


@cache
def _installed() -> tuple[Gpu, ...]:
    rows = _nvidia("index", "uuid", "name", "memory.total", "driver_version")
    found = [
        Gpu(int(index), uuid, name, NVIDIA, _amount(memory), driver)
        for index, uuid, name, memory, driver in rows
    ]
    return tuple(found or map(_amd_gpu, _amd("static", "--asic", "--vram", "--driver")))


def _amd_gpu(entry: dict[str, Any]) -> Gpu:
    name = str(_at(entry, "asic", "market_name"))
    memory = _amount(_at(entry, "vram", "size"))
    return Gpu(entry["gpu"], str(entry["gpu"]), name, AMD, memory, _at(entry, "driver", "version"))


def _visible() -> list[str] | None:
    given = next((os.environ[name] for name in _VISIBLE if name in os.environ), None)
    if given is None:
        return None
    return [part.strip() for part in given.split(",") if part not in ("", "-1", "NoDevFiles")]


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


def vendor() -> str | None:
    drivers = {NVIDIA: "/dev/nvidiactl", AMD: "/dev/kfd"}
    loaded = (name for name, device in drivers.items() if os.path.exists(device))
    return _installed()[0].vendor if _installed() else next(loaded, None)


def of_kind(hw: str) -> tuple[Gpu, ...]:
    """The GPUs that a config runs on. A label that names no known GPU takes whatever there is."""
    hw = hw.lower()
    if not _KNOWN.fullmatch(hw):
        return () if hw == NONE else inventory()
    return tuple(gpu for gpu in inventory() if _is_a(gpu.name.lower(), hw))


def _is_a(name: str, hw: str) -> bool:
    words = re.findall(r"[a-z0-9]+", name)
    if hw.startswith("rtx"):  # "rtx6000pro" is an "RTX PRO 6000".
        return all(part in name for part in re.findall(r"[a-z]+|\d+", hw))
    return hw in words or f"{hw}x" in words


def lacks(hw: str, count: int = 1) -> str | None:
    """Why a config can't run on this machine's GPUs, if it can't."""
    if not _KNOWN.fullmatch(hw.lower()):
        return None
    have = len(of_kind(hw))
    if have >= max(count, 1):
        return None
    if have:
        return f"it needs {count} {hw.upper()} GPUs, and this machine has {have}"
    return f"this machine has no {hw.upper()}"


def uses() -> dict[int, Use]:
    if vendor() == NVIDIA:
        rows = _nvidia("index", "memory.used", "utilization.gpu")
        return {int(index): Use(_amount(memory), _amount(busy)) for index, memory, busy in rows}
    return {
        entry["gpu"]: Use(
            _amount(_at(entry, "mem_usage", "used_vram")),
            _amount(_at(entry, "usage", "gfx_activity")),
        )
        for entry in _amd("metric", "--mem-usage", "--usage")
    }


def busy(indices: Sequence[int] | None = None) -> list[str]:
    """A phrase for each of the given GPUs, or else of ours, that something else is using."""
    wanted = [gpu.index for gpu in inventory()] if indices is None else indices
    return [
        f"GPU {index} has {use.memory_mib or 0:,} MiB in use and is {use.percent or 0}% busy"
        for index, use in (uses() if wanted else {}).items()
        if index in wanted
        and ((use.memory_mib or 0) > _IDLE_MIB or (use.percent or 0) > _IDLE_PERCENT)
    ]


def wait_until_idle(indices: Sequence[int] | None, seconds: float = 60) -> None:
    """Wait a while, since the launch before may still be handing back its memory."""
    from tokendyno.launch.failures import LaunchError

    deadline = time.monotonic() + seconds
    while taken := busy(indices):
        if time.monotonic() >= deadline:
            tool = "nvidia-smi" if vendor() == NVIDIA else "amd-smi process"
            summary = f'Its GPUs are not idle: {"; ".join(taken)}. "{tool}" shows what holds them.'
            raise LaunchError(summary, "gpus-busy", passing=True)
        time.sleep(0.5)
