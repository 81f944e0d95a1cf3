"""Turns a measurement into a flat row, in InferenceX's aggregate fields and in seconds."""

import re
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any, TypeGuard

from tokendyno.model.case import Case, Pool
from tokendyno.model.point import Workload
from tokendyno.model.records import Measurement

Row = dict[str, Any]

LOAD = "load"
EVAL = "eval"
RATES = ("tput_per_gpu", "input_tput_per_gpu", "output_tput_per_gpu")
# Every row has these, so a reader meets null, and never a missing key, in a failed or eval row.
FIGURES = RATES + tuple(
    f"{statistic}_{metric}"
    for metric in ("ttft", "tpot", "intvty", "itl", "e2el")
    for statistic in ("mean", "median", "std", "p99")
)
# Of a result file: what a row has under another name, and InferenceX's misspelled key.
_LEFT_OUT = ("best_of", "max_concurrency", "model_id", "request_goodput:", "workers")
_BREAKDOWNS = ("by_turn", "by_context")
_TPOT = re.compile(r"(mean|median|p[0-9.]+)_tpot")


def row_of(measurement: Measurement) -> Row:
    """The row, as yet neither official nor retracted: other records decide that."""
    point, case = measurement.point, measurement.point.case
    row = _standing(measurement) | case_fields(case, point.eval.task if point.eval else None)
    row |= workload_fields(point.workload)
    split = (case.prefill.gpus, case.decode.gpus) if case.prefill and case.decode else None
    figures = figures_of(_tidied(measurement.result), case.gpus, split) | measurement.probes
    row |= {name: figures.pop(name, None) for name in FIGURES} | _provenance(measurement)
    return row | {name: value for name, value in figures.items() if _is_free(row, name)}


def _tidied(result: Row) -> Row:
    kept = {name: value for name, value in result.items() if name not in _LEFT_OUT}
    if "request_goodput:" in result:
        kept.setdefault("request_goodput", result["request_goodput:"])
    if "workers" in result:
        kept["client_workers"] = result["workers"]
    return kept


def _is_free(row: Row, name: str) -> bool:
    """Whether a result's or a probe's field can go in without replacing what the point says."""
    return name not in row or name in ("score", "score_se")


def figures_of(result: Mapping[str, Any], gpus: int, split: tuple[int, int] | None) -> Row:
    """A result file's fields with times in seconds, interactivity, and rates per GPU.

    `split` holds the prefill and the decode GPUs, where the two roles are apart.
    """
    figures = _in_seconds(result)
    return figures | interactivity_of(figures) | _rates(result, gpus, split)


def _in_seconds(result: Mapping[str, Any]) -> Row:
    figures: Row = {}
    for name, value in result.items():
        if name.endswith("_ms") and (value is None or is_number(value)):
            figures[name.removesuffix("_ms")] = None if value is None else value / 1000
        elif name in _BREAKDOWNS and isinstance(value, list):
            figures[name] = [_in_seconds(g) if isinstance(g, dict) else g for g in value]
        else:
            figures[name] = value
    return figures


def interactivity_of(figures: Mapping[str, Any]) -> Row:
    """1 / TPOT for each statistic but the deviation, whose inverse means nothing."""
    return {
        f"{match[1]}_intvty": 1 / value if is_number(value) and value > 0 else None
        for name, value in figures.items()
        if name.endswith("_tpot") and (match := _TPOT.fullmatch(name))
    }


def _rates(result: Mapping[str, Any], gpus: int, split: tuple[int, int] | None) -> Row:
    total, output = result.get("total_token_throughput"), result.get("output_throughput")
    prompt = total - output if is_number(total) and is_number(output) else None
    # A role with no workers leaves its work to the other.
    prefill, decode = (count or gpus for count in split or (0, 0))
    return {
        "tput_per_gpu": _per(total, gpus),
        "input_tput_per_gpu": _per(prompt, prefill),
        "output_tput_per_gpu": _per(output, decode),
        "input_tput_per_all_gpus": _per(prompt, gpus),
        "output_tput_per_all_gpus": _per(output, gpus),
    }


def _per(rate: Any, gpus: int) -> float | None:
    return rate / gpus if gpus and is_number(rate) else None


def is_number(value: object) -> TypeGuard[float]:
    return type(value) in (int, float)


def timestamp_of(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def seconds_of(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def _standing(measurement: Measurement) -> Row:
    timestamp = timestamp_of(measurement.finished)
    return {
        "id": measurement.id,
        "kind": EVAL if measurement.point.eval else LOAD,
        "run": measurement.run,
        "config": measurement.config,
        "fingerprint": measurement.fingerprint,
        "valid": measurement.valid,
        "official": False,
        "retracted": False,
        "date": timestamp[:10],
        "timestamp": timestamp,
    }


def case_fields(case: Case, task: str | None = None) -> Row:
    """What a row says of its point. `task` is an eval's."""
    fields: Row = {
        "hw": case.hw,
        "runner": case.runner,
        "model": case.model,
        "infmax_model_prefix": case.model_prefix,
        "framework": case.framework,
        "precision": case.precision,
        "spec_decoding": case.spec_decoding,
        "image": case.image,
        "scenario": case.scenario,
        "isl": case.isl,
        "osl": case.osl,
        "conc": case.conc,
        "disagg": case.disagg,
        "is_multinode": case.multinode,
        "gpus": case.gpus,
        **_sizes(case, ""),
        "dp_attention": "true" if case.dp_attn else "false",  # InferenceX spells it as text.
        "dp_attn": case.dp_attn,
    }
    if task:
        # An eval's prompts have their own lengths, so it belongs to no workload.
        fields |= {"isl": None, "osl": None, "scenario": None}
        fields |= {"task": task, "score": None, "score_se": None}
    if case.kv_offloading != "none":
        fields["kv_offloading"] = case.kv_offloading
    for role, pool in (("prefill", case.prefill), ("decode", case.decode)):
        if pool:
            fields |= _sizes(pool, f"{role}_") | {
                f"{role}_dp_attention": pool.dp_attn,
                f"{role}_num_workers": pool.num_worker,
                f"num_{role}_gpu": pool.gpus,
            }
    return fields


def workload_fields(workload: Workload | None) -> Row:
    """What a row says of the load that was asked for. An eval or a script has none."""
    if not workload:
        return {"request_rate": None}
    fields: Row = {"request_rate": workload.request_rate, "chat_template": workload.chat_template}
    if workload.trace:  # The result has its path on the worker's machine.
        fields |= {n: getattr(workload, n) for n in ("trace", "trace_sha256", "trace_speed")}
    return fields


def _sizes(arm: Case | Pool, prefix: str) -> Row:
    names = ("tp", "ep", "pp", "dcp_size", "pcp_size")
    return {prefix + name: getattr(arm, name) for name in names}


def _provenance(measurement: Measurement) -> Row:
    provenance, resolved = measurement.provenance, measurement.resolved
    return {
        "reasons": [notice.code for notice in measurement.reasons],
        "warnings": [notice.code for notice in measurement.warnings],
        "messages": {n.code: n.message for n in (*measurement.reasons, *measurement.warnings)},
        "client": measurement.client,
        "method": measurement.point.method,
        "version": provenance.version,
        "commit": provenance.commit,
        "host": provenance.host,
        "cluster": provenance.cluster,
        "driver": provenance.driver,
        "boot": provenance.boot,
        "engine": resolved.engine,
        "model_revision": resolved.model_revision,
        "gpu_name": resolved.gpu,
        "cpu_name": provenance.cpu,
        "shared_node": resolved.shared,
    }
