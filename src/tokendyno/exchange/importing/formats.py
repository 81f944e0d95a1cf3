"""Tells a record's format from its content, and turns it into a row."""

import math
from collections.abc import Callable
from functools import lru_cache

from tokendyno.base.data import dig
from tokendyno.exchange.fields import BadRow, known, label, typed
from tokendyno.exchange.importing import clients, reports
from tokendyno.exchange.importing.dates import when_of
from tokendyno.exchange.importing.facts import SIZES, Facts, same_server
from tokendyno.inferencex import agentic
from tokendyno.inferencex.rows import FIGURES, RATES, Row
from tokendyno.load.spec import MAX_FAILED
from tokendyno.model.case import AGENTIC, FIXED
from tokendyno.model.hardware import hardware_of
from tokendyno.model.result import EVAL, LOAD, PROFILE
from tokendyno.model.resultfile import fields_of, interactivity_of

_ABOUT = ("hw", "model", "infmax_model_prefix", "framework", "precision", "spec_decoding", "image")
_LABELS = ("hw", "framework", "precision", "spec_decoding", "task", "backend")
_LOAD = ("isl", "osl", "conc")
_SCENARIO = ("scenario", "scenario_type", "benchmark_type")
_BLANK: Row = {
    **dict.fromkeys(("id", "kind", "run", "config", "fingerprint", "valid")),
    **dict.fromkeys(("official", "retracted"), False),
    **dict.fromkeys(("date", "timestamp", *_ABOUT, *_LOAD, "gpus", "tp", "ep")),
    **dict.fromkeys(("dp_attention", *FIGURES)),
}


def format_of(record: object) -> Callable[[Row, Facts], Row] | None:
    """The function that turns this record into a row, or None for no known format."""
    return _format_with(tuple(record)) if isinstance(record, dict) else None


@lru_cache(maxsize=256)
def _format_with(fields: tuple[str, ...]) -> Callable[[Row, Facts], Row] | None:
    names = {known(name)[0] for name in fields}

    def has(*wanted: str) -> bool:
        return names.issuperset(wanted)

    if has("fingerprint", "id", "valid", "tput_per_gpu"):
        return _exported
    flat = has("tput_per_gpu") or has("task", "score") or has("task", "em_strict")
    if has("hardware", "metrics") or (flat and has("hardware") and not has("hw")):
        return _api
    if flat:
        return _aggregate
    if has("request_metrics", "hw"):
        return _agentic
    if has("total_output_tokens_retokenized"):
        return lambda record, facts: _client(clients.sglang(record), facts)
    if has("output_throughput", "completed"):
        return lambda record, facts: _client(clients.benchmark_serving(record), facts)
    if has("request_latency", "request_throughput"):
        return lambda record, facts: _client(clients.aiperf(record), facts)
    if has("guidellm_data"):
        return lambda record, facts: _client(reports.guidellm(record), facts)
    if has("load_summary", "successes"):
        return lambda record, facts: _client(reports.inference_perf(record), facts)
    return None


def _exported(record: Row, facts: Facts) -> Row:
    row = typed(record, exported=True)
    _fill(row, facts, "hw")
    _require(row, "hw")
    if row.setdefault("kind", LOAD) not in (LOAD, EVAL, PROFILE):
        raise BadRow(f'"kind" must be {LOAD} or {EVAL}.')
    # A spreadsheet may have lost columns, or a figure.
    figure = row.get("score" if row["kind"] == EVAL else "tput_per_gpu")
    row["valid"] = bool(row["valid"]) and figure is not None
    return _BLANK | row | when_of(row, None, facts.get("day_first"))


def _api(record: Row, facts: Facts) -> Row:
    outer = dict(record)
    metrics = outer.pop("metrics", {})  # A table has them as columns.
    if not isinstance(metrics, dict):
        raise BadRow('"metrics" must be a mapping of figures.')
    row = typed(outer | metrics)
    row |= {"hw": row["hardware"], "infmax_model_prefix": row.get("model")}
    row.setdefault("spec_decoding", row.get("spec_method"))
    if not _has_roles(row):
        # The API repeats one node's sizes for both roles, and miscounts its GPUs as tp x ep.
        row = (
            typed({name: row.get(f"prefill_{name}") for name in ("tp", "ep", "dp_attention")}) | row
        )
    return _inferencex(row, facts)


def _aggregate(record: Row, facts: Facts) -> Row:
    row = typed(record)
    if row.get("hw") and row["hw"] != (hw := hardware_of(row["hw"])):
        row |= {"hw": hw, "runner": row["hw"]}  # It was a runner's label, such as b200-trt.
    if not row.get("spec_decoding") and row.get("mtp") is not None:
        row["spec_decoding"] = "mtp" if row["mtp"] in ("on", "true", True) else "none"
    row.setdefault("infmax_model_prefix", row.get("model_prefix"))
    return _inferencex(row, facts)


def _agentic(record: Row, facts: Facts) -> Row:
    """InferenceX's agentic aggregate, whose figures are nested."""
    per_gpu = dig(record, "request_metrics", "throughput", "per_gpu")
    rates = {"tput": "total", "input_tput": "input", "output_tput": "output"}
    flat = {f"{name}_per_gpu": dig(per_gpu, f"{theirs}_tput_tps") for name, theirs in rates.items()}
    flat |= agentic.flat_figures(record)
    if agentic.why_invalid(flat):
        flat |= {"valid": False, "reasons": ["failed-requests"]}
    return _aggregate({"scenario": AGENTIC} | record | flat, facts)


def _inferencex(row: Row, facts: Facts) -> Row:
    kind = EVAL if row.get("task") else LOAD
    is_agentic = any("agentic" in str(row.get(name)) for name in _SCENARIO)
    lengths = kind == LOAD and not is_agentic
    row["scenario"] = AGENTIC if is_agentic else FIXED if lengths else None
    _fill(row, facts, *_ABOUT, *(_LOAD if lengths else ("conc",)))
    _require(row, "hw", *(_LOAD if lengths else ()))
    if not any(row.get(name) for name in ("tp", "gpus", "num_prefill_gpu")):
        _fill_sizes(row, facts)
    elif row.get("tp") and same_server(row, facts):
        _fill(row, facts, "ep", "dp_attention")  # Its rates are already over the GPUs it names.
    _count_gpus(row)
    if kind == EVAL:
        strict = row.get("score") is None
        row["score"] = row.get("em_strict" if strict else "score")
        row["score_se"] = row.get("em_strict_se" if strict else "score_se")
    elif "tput_per_gpu" not in row:
        raise BadRow('it has no "tput_per_gpu". Add it, or remove the row.')
    if row.get("median_intvty") is None and row.get("intvty") is not None:
        row |= typed({"median_intvty": row["intvty"]})  # Its published tables show the median.
    if row.get("median_intvty") is None:
        row = row | {k: v for k, v in interactivity_of(row).items() if row.get(k) is None}
    if kind == LOAD:
        row |= _all_gpu_rates(row)
    valid = row["score"] is not None if kind == EVAL else bool(row["tput_per_gpu"])
    row["client"] = row.get("client") or ("lm-eval" if kind == EVAL else "benchmark_serving")
    return _completed(row, kind, valid, facts)


def _all_gpu_rates(row: Row) -> Row:
    """Input and output rates over all GPUs, where the row shows what its own were divided by."""
    total, prompt, output = map(row.get, RATES)
    if not (total and output):
        return {}
    shares = [(1.0, 1.0)]
    if row.get("gpus") and row.get("num_prefill_gpu") and row.get("num_decode_gpu"):
        shares.append((row["num_prefill_gpu"] / row["gpus"], row["num_decode_gpu"] / row["gpus"]))
    for prefill, decode in shares:
        if prompt is not None:
            fits = math.isclose(prompt * prefill + output * decode, total, rel_tol=1e-3)
        else:  # The oldest rows have no input rate, so their lengths must bear it out.
            expected = (row.get("osl") or 0) / ((row.get("isl") or 1) + (row.get("osl") or 0))
            fits = math.isclose(output * decode / total, expected, rel_tol=0.05)
        if fits:
            return {
                "input_tput_per_all_gpus": total - output * decode,
                "output_tput_per_all_gpus": output * decode,
            }
    return {}


def _client(result: Row, facts: Facts) -> Row:
    if facts.get("model") and (result.get("model") or "").startswith(("/", ".", "~")):
        result["model"] = None  # It is where the weights lay, and `model_id` keeps it.
    _fill(result, facts, *_ABOUT, "conc")
    if not result.get("scenario"):
        _fill(result, facts, "isl", "osl")
    if same_server(result, facts):
        _fill_sizes(result, facts)
    counted = result.get("gpus")
    _count_gpus(result)
    if result["gpus"] and not counted and str(result.get("dp")).isdecimal():
        result["gpus"] *= int(result["dp"])
    _require(result, "hw", "gpus")
    prefill, decode = result.get("num_prefill_gpu"), result.get("num_decode_gpu")
    row = fields_of(result, result["gpus"], (prefill, decode) if prefill and decode else None)
    completed = row.get("completed") or 0
    failed = row.get("failed") or max((row.get("num_prompts") or 0) - completed, 0)
    if row.get("valid") is None and (not completed or failed / (completed + failed) > MAX_FAILED):
        row["reasons"] = ["failed-requests"]
    elif empty := row.get("empty_replies"):
        too_many = (empty + failed) / (completed + failed) > MAX_FAILED
        row["reasons" if too_many else "warnings"] = ["empty-replies"]
    return _completed(row, LOAD, bool(row["tput_per_gpu"]) and not row.get("reasons"), facts)


def _fill_sizes(row: Row, facts: Facts) -> None:
    if facts.get("num_prefill_gpu") and facts.get("num_decode_gpu"):
        row |= {"disagg": True, "is_multinode": True, "tp": row.get("tp") or 0}
    _fill(row, facts, *SIZES)


def _has_roles(row: Row) -> bool:
    if row.get("task") and row.get("is_multinode") is not None:
        # The API calls most evals of one plain server disaggregated, with a worker in each role.
        return bool(row["is_multinode"])
    workers = row.get("prefill_num_workers") and row.get("decode_num_workers")
    return bool(row.get("is_multinode") or (row.get("disagg") and workers))


def _count_gpus(row: Row) -> None:
    prefill, decode = row.get("num_prefill_gpu") or 0, row.get("num_decode_gpu") or 0
    node = (row.get("tp") or 0) * (row.get("pp") or 1) * (row.get("pcp_size") or 1)
    row["gpus"] = row.get("gpus") or (prefill + decode if _has_roles(row) else 0) or node or None
    if _has_roles(row):
        row["tp"] = row.get("tp") or 0


def _fill(row: Row, facts: Facts, *names: str) -> None:
    for name in names:
        if row.get(name) is None:
            row[name] = facts.get(name)


def _require(row: Row, *names: str) -> None:
    if missing := [name for name in names if not row.get(name)]:
        flags = " and ".join({"gpus": "--tp (or --gpus)"}.get(n, f"--{n}") for n in missing)
        fix = f"Add it to the file, or give {flags}."
        raise BadRow(f"neither the row nor the file's name gives {' and '.join(missing)}. {fix}")


def _completed(row: Row, kind: str, valid: bool, facts: Facts) -> Row:
    """The row with every field that readers of `export` count on."""
    row |= {name: label(row[name]) for name in _LABELS if row.get(name)}
    row |= when_of(row, facts.get("date"), facts.get("day_first"))
    row |= {"kind": kind, "valid": valid and row.get("valid") is not False}
    if row.get("dp_attention"):
        row["dp_attn"] = row["dp_attention"] == "true"
    return _BLANK | row
