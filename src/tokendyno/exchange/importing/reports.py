"""Brings the reports of GuideLLM and inference-perf to the form of `benchmark_serving.py`."""

from collections.abc import Iterator, Mapping
from typing import Any

from tokendyno.base.data import dig
from tokendyno.exchange.fields import BadRow, figure
from tokendyno.exchange.importing.clients import said
from tokendyno.inferencex.rows import Row
from tokendyno.model.metrics import is_number, rank_of

# Each with the milliseconds in its unit. GuideLLM's ITL is a mean for each request, which is TPOT;
# its own TPOT counts the wait for the first token.
_GUIDELLM_TIMES = {
    "ttft": ("time_to_first_token_ms", 1),
    "tpot": ("inter_token_latency_ms", 1),
    "e2el": ("request_latency", 1000),
}
_INFERENCE_PERF_TIMES = {
    "ttft": "time_to_first_token",
    "tpot": "time_per_output_token",
    "itl": "inter_token_latency",
    "e2el": "request_latency",
}
_SPELLINGS = {"std_dev": "std", "p50": "median", "p999": "p99.9", "p001": "p0.1"}
_SPELLINGS |= {"p01": "p1", "p05": "p5"}


def parts_of_report(record: Any) -> Iterator[Any]:
    """A GuideLLM report holds a benchmark for each load. Their requests' text is left behind."""
    benchmarks = dig(record, "benchmarks")
    if not (isinstance(benchmarks, list) and dig(benchmarks, 0, "metrics", "request_totals")):
        yield record
        return
    data = dig(record, "config", "spec", "data", 0) or dig(record, "args", "data", 0)
    for each in benchmarks:
        kept = {name: dig(each, name) for name in ("config", "metrics", "duration", "end_time")}
        yield kept | {"guidellm_data": data}


def guidellm(record: Row) -> Row:
    def of_successes(name: str, statistic: str | None = None) -> Any:
        found = dig(record, "metrics", name, "successful")
        return dig(found, statistic) if statistic else found

    times: Row = {}
    for short, (name, scale) in _GUIDELLM_TIMES.items():
        spread = of_successes(name) or {}
        times |= _times(short, spread | (dig(spread, "percentiles") or {}), scale)
    strategy, data = dig(record, "config", "strategy"), record["guidellm_data"]
    kind, totals = dig(strategy, "type_"), dig(record, "metrics", "request_totals")
    streams = {"synchronous": 1, "throughput": dig(strategy, "max_concurrency")}.get(kind)
    prefix = dig(data, "prefix_buckets", 0, "prefix_tokens")
    is_synthetic = bool(dig(data, "prompt_tokens")) and (dig(data, "turns") or 1) == 1
    return said(
        {},
        **times,
        client="guidellm",
        model=dig(record, "config", "backend", "model"),
        max_concurrency=dig(strategy, "streams") or streams,
        request_rate=dig(strategy, "rate"),
        duration=record["duration"],
        benchmark_end_time_unix=record["end_time"],
        completed=dig(totals, "successful"),
        failed=dig(totals, "errored"),
        total_input_tokens=of_successes("prompt_token_count", "total_sum"),
        total_output_tokens=of_successes("output_token_count", "total_sum"),
        request_throughput=of_successes("requests_per_second", "mean"),
        output_throughput=of_successes("output_tokens_per_second", "mean"),
        total_token_throughput=of_successes("tokens_per_second", "mean"),
        isl=dig(data, "prompt_tokens") if is_synthetic else None,
        osl=dig(data, "output_tokens") if is_synthetic else None,
        random_prefix_len=prefix if is_synthetic else None,
        dataset_name=None if is_synthetic or not data else _data_name(data),
    )


def _data_name(data: object) -> str:
    if dig(data, "prompt_tokens"):
        lengths = f"{dig(data, 'prompt_tokens')}/{dig(data, 'output_tokens')}"
        return f"{dig(data, 'turns')} turns of {lengths}"
    named = dig(data, "path") or dig(data, "source") or dig(data, "kind") or data
    return str(named).rpartition("/")[2]


def inference_perf(record: Row) -> Row:
    done = dig(record, "successes")
    times: Row = {}
    for short, name in _INFERENCE_PERF_TIMES.items():
        times |= _times(short, dig(done, "latency", name) or {}, 1000)

    def total(name: str) -> int | None:
        mean, count = dig(done, name, "mean"), dig(done, "count")
        return round(mean * count) if is_number(mean) and is_number(count) else None

    return said(
        {},
        **times,
        client="inference-perf",
        max_concurrency=dig(record, "load_summary", "concurrency"),
        request_rate=dig(record, "load_summary", "requested_rate"),
        completed=dig(done, "count"),
        failed=dig(record, "failures", "count"),
        total_input_tokens=total("prompt_len"),
        total_output_tokens=total("output_len"),
        request_throughput=dig(done, "throughput", "requests_per_sec"),
        output_throughput=dig(done, "throughput", "output_tokens_per_sec"),
        total_token_throughput=dig(done, "throughput", "total_tokens_per_sec"),
    )


def _times(short: str, spread: Mapping[str, Any], scale: float) -> Row:
    times: Row = {}
    for written, value in spread.items():
        statistic = _SPELLINGS.get(written, written)
        if value is not None and (statistic in ("mean", "median", "std") or rank_of(statistic)):
            try:
                times[f"{statistic}_{short}_ms"] = (time := figure(value)) and time * scale
            except ValueError as wanted:
                raise BadRow(f'"{written}" of its {short.upper()} must be {wanted}.') from None
    return times
