"""Reads the aggregate that an agentic script writes, whose figures are nested and in seconds."""

from collections.abc import Mapping
from typing import Any

from tokendyno.base.data import dig
from tokendyno.model.metrics import E2E_NORMALIZED, PER_REQUEST, is_number

MOST_FAILED = 0.10  # The share of failed requests that its workflow lets pass.


def is_aggregate(record: Mapping[str, Any]) -> bool:
    return "request_metrics" in record or "num_requests_successful" in record


def flat_figures(record: Mapping[str, Any]) -> dict[str, Any]:
    """Its latencies and its counts, by the names that other results have."""
    figures: dict[str, Any] = {}
    for metric in (*PER_REQUEST, E2E_NORMALIZED.name):
        if isinstance(statistics := dig(record, "request_metrics", "latency", metric), dict):
            named = {"median" if name == "p50" else name: v for name, v in statistics.items()}
            figures |= {f"{name}_{metric}": value for name, value in named.items()}
    if is_number(completed := record.get("num_requests_successful")):
        figures |= {"completed": completed, "failed": _failed(record, completed)}
    return figures


def total_rates(record: Mapping[str, Any]) -> dict[str, Any]:
    """Tokens a second of the whole server, by the names that a load client gives them."""
    rates = dig(record, "request_metrics", "throughput")
    return {
        "total_token_throughput": dig(rates, "total", "tokens_per_second"),
        "output_throughput": dig(rates, "output", "tokens_per_second"),
        "duration": dig(rates, "duration_seconds"),
    }


def why_invalid(figures: Mapping[str, Any]) -> str | None:
    """`figures` are flat."""
    completed, failed = figures.get("completed"), figures.get("failed") or 0
    if completed == 0:
        return "None of its requests succeeded."
    if completed and failed > MOST_FAILED * (total := completed + failed):
        return f"{failed:,} of its {total:,} requests failed, which is over {MOST_FAILED:.0%}."
    return None


def _failed(record: Mapping[str, Any], completed: float) -> float:
    """Its total holds the warm-up too, whose failures don't count."""
    total = record.get("num_requests_total")
    warm_up = dig(record, "request_accounting", "records_warmup_dropped")
    if not is_number(total):
        return 0
    return max(total - completed - (warm_up if is_number(warm_up) else 0), 0)
