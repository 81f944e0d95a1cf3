"""Reads GPUs through NVML or AMD SMI. Run as a program, it samples the GPUs that it is given."""

import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tokendyno.base.errors import missing_extra
from tokendyno.machine.gpus import in_hip_order
from tokendyno.probes.sampler import ProbeError, keep_sampling

POWER_CAP, THERMAL, SLOWDOWN = "power-cap", "thermal", "hardware-slowdown"

# The other bits, such as idle and application clocks, are no sign of a fault or of the power cap.
_NVML_THROTTLES = {POWER_CAP: 0x4, SLOWDOWN: 0x8 | 0x80, THERMAL: 0x20 | 0x40}
_AMD_NO_SENSOR = 0xFFFF  # The package makes "N/A" of this, but not of a wider field's maximum.
_AMD_THROTTLES = {
    "ppt_residency_acc": POWER_CAP,
    "prochot_residency_acc": SLOWDOWN,
    "socket_thm_residency_acc": THERMAL,
    "vr_thm_residency_acc": THERMAL,
    "hbm_thm_residency_acc": THERMAL,
}


class Reading(NamedTuple):
    """One GPU at one instant. What a GPU does not report is None."""

    power_w: float | None = None
    sm_clock_mhz: float | None = None
    mem_clock_mhz: float | None = None
    mem_used_mb: float | None = None
    util_pct: float | None = None
    temp_c: float | None = None
    throttles: list[str] | None = None


Reader = Callable[[], Reading]


def _number(error: type[Exception], read: Callable[[], Any]) -> float | None:
    """A GPU refuses what it has no sensor for. AMD SMI may also answer "N/A"."""
    try:
        value = read()
    except error:
        return None
    return value if isinstance(value, int | float) else None


def _read_nvidia(nvml: Any, gpu: Any) -> Reading:
    ask = partial(_number, nvml.NVMLError)
    # The newer name of this call, ...EventReasons, is missing from drivers before 535.
    mask = ask(lambda: nvml.nvmlDeviceGetCurrentClocksThrottleReasons(gpu))
    throttles = [name for name, bits in _NVML_THROTTLES.items() if int(mask or 0) & bits]
    return Reading(
        power_w=ask(lambda: nvml.nvmlDeviceGetPowerUsage(gpu) / 1000),
        sm_clock_mhz=ask(lambda: nvml.nvmlDeviceGetClockInfo(gpu, nvml.NVML_CLOCK_SM)),
        mem_clock_mhz=ask(lambda: nvml.nvmlDeviceGetClockInfo(gpu, nvml.NVML_CLOCK_MEM)),
        # Version 1 counts the driver's reserve as used; nvidia-smi does not.
        mem_used_mb=ask(lambda: nvml.nvmlDeviceGetMemoryInfo(gpu, nvml.nvmlMemory_v2).used / 2**20),
        util_pct=ask(lambda: nvml.nvmlDeviceGetUtilizationRates(gpu).gpu),
        temp_c=ask(lambda: nvml.nvmlDeviceGetTemperature(gpu, nvml.NVML_TEMPERATURE_GPU)),
        throttles=None if mask is None else throttles,
    )


def _nvidia_readers(devices: list[str]) -> list[Reader] | None:
    try:
        import pynvml as nvml
    except ImportError:
        return None
    try:
        nvml.nvmlInit()
    except nvml.NVMLError:
        return None

    def handle(device: str) -> Any:
        try:
            if device.isdigit():
                return nvml.nvmlDeviceGetHandleByIndex(int(device))
            # CUDA takes the start of a UUID for the whole. NVML does not.
            for gpu in map(nvml.nvmlDeviceGetHandleByIndex, range(nvml.nvmlDeviceGetCount())):
                if nvml.nvmlDeviceGetUUID(gpu).startswith(device):
                    return gpu
        except nvml.NVMLError as error:
            raise ProbeError(f"NVML cannot open GPU {device}: {error}.") from None
        raise ProbeError(f"NVML has no GPU {device}. A MIG slice has no power reading of its own.")

    return [partial(_read_nvidia, nvml, handle(device)) for device in devices]


def _amd_throttles(smi: Any, gpu: Any, before: dict[str, int]) -> list[str] | None:
    """The limits that held for most of the time since the last call, which `before` remembers.

    amdsmi_get_violation_status works from the same counters, but sleeps 0.1 s for each GPU.
    """
    try:
        metrics = smi.amdsmi_get_gpu_metrics_info(gpu)
    except smi.AmdSmiException:
        return None
    names = ("accumulation_counter", *_AMD_THROTTLES)
    now = {name: metrics[name] for name in names if isinstance(metrics.get(name), int)}
    grown = {name: now[name] - before[name] for name in now if name in before}
    before.update(now)
    if not (ticks := grown.pop("accumulation_counter", 0)):
        return None
    return sorted({_AMD_THROTTLES[name] for name, held in grown.items() if held > ticks / 2})


def _read_amd(smi: Any, gpu: Any, counters: dict[str, int]) -> Reading:
    ask = partial(_number, smi.AmdSmiException)
    clock, sensor, metric = (
        smi.AmdSmiClkType,
        smi.AmdSmiTemperatureType,
        smi.AmdSmiTemperatureMetric,
    )

    def power(key: str) -> float | None:
        watts = ask(lambda: smi.amdsmi_get_power_info(gpu)[key])
        return watts if watts and watts < _AMD_NO_SENSOR else None

    return Reading(
        # MI300 and later report the first, earlier GPUs the second.
        power_w=power("current_socket_power") or power("average_socket_power"),
        sm_clock_mhz=ask(lambda: smi.amdsmi_get_clock_info(gpu, clock.GFX)["clk"]),
        mem_clock_mhz=ask(lambda: smi.amdsmi_get_clock_info(gpu, clock.MEM)["clk"]),
        mem_used_mb=ask(lambda: smi.amdsmi_get_gpu_vram_usage(gpu)["vram_used"]),
        util_pct=ask(lambda: smi.amdsmi_get_gpu_activity(gpu)["gfx_activity"]),
        temp_c=ask(lambda: smi.amdsmi_get_temp_metric(gpu, sensor.HOTSPOT, metric.CURRENT)),
        throttles=_amd_throttles(smi, gpu, counters),
    )


def _amd_readers(devices: list[str]) -> list[Reader] | None:
    try:
        import amdsmi as smi

        smi.amdsmi_init()
    except AttributeError as error:  # The import looks up every function of the library.
        fix = "Install ROCm's own: pip install /opt/rocm/share/amd_smi"
        raise ProbeError(f"The package amdsmi does not fit this ROCm: {error}. {fix}") from None
    except Exception:  # Without ROCm the import itself fails, with a KeyError.
        return None
    found = []
    for gpu in smi.amdsmi_get_processor_handles():
        with suppress(smi.AmdSmiException):  # It may be another job's.
            found.append((smi.amdsmi_get_gpu_enumeration_info(gpu), gpu))
    handles: dict[str, Any] = {}
    for index, (names, gpu) in enumerate(in_hip_order(found, lambda each: each[0]["hip_id"])):
        handles |= {str(index): gpu, names["hip_uuid"]: gpu, f"renderD{names['drm_render']}": gpu}
    if unknown := [device for device in devices if device not in handles]:
        raise ProbeError(f"AMD SMI has no GPU {', '.join(unknown)}.")
    return [partial(_read_amd, smi, handles[device], {}) for device in devices]


def missing_library() -> str | None:
    """The extra to install, if this machine has GPUs that nothing here can read."""
    from importlib.util import find_spec

    if shutil.which("nvidia-smi") and not find_spec("pynvml"):
        return missing_extra("Reading NVIDIA GPUs", "nvidia")
    if (shutil.which("amd-smi") or Path("/dev/kfd").exists()) and not find_spec("amdsmi"):
        return missing_extra("Reading AMD GPUs", "amd")
    return None


def main(devices: list[str]) -> None:
    try:
        readers = _nvidia_readers(devices) or _amd_readers(devices)
    except ProbeError as error:
        sys.exit(str(error))
    if not readers:
        sys.exit(missing_library() or "No GPU answers through NVML or AMD SMI.")
    keep_sampling(lambda: [read() for read in readers], longest_pause=1)


if __name__ == "__main__":
    main(sys.argv[1:])
