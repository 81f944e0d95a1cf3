"""Reads an engine's Prometheus page into one vocabulary. Run as a program, it keeps doing so."""

import math
import os
import sys
from collections.abc import Iterator
from functools import cache

import httpx2
from prometheus_client.parser import text_string_to_metric_families

from tokendyno.base.secrets import api_key_header
from tokendyno.engines import Engine, engines
from tokendyno.probes.sampler import keep_sampling

Figures = dict[str, float]
_Samples = list[tuple[dict[str, str], float]]  # Each with its labels.

# Each engine's file has its own names for these.
COUNTERS = (
    "prompt_tokens",
    "uncached_tokens",
    "cached_tokens",
    "output_tokens",
    "preemptions",
    "drafts",
    "draft_tokens",
    "accepted_tokens",
)
GAUGES = ("running", "queue", "kv_usage", "acceptance_rate", "acceptance_length")
SHARES = ("kv_usage", "acceptance_rate", "acceptance_length")  # These do not add up over ranks.

_NAMES = {name for each in engines().values() for names in each.metrics.values() for name in names}
# SGLang's ranks that work on the same requests may each report them.
_COPY_LABELS = ("tp_rank", "pp_rank", "moe_ep_rank")


def parse(page: str) -> Figures:
    """The figures of a page. One that is not an engine's has none."""
    found = _samples(page)
    return {name: value for each in engines().values() for name, value in _figures(each, found)}


def _figures(engine: Engine, found: dict[str, _Samples]) -> Iterator[tuple[str, float]]:
    has_counted = any(name in found for name in engine.metrics.get("prompt_tokens", ()))
    for figure, names in engine.metrics.items():
        if samples := next((found[name] for name in names if name in found), None):
            # Among the gauges, the series for each priority repeat what their total holds.
            copies = (*_COPY_LABELS, "priority") if figure in GAUGES else _COPY_LABELS
            parts = _distinct(samples, copies)
            yield figure, max(parts) if figure in SHARES else sum(parts)
        elif has_counted and figure in engine.absent_until_counted:
            yield figure, 0


def _samples(page: str) -> dict[str, _Samples]:
    # Most of a page is histograms, which are slow to parse and not needed.
    lines = [line for line in page.splitlines() if line.split("{")[0].split(" ")[0] in _NAMES]
    found: dict[str, _Samples] = {}
    for family in text_string_to_metric_families("\n".join(lines)):
        for sample in family.samples:
            if math.isfinite(sample.value):
                found.setdefault(sample.name, []).append((sample.labels, sample.value))
    return found


def _distinct(samples: _Samples, copies: tuple[str, ...]) -> list[float]:
    parts: dict[frozenset[tuple[str, str]], float] = {}
    for labels, value in samples:
        key = frozenset(label for label in labels.items() if label[0] not in copies)
        parts[key] = max(value, parts.get(key, 0))
    return list(parts.values())


@cache
def _client() -> httpx2.Client:
    """Never through a proxy. It is kept, since making one may load every CA certificate."""
    return httpx2.Client(trust_env=False, timeout=10, follow_redirects=True)


def fetch(url: str) -> str:
    """A page of the server's, or nothing if it does not give one."""
    try:  # A kept connection would be the server's to time out, in the middle of a scrape.
        headers = api_key_header() | {"Connection": "close"}
        return _client().get(url, headers=headers).raise_for_status().text
    except httpx2.HTTPError:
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
