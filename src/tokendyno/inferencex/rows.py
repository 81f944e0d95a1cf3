"""Writes a measurement as InferenceX's flat aggregate row, with times in seconds.

The row is a format for export and import. Inside tokendyno, a result is a `model.result.Result`.
"""

from typing import Any

from tokendyno.model.metrics import PER_REQUEST
from tokendyno.model.point import Point
from tokendyno.model.records import GPUS_USED, Measurement
from tokendyno.model.result import kind_of_point
from tokendyno.model.topology import SIZES, Sizes
from tokendyno.model.value import timestamp_of
from tokendyno.plan.traits import settings_of

Row = dict[str, Any]

RATES = ("tput_per_gpu", "input_tput_per_gpu", "output_tput_per_gpu")
# Every row has these, so a reader meets null, and never a missing key, in a failed or eval row.
FIGURES = RATES + tuple(
    f"{statistic}_{metric}"
    for metric in PER_REQUEST
    for statistic in ("mean", "median", "std", "p99")
)
# Of a result file: what a row has under another name, and InferenceX's misspelled key.
_LEFT_OUT = ("best_of", "max_concurrency", "model_id")
_RENAMED = {"request_goodput:": "request_goodput", "workers": "client_workers"}


def row_of(measurement: Measurement) -> Row:
    """The row, as yet neither official nor retracted: other records decide that."""
    reported = measurement.reported
    for theirs, ours in _RENAMED.items():
        if theirs in reported:
            reported.setdefault(ours, reported[theirs])
    row = _identity(measurement) | _point_fields(measurement.point)
    if measurement.point.eval:
        row |= {name: reported.get(name) for name in ("score", "score_se")}
        row["task"] = reported.get("task") or row["task"]
    if GPUS_USED in reported:
        prefill, decode = reported[GPUS_USED]
        row |= {"gpus": prefill + decode, "num_prefill_gpu": prefill, "num_decode_gpu": decode}
    row |= {name: reported.get(name) for name in FIGURES} | _provenance(measurement)
    taken = {*row, *_RENAMED, *_LEFT_OUT}  # Nothing that was reported replaces what the point says.
    return row | {name: value for name, value in reported.items() if name not in taken}


def _identity(measurement: Measurement) -> Row:
    timestamp = timestamp_of(measurement.finished)
    return {
        "id": measurement.id,
        "kind": kind_of_point(measurement.point),
        "run": measurement.run,
        "config": measurement.config,
        "fingerprint": measurement.fingerprint,
        "valid": measurement.valid,
        "official": False,
        "retracted": False,
        "date": timestamp[:10],
        "timestamp": timestamp,
    }


def _point_fields(point: Point) -> Row:
    case, settings = point.case, point.workload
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
        "request_rate": settings and settings.request_rate,
        "disagg": case.disagg,
        "is_multinode": case.multinode,
        "gpus": case.gpus,
        **_sizes(case, ""),
        "dp_attention": "true" if case.dp_attn else "false",  # InferenceX spells it as text.
        "dp_attn": case.dp_attn,
        "settings": settings_of(point),
    }
    if point.eval:  # Its prompts have their own lengths.
        fields |= {"isl": None, "osl": None, "scenario": None, "task": point.eval.task}
    if settings:
        fields["chat_template"] = settings.chat_template
    if settings and settings.trace:  # The result file has its path on the worker's machine.
        fields |= {n: getattr(settings, n) for n in ("trace", "trace_sha256", "trace_speed")}
    if settings and settings.dataset:
        fields |= {"dataset": settings.dataset, "dataset_sha256": settings.dataset_sha256}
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


def _sizes(arm: Sizes, prefix: str) -> Row:
    return {prefix + name: getattr(arm, name) for name in SIZES if name != "dp_attn"}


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
