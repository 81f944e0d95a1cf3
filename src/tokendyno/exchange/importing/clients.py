"""Brings the result files of load clients to one form: that of `benchmark_serving.py`."""

import re
from typing import Any

from tokendyno.exchange.fields import BadRow, anything, figure, label, typed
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
_SECRET = re.compile(r"(?i).*(api[_-]?key|password|secret|authorization|headers|hf_token).*")
_SECRET_FLAG = re.compile(r"""(--api-key|--header|-H)([ =])("[^"]*"|'[^']*'|\S+)""")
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
    result = typed(_kept(record))
    if "request_goodput:" in result:  # InferenceX's spelling.
        result |= typed({"request_goodput": result.pop("request_goodput:")})
    if "reasons" in result:
        client = "tokendyno"
    else:
        client = "vllm-bench" if "endpoint_type" in result else "benchmark_serving"
    # Only `tokendyno load` writes these ranges. A workload is named by its longest lengths.
    isl, osl = at(result, "input_len_range", 1), at(result, "output_len_range", 1)
    return _said(result, client=client, model=result.get("model_id"), isl=isl, osl=osl)


def sglang(record: Row) -> Row:
    result = {
        name.replace("_e2e_latency_", "_e2el_"): value
        for name, value in typed(_kept(record)).items()
    }
    server = at(result, "server_info") or {}
    tp, dp = at(server, "tp_size"), at(server, "dp_size")
    sizes = {}
    # Behind a router, the sizes are those of one worker among an unknown number.
    if at(server, "disaggregation_mode") in (None, "null") and type(tp) is type(dp) is int:
        attention = at(server, "enable_dp_attention")
        sizes = typed({"tp": tp, "ep": at(server, "ep_size"), "pp": at(server, "pp_size")})
        sizes["dp_attention"] = "true" if attention else "false"
        sizes["gpus"] = tp * (sizes["pp"] or 1) * (1 if attention else dp)
    # The file names the random lengths even where another data set was used.
    dataset = label(result.get("dataset_name") or "random")
    if dataset.startswith("random"):
        lengths = {"isl": result.get("random_input_len"), "osl": result.get("random_output_len")}
    else:
        lengths = {"scenario": dataset}
    native = server or label(result.get("backend") or "") in ("sglang", "sglang-native")
    return _said(
        result,
        client="sglang-bench",
        framework="sglang" if native else None,
        model=at(server, "model_path"),
        total_token_throughput=result.get("total_throughput"),
        **sizes | lengths,
    )


def aiperf(record: Row) -> Row:
    rest = _kept(record)
    result: Row = {}
    for name, short in _AIPERF_TIMES.items():
        result |= _aiperf_times(name, short, rest.pop(name, None))
    for name, field in _AIPERF_TOTALS.items():
        if (total := at(rest.pop(name, None), "avg")) is not None:
            result[field] = total
    duration = _aiperf_times("benchmark_duration", "run", rest.pop("benchmark_duration", None))
    cut_short = rest.get("was_cancelled") in (True, "true") or rest.get("is_complete") is False
    return _said(
        typed(rest | result),
        client="aiperf",
        duration=(ms := duration.get("mean_run_ms")) and ms / 1000,
        timestamp=rest.get("end_time"),
        reasons=["interrupted"] if cut_short else None,
        **_aiperf_settings(rest.get("input_config")),
    )


def _aiperf_settings(config: object) -> Row:
    if isinstance(phases := at(config, "phases"), list):  # AIPerf's later layout.
        timed = [phase for phase in phases if not at(phase, "exclude_from_results")]
        phase = timed[0] if len(timed) == 1 else None
        dataset = at(config, "datasets", 0)
        prompts = at(dataset, "prompts") if at(dataset, "type") in (None, "synthetic") else None
        return {
            "model": at(config, "models", "items", 0, "name"),
            "max_concurrency": at(phase, "concurrency"),
            "request_rate": at(phase, "rate"),
            **{n: at(prompts, n, "value") or at(prompts, n, "mean") for n in ("isl", "osl")},
        }
    replayed = at(config, "input", "file") or at(config, "input", "public_dataset")
    prompt = None if replayed else at(config, "input", "prompt")
    return {
        "model": at(config, "endpoint", "model_names", 0),
        "max_concurrency": at(config, "loadgen", "concurrency"),
        "request_rate": at(config, "loadgen", "request_rate"),
        "isl": at(prompt, "input_tokens", "mean"),
        "osl": at(prompt, "output_tokens", "mean"),
    }


def _aiperf_times(name: str, short: str, metric: object) -> Row:
    if metric is None:
        return {}
    unit = label(str(at(metric, "unit")))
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


def _said(result: Row, **more: object) -> Row:
    """A result with what its file says under other names."""
    said = typed({name: value for name, value in more.items() if result.get(name) is None})
    result = result | {name: value for name, value in said.items() if value is not None}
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
    return dict(_without_secrets(kept))


def _without_secrets(value: Any) -> Any:
    """SGLang saves its server's arguments and AIPerf its own, API keys among them."""
    if isinstance(value, dict):
        return {k: _without_secrets(v) for k, v in value.items() if not _SECRET.fullmatch(k)}
    if isinstance(value, list):
        return [_without_secrets(item) for item in value]
    return _SECRET_FLAG.sub(r"\1\2***", value) if isinstance(value, str) else value


def at(value: Any, *keys: Any) -> Any:
    """The value deep inside, or None where the way to it is missing."""
    for key in keys:
        try:
            value = value[key] if isinstance(value, dict | list) else None
        except (LookupError, TypeError):
            return None
    return value
