"""Brings the result files of load clients to one form: that of `benchmark_serving.py`."""

import re

from tokendyno.base.data import dig
from tokendyno.base.masking import without_secrets
from tokendyno.exchange.fields import BadRow, anything, figure, label, typed
from tokendyno.exchange.importing.swept import swept_fields
from tokendyno.inferencex.rows import Row

# These can be a thousand times the size of all the rest.
_PER_REQUEST = (
    "ttfts",
    "itls",
    "latencies",
    "start_times",
    "queue_times",
    "generated_texts",
    "errors",
)
_AIPERF_TIMES = {
    "time_to_first_token": "ttft",
    "inter_token_latency": "tpot",  # AIPerf's ITL is a mean for each request, which is TPOT.
    "inter_chunk_latency": "itl",
    "request_latency": "e2el",
}
_AIPERF_TOTALS = {
    "request_throughput": "request_throughput",
    "output_token_throughput": "output_throughput",
    "total_token_throughput": "total_token_throughput",
    "request_count": "completed",
    "error_request_count": "failed",
    "total_isl": "total_input_tokens",
    "total_output_tokens": "total_output_tokens",
    "total_osl": "total_output_tokens",  # With reasoning tokens, so it is the one to keep.
}
STATISTICS = {"avg": "mean", "p50": "median"}
_MILLISECONDS = {"ns": 1e-6, "us": 1e-3, "ms": 1, "s": 1e3, "sec": 1e3, "seconds": 1e3}


def benchmark_serving(record: Row) -> Row:
    """InferenceX's script, `vllm bench serve` and `tokendyno load`."""
    kept = _kept(record)
    result = typed(kept | swept_fields(kept)) | _empty_replies(record)
    if "request_goodput:" in result:  # InferenceX's spelling.
        result |= typed({"request_goodput": result.pop("request_goodput:")})
    if "reasons" in result:
        client = "tokendyno"
    else:
        client = "vllm-bench" if "endpoint_type" in result else "benchmark_serving"
    # Only `tokendyno load` writes these ranges. A workload is named by its longest lengths.
    isl, osl = dig(result, "input_len_range", 1), dig(result, "output_len_range", 1)
    return said(result, client=client, model=result.get("model_id"), isl=isl, osl=osl)


def sglang(record: Row) -> Row:
    result = {
        name.replace("_e2e_latency_", "_e2el_"): value
        for name, value in typed(_kept(record)).items()
    } | _empty_replies(record)
    server = dig(result, "server_info") or {}
    tp, dp = dig(server, "tp_size"), dig(server, "dp_size")
    sizes = {}
    # Behind a router, the sizes are those of one worker among an unknown number.
    if dig(server, "disaggregation_mode") in (None, "null") and type(tp) is type(dp) is int:
        attention = dig(server, "enable_dp_attention")
        sizes = typed({"tp": tp, "ep": dig(server, "ep_size"), "pp": dig(server, "pp_size")})
        sizes["dp_attention"] = "true" if attention else "false"
        sizes["gpus"] = tp * (sizes["pp"] or 1) * (1 if attention else dp)
    # The file names the random lengths even where another data set was used.
    dataset = label(result.get("dataset_name") or "random")
    if dataset.startswith("random"):
        lengths = {"isl": result.get("random_input_len"), "osl": result.get("random_output_len")}
    else:
        lengths = {"scenario": dataset}
    native = server or label(result.get("backend") or "") in ("sglang", "sglang-native")
    return said(
        result,
        client="sglang-bench",
        framework="sglang" if native else None,
        model=dig(server, "model_path"),
        total_token_throughput=result.get("total_throughput"),
        **sizes | lengths,
    )


def aiperf(record: Row) -> Row:
    rest = _kept(record)
    result: Row = {}
    for name, short in _AIPERF_TIMES.items():
        result |= _aiperf_times(name, short, rest.pop(name, None))
    for name, field in _AIPERF_TOTALS.items():
        if (total := dig(rest.pop(name, None), "avg")) is not None:
            result[field] = total
    duration = _aiperf_times("benchmark_duration", "run", rest.pop("benchmark_duration", None))
    cut_short = rest.get("was_cancelled") in (True, "true") or rest.get("is_complete") is False
    return said(
        typed(rest | result),
        client="aiperf",
        duration=(ms := duration.get("mean_run_ms")) and ms / 1000,
        timestamp=rest.get("end_time"),
        reasons=["interrupted"] if cut_short else None,
        **_aiperf_settings(rest.get("input_config")),
    )


def _empty_replies(record: Row) -> Row:
    """These clients count a reply with no token as completed, with a TTFT of 0."""
    lists = (record.get(name) for name in ("output_lens", "ttfts"))
    each = next((values for values in lists if isinstance(values, list) and values), [])
    completed = record.get("completed")
    is_whole = type(completed) is int and len(each) >= completed  # A list may have been trimmed.
    empty = (completed or 0) - sum(map(bool, each)) if is_whole else 0
    return {"empty_replies": empty} if empty > 0 else {}


def _aiperf_settings(config: object) -> Row:
    if isinstance(phases := dig(config, "phases"), list):  # AIPerf's later layout.
        timed = [phase for phase in phases if not dig(phase, "exclude_from_results")]
        phase = timed[0] if len(timed) == 1 else None
        dataset = dig(config, "datasets", 0)
        prompts = dig(dataset, "prompts") if dig(dataset, "type") in (None, "synthetic") else None
        return {
            "model": dig(config, "models", "items", 0, "name"),
            "max_concurrency": dig(phase, "concurrency"),
            "request_rate": dig(phase, "rate"),
            **{n: dig(prompts, n, "value") or dig(prompts, n, "mean") for n in ("isl", "osl")},
        }
    replayed = dig(config, "input", "file") or dig(config, "input", "public_dataset")
    prompt = None if replayed else dig(config, "input", "prompt")
    return {
        "model": dig(config, "endpoint", "model_names", 0),
        "max_concurrency": dig(config, "loadgen", "concurrency"),
        "request_rate": dig(config, "loadgen", "request_rate"),
        "isl": dig(prompt, "input_tokens", "mean"),
        "osl": dig(prompt, "output_tokens", "mean"),
    }


def _aiperf_times(name: str, short: str, metric: object) -> Row:
    if metric is None:
        return {}
    unit = label(str(dig(metric, "unit")))
    if not (isinstance(metric, dict) and unit in _MILLISECONDS):
        raise BadRow(f'"{name}" has the unit "{unit}". Use one of {", ".join(_MILLISECONDS)}.')
    times: Row = {}
    for statistic, value in metric.items():
        if re.fullmatch(r"avg|std|min|max|p[0-9.]+", statistic):
            try:
                time = None if value is None else figure(value)
            except ValueError as wanted:
                raise BadRow(f'"{statistic}" of "{name}" must be {wanted}.') from None
            spelled = STATISTICS.get(statistic, statistic)
            times[f"{spelled}_{short}_ms"] = time and time * _MILLISECONDS[unit]
    return times


def said(result: Row, **more: object) -> Row:
    """A result with what its file says under other names."""
    given = typed({name: value for name, value in more.items() if result.get(name) is None})
    result = result | {name: value for name, value in given.items() if value is not None}
    result["conc"] = result.get("conc") or result.get("max_concurrency")
    tokens = result.get("total_input_tokens"), result.get("total_output_tokens")
    if "total_token_throughput" not in result and result.get("duration") and None not in tokens:
        result["total_token_throughput"] = sum(filter(None, tokens)) / result["duration"]
    return result


def _kept(record: Row) -> Row:
    try:
        kept = anything({name: v for name, v in record.items() if name not in _PER_REQUEST})
    except ValueError as wanted:
        raise BadRow(f"it must be {wanted}.") from None
    return dict(without_secrets(kept))
