"""Words a measurement for people."""

from collections.abc import Iterator, Sequence
from typing import Any

from tokendyno.base.words import counted
from tokendyno.load.records import Outcome
from tokendyno.load.spec import Load, length_range

METRICS = ("ttft", "tpot", "itl", "e2el")


def describe(load: Load) -> str:
    """The workload, with its ranges: other clients mean other ranges by the same flags."""

    def span(length: int, extra: int = 0) -> str:
        least, most = (end + extra for end in length_range(load, length))
        return str(most) if least == most else f"{least} to {most}"

    if load.dataset:
        parts = [f"Sending {load.dataset}, outputs of at most {load.osl} tokens"]
    elif load.trace:
        parts = [f"Replaying {load.trace} at {load.trace_speed:g} times its speed"]
    else:
        prompts = load.input_lengths or span(load.isl, load.prefix_len)
        parts = [f"Prompts of {prompts} tokens, outputs of {load.output_lengths or span(load.osl)}"]
    if load.images:
        parts.append(f"{counted(load.images, 'image')} of {load.image_size} in each")
    if load.request_rate:
        parts.append(f"{load.request_rate:g} requests a second")
    if load.conc:
        parts.append(f"concurrency {load.conc}")
    return ", ".join(parts) + "."


def summary(outcome: Outcome, load: Load, metrics: Sequence[str]) -> Iterator[str]:
    found = outcome.result
    if found["completed"]:
        yield from _table(list(_totals(found)))
        yield ""
        yield from _table(list(_latencies(found, load, metrics)))
        for key, title in (("by_turn", "Turn"), ("by_context", "Context")):
            if found.get(key):
                yield ""
                yield from _table(list(_groups(title, found[key])))
        yield ""
    for warning in outcome.warnings:
        yield f"Warning ({warning.code}): {warning.message}"
    if outcome.valid:
        yield "The measurement is valid."


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"


def _table(rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        numbers = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
        yield "  ".join([name.ljust(widths[0]), *numbers])


def _totals(found: dict[str, Any]) -> Iterator[list[str]]:
    labels = {
        "completed": "Completed requests",
        "failed": "Failed requests",
        "duration": "Duration (s)",
        "total_input_tokens": "Input tokens",
        "total_output_tokens": "Output tokens" + " (estimated)" * found["tokens_estimated"],
        "tokens_per_chunk": "Tokens per chunk",
        "request_throughput": "Requests/s",
        "request_goodput": "Requests/s within the goodput limits",
        "output_throughput": "Output tokens/s",
        "steady_output_throughput": "Output tokens/s, steady state",
        "total_token_throughput": "Input + output tokens/s",
    }
    yield from ([label, _number(found[k])] for k, label in labels.items() if found[k] is not None)
    if "ideal_prefix_hit_rate" in found:
        for key, whose in (("ideal_prefix_hit_rate", "ideal"), ("prefix_hit_rate", "the server's")):
            rate = found[key]
            yield [f"Prefix hit rate, {whose}", "not reported" if rate is None else f"{rate:.1%}"]


def _latencies(found: dict[str, Any], load: Load, metrics: Sequence[str]) -> Iterator[list[str]]:
    stats = ["mean", "median", *(f"p{rank:g}" for rank in load.percentiles)]
    labels = {f"{metric}_ms": f"{metric.upper()} (ms)" for metric in metrics} | {
        "tpot_after_first_chunk_ms": "TPOT after the first chunk (ms)",
        "ttft_from_due_ms": "TTFT from when due (ms)",
        "e2el_from_due_ms": "E2EL from when due (ms)",
        "intvty": "Tokens/s per user",
    }
    yield ["", *stats]
    for key, label in labels.items():
        if f"mean_{key}" in found:
            yield [label, *(_number(found[f"{stat}_{key}"]) for stat in stats)]


def _groups(title: str, groups: list[dict[str, Any]]) -> Iterator[list[str]]:
    yield [title, "requests", "median TTFT (ms)", "p90 TTFT (ms)", "median TPOT (ms)"]
    for group in groups:
        first, last = group["from"], group["to"]
        keys = ("requests", "median_ttft_ms", "p90_ttft_ms", "median_tpot_ms")
        name = f"{last:,}" if first == last else f"{first:,} to {last:,}"
        yield [name, *(_number(group[key]) for key in keys)]
