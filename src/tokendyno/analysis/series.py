"""Says what a flat row belongs to: its model, workload, series and topology."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote

Row = Mapping[str, Any]  # As `export` prints it.

UNKNOWN = "unknown"


class Series(NamedTuple):
    """What one curve is drawn for, given a model and a workload."""

    hw: str
    framework: str
    precision: str
    spec_decoding: str = "none"

    @property
    def key(self) -> str:
        return "/".join(part.replace("%", "%25").replace("/", "%2F") for part in self)

    @classmethod
    def from_key(cls, key: str) -> "Series":
        return cls(*map(unquote, key.split("/")))

    @property
    def label(self) -> str:
        method = "" if self.spec_decoding == "none" else self.spec_decoding.upper()
        parts = (self.hw.upper(), self.framework, self.precision.upper(), method)
        return " · ".join(part for part in parts if part.lower() not in ("", UNKNOWN))


def series_of(row: Row) -> Series:
    hw, framework, precision = (row.get(name) or UNKNOWN for name in Series._fields[:3])
    return Series(hw, framework, precision, row.get("spec_decoding") or "none")


def model_of(row: Row) -> str:
    """The model's short name, which its checkpoints of every precision share."""
    return str(row.get("infmax_model_prefix") or row.get("model") or UNKNOWN)


def workload_of(row: Row) -> str:
    """Lengths as "8192/1024", or the scenario's name where there are none."""
    if row.get("isl") and row.get("osl"):
        return f"{row['isl']}/{row['osl']}"
    return str(row.get("scenario") or UNKNOWN)


def request_rate_of(row: Row) -> float | None:
    """None in a closed loop, and for a trace, whose imported rows say "trace"."""
    rate = row.get("request_rate")
    return rate if isinstance(rate, int | float) else None


def topology_of(row: Row) -> str:
    """How the model is laid over GPUs, as "TP8 EP8 DPA", and where its KV cache spills to."""
    offloading = row.get("kv_offloading") or "none"
    return _gpus(row) if offloading == "none" else f"{_gpus(row)} KV:{offloading}"


def has_dp_attention(row: Row, role: str = "") -> bool:
    return row.get(f"{role}dp_attention") in (True, "true")  # InferenceX spells it as text.


def _gpus(row: Row) -> str:
    if row.get("prefill_tp") and not row.get("tp"):
        return " + ".join(
            f"{row.get(f'{role}_num_workers') or 0}×{_sizes(row, f'{role}_')} {role}"
            for role in ("prefill", "decode")
        )
    return _sizes(row, "") or (f"{row['gpus']} GPUs" if row.get("gpus") else "")


def _sizes(row: Row, role: str) -> str:
    parts = [f"TP{row[f'{role}tp']}"] if row.get(f"{role}tp") else []
    for name in ("ep", "pp", "dcp_size", "pcp_size"):
        if (size := row.get(role + name) or 1) != 1:
            parts.append(f"{name.removesuffix('_size').upper()}{size}")
    if has_dp_attention(row, role):
        parts.append("DPA")
    return " ".join(parts)
