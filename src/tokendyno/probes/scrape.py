"""Reads an engine's Prometheus page into one vocabulary. Run as a program, it keeps doing so."""

import math
import os
import sys
import urllib.request
from collections.abc import Iterable
from functools import cache
from http.client import HTTPException

from prometheus_client.parser import text_string_to_metric_families

from tokendyno.probes.sampler import keep_sampling

Figures = dict[str, float]

# Each figure's names in vLLM, SGLang and llama.cpp. An engine's newer name comes first.
# TensorRT-LLM has none by default: its /metrics is JSON, and its Prometheus page needs an option.
COUNTERS = {
    "prompt_tokens": ("vllm:prompt_tokens_total", "sglang:prompt_tokens_total"),
    "uncached_tokens": ("llamacpp:prompt_tokens_total",),
    "output_tokens": (
        "vllm:generation_tokens_total",
        "sglang:generation_tokens_total",
        "llamacpp:tokens_predicted_total",
    ),
    "cached_tokens": (
        "vllm:prefix_cache_hits_total",
        "vllm:gpu_prefix_cache_hits_total",
        "sglang:cached_tokens_total",
        "llamacpp:prompt_tokens_cached_total",
    ),
    "preemptions": ("vllm:num_preemptions_total", "sglang:num_retracted_requests_total"),
    "drafts": (
        "vllm:spec_decode_num_drafts_total",
        "sglang:spec_verify_calls_total",
        "llamacpp:spec_decode_num_drafts_total",
    ),
    "draft_tokens": (
        "vllm:spec_decode_num_draft_tokens_total",
        "llamacpp:spec_decode_num_draft_tokens_total",
    ),
    "accepted_tokens": (
        "vllm:spec_decode_num_accepted_tokens_total",
        "llamacpp:spec_decode_num_accepted_tokens_total",
    ),
}
GAUGES = {
    "running": (
        "vllm:num_requests_running",
        "sglang:num_running_reqs",
        "llamacpp:requests_processing",
    ),
    "queue": ("vllm:num_requests_waiting", "sglang:num_queue_reqs", "llamacpp:requests_deferred"),
    "kv_usage": (
        "vllm:kv_cache_usage_perc",  # From 0 to 1, despite its name.
        "vllm:gpu_cache_usage_perc",
        "sglang:token_usage",
        "llamacpp:kv_cache_usage_ratio",
    ),
    "acceptance_rate": ("sglang:spec_accept_rate",),
    "acceptance_length": ("sglang:spec_accept_length",),
}
SHARES = ("kv_usage", "acceptance_rate", "acceptance_length")  # These do not add up over ranks.

_NAMES = frozenset(name for names in (COUNTERS | GAUGES).values() for name in names)
# SGLang's ranks that work on the same requests may each report them.
_COPY_LABELS = ("tp_rank", "pp_rank", "moe_ep_rank")


def parse(page: str) -> Figures:
    """The figures of a page. One that is not an engine's has none."""
    found = _samples(page)
    figures = {}
    for figure, names in (COUNTERS | GAUGES).items():
        if samples := next((found[name] for name in names if name in found), None):
            # Among the gauges, the series for each priority repeat what their total holds.
            copies = (*_COPY_LABELS, "priority") if figure in GAUGES else _COPY_LABELS
            parts = _distinct(samples, copies)
            figures[figure] = max(parts) if figure in SHARES else sum(parts)
    if "sglang:prompt_tokens_total" in found:  # SGLang shows a counter only once it has counted.
        return {"cached_tokens": 0, "preemptions": 0} | figures
    return figures


def _samples(page: str) -> dict[str, list[tuple[dict[str, str], float]]]:
    # Most of a page is histograms, which are slow to parse and not needed.
    lines = [line for line in page.splitlines() if line.split("{")[0].split(" ")[0] in _NAMES]
    found: dict[str, list[tuple[dict[str, str], float]]] = {}
    for family in text_string_to_metric_families("\n".join(lines)):
        for sample in family.samples:
            if math.isfinite(sample.value):
                found.setdefault(sample.name, []).append((sample.labels, sample.value))
    return found


def _distinct(
    samples: Iterable[tuple[dict[str, str], float]], copies: tuple[str, ...]
) -> list[float]:
    parts: dict[frozenset[tuple[str, str]], float] = {}
    for labels, value in samples:
        key = frozenset(label for label in labels.items() if label[0] not in copies)
        parts[key] = max(value, parts.get(key, 0))
    return list(parts.values())


@cache
def _opener() -> urllib.request.OpenerDirector:
    """Never through a proxy. It is kept, since making one may load every CA certificate."""
    return urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url: str) -> str:
    """A page of the server's, or nothing if it does not give one."""
    key = os.environ.get("OPENAI_API_KEY")
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {key}"} if key else {})
    try:
        with _opener().open(request, timeout=10) as reply:
            return str(reply.read(), errors="replace")
    except (OSError, HTTPException):
        return ""


def scrape(url: str) -> Figures:
    """The figures of the server at a base URL, or none if it does not give any."""
    try:
        return parse(fetch(f"{url}/metrics"))
    except ValueError:
        return {}


def main(urls: list[str]) -> None:
    os.nice(10)  # The load client may share these cores.
    # Each scrape also costs the server's event loop a few milliseconds.
    keep_sampling(lambda: {url: scrape(url) for url in urls}, longest_pause=2)


if __name__ == "__main__":
    main(sys.argv[1:])
