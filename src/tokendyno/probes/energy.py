"""Turns GPU readings into energy per token, or into the reason why there is no such figure."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any

from tokendyno.model.records import Notice
from tokendyno.probes.gpu_readings import POWER_CAP, Reading
from tokendyno.probes.report import Report, Window, ratio
from tokendyno.probes.timeline import Timeline, mean_over, peak_in, timeline_of

LONGEST_GAP = 3.0  # Seconds, as in InferenceX.
THROTTLED_WARNING = 0.05

_NO_ENERGY = dict.fromkeys(
    (
        "avg_power_w",
        "avg_total_gpu_power_w",
        "total_gpu_energy_j",
        "joules_per_total_token",
        "joules_per_output_token",
        "joules_per_input_token",
        "joules_per_successful_query",
    )
)


@dataclass(frozen=True, slots=True)
class GpuHistory:
    name: str
    readings: Sequence[tuple[float, Reading]]
    role: str | None = None

    def timeline(self, field: str) -> Timeline:
        return timeline_of((time, getattr(reading, field)) for time, reading in self.readings)


def no_energy(reason: str, *, warn: bool = True) -> Report:
    warnings = (Notice(code="energy", message=f"No energy figure. {reason}"),) if warn else ()
    return Report(_NO_ENERGY | {"power_valid": 0, "energy_reason": reason}, warnings)


def energy_report(gpus: Sequence[GpuHistory], window: Window) -> Report:
    return _energy(gpus, window) | _state(gpus, window) | _throttling(gpus, window)


def readings_csv(gpus: Sequence[GpuHistory]) -> bytes:
    """The raw readings, to keep beside the figures."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(("timestamp", "gpu", *Reading._fields))
    for gpu in gpus:
        for time, (*numbers, throttles) in gpu.readings:
            writer.writerow((f"{time:.3f}", gpu.name, *numbers, " ".join(throttles or ())))
    return text.getvalue().encode()


def _gap(gpu: GpuHistory, window: Window) -> str | None:
    """Why a GPU's samples do not cover the window. Filling the hole in would be a guess."""
    times = [time for time, _ in gpu.timeline("power_w")]
    if not times:
        return f"GPU {gpu.name} reported no power."
    if (late := times[0] - window.start) > 0:
        return f"The samples of GPU {gpu.name} begin {late:,.1f} s after the measurement does."
    if (early := window.end - times[-1]) > 0:
        return f"The samples of GPU {gpu.name} end {early:,.1f} s before the measurement does."
    gap = max(b - a for a, b in pairwise(times) if b > window.start and a < window.end)
    if gap > LONGEST_GAP:
        return f"The samples of GPU {gpu.name} have a gap of {gap:,.1f} s, over {LONGEST_GAP:g} s."
    return None


def _energy(gpus: Sequence[GpuHistory], window: Window) -> Report:
    if gap := next(filter(None, (_gap(gpu, window) for gpu in gpus)), None):
        return no_energy(gap)
    watts = _means(gpus, "power_w", window)
    joules = sum(watts) * (window.end - window.start)
    fields: dict[str, Any] = {
        "power_valid": 1,
        "avg_power_w": fmean(watts),
        "avg_total_gpu_power_w": sum(watts),
        "total_gpu_energy_j": joules,
        "joules_per_total_token": ratio(joules, window.input_tokens + window.output_tokens),
        "joules_per_output_token": ratio(joules, window.output_tokens),
        "joules_per_input_token": ratio(joules, window.input_tokens),
        "joules_per_successful_query": ratio(joules, window.completed),
    }
    for role in ("prefill", "decode"):
        if own := [w for w, gpu in zip(watts, gpus, strict=True) if gpu.role == role]:
            fields[f"{role}_avg_power_w"] = fmean(own)
    return Report(fields)


def _means(gpus: Iterable[GpuHistory], field: str, window: Window) -> list[float]:
    means = (mean_over(gpu.timeline(field), window) for gpu in gpus)
    return [mean for mean in means if mean is not None]


def _state(gpus: Sequence[GpuHistory], window: Window) -> Report:
    if not all(_near(gpu, window) for gpu in gpus):
        return Report()
    fields = {
        f"avg_{field}": fmean(means)
        for field in ("util_pct", "mem_used_mb", "sm_clock_mhz", "mem_clock_mhz")
        if (means := _means(gpus, field, window))
    }
    if peaks := [peak for gpu in gpus if (peak := peak_in(gpu.timeline("temp_c"), window))]:
        fields["peak_temp_c"] = max(peaks)
    return Report(fields)


def _near(gpu: GpuHistory, window: Window) -> bool:
    start, end = window.start - LONGEST_GAP, window.end + LONGEST_GAP
    return any(start <= time <= end for time, _ in gpu.readings)


def _throttled_share(gpu: GpuHistory, causes: set[str], window: Window) -> float:
    known = ((time, r.throttles) for time, r in gpu.readings if r.throttles is not None)
    held = timeline_of((time, bool(causes.intersection(throttles))) for time, throttles in known)
    return mean_over(held, window) or 0.0


def _throttling(gpus: Sequence[GpuHistory], window: Window) -> Report:
    """The worst GPU's share of the time, since the others wait for it at every step."""
    seen = [
        reading.throttles
        for gpu in gpus
        for time, reading in gpu.readings
        if reading.throttles is not None and window.start <= time <= window.end
    ]
    if not seen:
        return Report()
    causes = {cause for throttles in seen for cause in throttles}
    fields = {
        "throttled_fraction": max(_throttled_share(gpu, causes, window) for gpu in gpus),
        "throttle_reasons": ",".join(sorted(causes)) or None,
    }
    faults = causes - {POWER_CAP}  # A busy GPU is meant to sit at its power cap.
    share, name = max((_throttled_share(gpu, faults, window), gpu.name) for gpu in gpus)
    if share < THROTTLED_WARNING:
        return Report(fields)
    message = (
        f"GPU {name} was throttled ({', '.join(sorted(faults))}) for {share:.0%} of the "
        "measurement, so the figures may be low. Check its cooling and power, or use another node."
    )
    return Report(fields, (Notice(code="throttling", message=message),))
