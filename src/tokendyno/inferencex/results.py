"""Reads an imported row, in InferenceX's fields, as a result.

A row is stored as it was imported and read here each time that it is indexed. So a better reading
of it, such as of its workload, reaches the stores of earlier releases too.
"""

import re
from datetime import datetime
from typing import Any

from tokendyno.base.data import dig
from tokendyno.inferencex.rows import Row
from tokendyno.model.coordinates import Coordinates, LoadLevel, Series
from tokendyno.model.metrics import figures_in, is_number
from tokendyno.model.result import Conditions, Result
from tokendyno.model.resultfile import mean_lengths
from tokendyno.model.topology import SIZES, Pool, Topology
from tokendyno.model.workload import (
    PLAIN_RANGE_RATIO,
    UNKNOWN,
    Workload,
    WorkloadFields,
    lengths_name,
    workload_of,
)

_LENGTHS = re.compile(r"^\d+/\d+")
_PLAIN_SPREAD = 1 - PLAIN_RANGE_RATIO  # Of the lengths of a plain workload, over the longest.
_PLAIN_DEVIATION = _PLAIN_SPREAD / 12**0.5


def result_of_row(row: Row) -> Result:
    rate, reasons = row.get("request_rate"), row.get("reasons")
    hw, framework, precision = (row.get(name) or UNKNOWN for name in Series._fields[:3])
    at = Coordinates(
        model=row.get("infmax_model_prefix") or row.get("model") or UNKNOWN,
        series=Series(hw, framework, precision, row.get("spec_decoding") or "none"),
        workload=_workload(row),
        topology=_topology(row),
        load=LoadLevel(row.get("conc"), rate if is_number(rate) else None),  # It may say "trace".
        settings=str(row.get("server_settings") or ""),
    )
    names = ("config", "fingerprint", "client", "method", "run", "image", "engine", "date")
    named: dict[str, Any] = {name: row.get(name) for name in names}
    return Result(
        **named,
        id=row["id"],
        kind=row["kind"],
        at=at,
        figures=figures_in(row),
        questions=row.get("n_eff"),
        valid=bool(row["valid"]),
        reasons=tuple(map(str, reasons)) if isinstance(reasons, list) else (),
        official=bool(row.get("official")),
        retraction=(row.get("retraction") or "") if row.get("retracted") else None,
        imported=True,
        time=datetime.fromisoformat(row["timestamp"]).timestamp() if row["timestamp"] else None,
        conditions=Conditions(**{name: row.get(name) for name in Conditions.__struct_fields__}),
    )


def _topology(row: Row) -> Topology:
    def sizes(role: str) -> dict[str, Any]:
        found = {name: row.get(role + name) or 1 for name in SIZES}
        unknown_as_0 = {name: row.get(role + name) or 0 for name in ("tp", "ep")}
        # InferenceX spells it as text.
        return found | unknown_as_0 | {"dp_attn": row.get(f"{role}dp_attention") in (True, "true")}

    def pool(role: str) -> Pool | None:
        if row.get("tp") or not row.get("prefill_tp"):
            return None
        return Pool(num_worker=row.get(f"{role}_num_workers") or 0, **sizes(f"{role}_"))

    return Topology(
        **sizes(""),
        prefill=pool("prefill"),
        decode=pool("decode"),
        gpus=row.get("gpus") or 0,
        kv_offloading=str(row.get("kv_offloading") or "none"),
    )


def _workload(row: Row) -> Workload:
    if row.get("task"):
        return Workload(name=row["task"])
    workload = _named_by_tokendyno(row) or _from_settings(row)
    return workload.as_measured(*mean_lengths(row)) if row["valid"] else workload


def _named_by_tokendyno(row: Row) -> Workload | None:
    """An export and a result of `tokendyno load` name their workload."""
    name = row.get("workload") if row.get("fingerprint") else None
    if row.get("client") == "tokendyno":
        name = name or row.get("source_workload")
    if not isinstance(name, str):
        return None
    isl, osl = row.get("isl"), row.get("osl")
    if isl and osl and _LENGTHS.match(name):  # The lengths may have been edited since.
        return Workload(name=_LENGTHS.sub(lengths_name(isl, osl), name), isl=isl, osl=osl)
    return Workload(name=name)


def _from_settings(row: Row) -> Workload:
    isl, osl, ratio = row.get("isl"), row.get("osl"), row.get("random_range_ratio")
    if row.get("client") in ("guidellm", "inference-perf") and not (isl or _data_set(row)):
        # Only its mean lengths tell it from another workload.
        return Workload(name="about {:.0f}/{:.0f}".format(*map(_rounded, mean_lengths(row))))
    if replayed := _data_set(row):
        return Workload(name=replayed)
    is_vllm = row.get("client") == "vllm-bench"
    fields = WorkloadFields(
        range_ratio=_range_ratio(row) if ratio is None or is_vllm else ratio,
        prefix_len=_prefix_len(row),
        trace=row.get("trace"),
        trace_speed=row.get("trace_speed") or 1,
    )
    workload = workload_of(isl, osl, row.get("scenario"), fields, row.get("trace_sha256"))
    # vLLM's ratio is a spread to both sides of the length, and AIPerf's lengths are normal.
    if is_vllm and ratio and 2 * ratio > _PLAIN_SPREAD + 1e-9:
        return workload.qualified(f"spread {ratio:g}")
    deviations = [_aiperf_prompts(row, side, "stddev") or 0 for side in ("isl", "osl")]
    if isl and osl and max(deviations[0] / isl, deviations[1] / osl) > _PLAIN_DEVIATION:
        return workload.qualified("stddev {:g}/{:g}".format(*deviations))
    return workload


def _rounded(length: float | None) -> float:
    return float(f"{length or 0:.2g}")


def _data_set(row: Row) -> str | None:
    """The name of what a client sent in place of random prompts."""
    name, source = (row.get("dataset_name") or "random").lower(), dig(row, "input_config", "input")
    if not name.startswith("random"):
        return name
    replayed = dig(source, "public_dataset") or dig(source, "file")
    dataset = dig(row, "input_config", "datasets", 0)  # AIPerf's later layout.
    if dig(dataset, "type") not in (None, "synthetic"):
        replayed = dig(dataset, "dataset") or dig(dataset, "path") or dig(dataset, "type")
    return str(replayed).rpartition("/")[2] if replayed else None


def _range_ratio(row: Row) -> float:
    """From the shortest and the longest output, which `tokendyno load` has always written."""
    shortest, longest = (dig(row, "output_len_range", end) for end in (0, 1))
    has_range = is_number(shortest) and is_number(longest) and longest
    return round(shortest / longest, 2) if has_range else 1


def _prefix_len(row: Row) -> int:
    longest, isl = dig(row, "input_len_range", 1), row.get("isl")
    stated = (
        row.get("random_prefix_len"),
        _aiperf_prompts(row, "prefix", "length")
        if _aiperf_prompts(row, "prefix", "pool_size")
        else 0,
        longest - isl if is_number(longest) and isl else 0,
    )
    lengths = (str(each).removesuffix(".0") for each in stated)  # Metadata is text.
    return max((int(length) for length in lengths if length.isdecimal()), default=0)


def _aiperf_prompts(row: Row, part: str, setting: str) -> float | None:
    """A setting of AIPerf's synthetic prompts, in either of its layouts."""
    earlier = {"isl": "input_tokens", "osl": "output_tokens", "prefix": "prefix_prompt"}[part]
    later = ("prefix_prompts",) if part == "prefix" else ("prompts", part)
    config = row.get("input_config")
    value = dig(config, "input", "prompt", earlier, setting)
    value = value or dig(config, "datasets", 0, *later, setting)
    return value if is_number(value) else None
