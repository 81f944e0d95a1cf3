"""Reads the CSV logs of nvidia-smi and amd-smi, which benchmark scripts leave with a result."""

import csv
import re
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tokendyno.base.data import grouped
from tokendyno.base.errors import InputError, Problem
from tokendyno.base.files import read_text
from tokendyno.base.words import counted
from tokendyno.probes.energy import GpuHistory, energy_report, no_energy
from tokendyno.probes.gpu_readings import Reading
from tokendyno.probes.report import Report, Window, window_of

# Each figure's column names, the best first: nvidia-smi's, then amd-smi's.
_COLUMNS = {
    "time": ("timestamp",),
    "gpu": ("index", "uuid", "pci.bus_id", "gpu"),
    "power_w": ("power.draw", "power.draw.average", "power.draw.instant", "socket_power"),
    "sm_clock_mhz": ("clocks.current.sm", "gfx_0_clk"),
    "mem_clock_mhz": ("clocks.current.memory", "mem_0_clk"),
    "mem_used_mb": ("memory.used", "used_vram"),
    "util_pct": ("utilization.gpu", "gfx_activity"),
    "temp_c": ("temperature.gpu", "hotspot"),
}
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)\s*(?:W|MHz|MiB|%|C)?")
_RECIPE = "nvidia-smi --query-gpu=timestamp,index,power.draw --format=csv -l 1"

Rows = list[tuple[datetime, str, Reading]]


def power_log_report(
    path: Path, result: Mapping[str, Any], gpus: int | None, devices: Collection[str] = ()
) -> Report:
    """A result's energy. `gpus` is how many the server had, and `devices` which, if known."""
    rows = _read(path)
    if not (window := window_of(result)):
        return no_energy("The result has no benchmark_start_time_unix to match the power log with.")
    histories = _histories(rows, window)
    # In a container the log holds only the launch's GPUs, numbered anew.
    if devices and len(histories) > len(devices):
        histories = [gpu for gpu in histories if gpu.name in devices]
    if not histories:
        return no_energy(f"{path.name} has no samples of the server's GPUs.")
    if gpus and len(histories) != gpus:
        logged = counted(len(histories), "GPU")
        return no_energy(f"{path.name} holds {logged}, but the server had {gpus}.")
    return energy_report(histories, window)


def _histories(rows: Rows, window: Window) -> list[GpuHistory]:
    # nvidia-smi writes local time and names no zone. In a container that time is UTC.
    local = [when.timestamp() for when, _, _ in rows]
    utc = [when.replace(tzinfo=when.tzinfo or UTC).timestamp() for when, _, _ in rows]
    times = local if _overlap(local, window) and not _overlap(utc, window) else utc
    by_gpu = grouped(zip(times, rows, strict=True), lambda each: each[1][1]).items()
    return [GpuHistory(gpu, [(time, row[2]) for time, row in own]) for gpu, own in by_gpu]


def _overlap(times: list[float], window: Window) -> bool:
    return bool(times) and min(times) <= window.end and max(times) >= window.start


def _read(path: Path) -> Rows:
    text = read_text(path, "Name a power log.")
    try:
        return list(_rows(text, str(path)))
    except csv.Error as error:
        raise InputError(Problem(f"{error}. Log with: {_RECIPE}", str(path))) from None


def _rows(text: str, name: str) -> Iterator[tuple[datetime, str, Reading]]:
    reader = csv.reader(text.splitlines(), skipinitialspace=True)
    header = next((row for row in reader if row), [])
    columns = _columns(header, name)
    for row in reader:
        # A logger that is stopped leaves half a line, and one that is restarted repeats the header.
        if len(row) < len(header) or row == header:
            continue
        cells = {field: row[index].strip() for field, index in columns.items()}
        stamp, gpu = cells.pop("time"), cells.pop("gpu")
        if not (when := _moment(stamp)):
            message = f'"{stamp}" is no time. Expected the form 2026/09/08 07:20:19.279.'
            raise InputError(Problem(message, name, reader.line_num))
        numbers: dict[str, Any] = {field: _number(cell) for field, cell in cells.items()}
        yield when, gpu, Reading(**numbers)


def _columns(header: list[str], name: str) -> dict[str, int]:
    titles = [title.partition("[")[0].strip() for title in header]
    columns = {
        field: titles.index(found)
        for field, choices in _COLUMNS.items()
        if (found := next((choice for choice in choices if choice in titles), None))
    }
    if missing := [_COLUMNS[f][0] for f in ("time", "gpu", "power_w") if f not in columns]:
        message = f"a power log needs the columns {', '.join(missing)}. Log with: {_RECIPE}"
        raise InputError(Problem(message, name, 1))
    return columns


def _moment(stamp: str) -> datetime | None:
    try:
        if _NUMBER.fullmatch(stamp):
            return datetime.fromtimestamp(float(stamp), UTC)
        return datetime.fromisoformat(stamp.replace("/", "-"))
    except (ValueError, OverflowError, OSError):
        return None


def _number(cell: str) -> float | None:
    return float(match[1]) if (match := _NUMBER.fullmatch(cell)) else None
