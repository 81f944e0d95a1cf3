"""The table of metrics. A new metric is a row of it.

Whatever reports a metric does so under its name here and in its unit. It is then in every
`Result`, and can be compared, bisected and imported.
"""

import math
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeGuard

SECONDS, SHARE, COUNT = "s", "share", "count"
THROUGHPUT, INTERACTIVITY = "tput_per_gpu", "median_intvty"
# One over a percentile of each request's end-to-end latency per output token. So it counts the wait
# for the first token too, which is most of an agent's turn.
AGENTIC_INTERACTIVITY = "p90_e2e_norm_intvty"
STATISTICS = ("mean", "median", "p90", "p99", "p99.9")
FROM_DUE = "_from_due"  # Ends a latency that counts from when its request was due.


class Metric(NamedTuple):
    name: str
    title: str
    unit: str
    higher_is_better: bool
    # The least that its logarithm is taken to vary between two measurements of one point. The
    # floors come from InferenceX's public history; docs/compare.md has the method.
    noise_floor: float = 0.014
    charted: bool = False  # Whether the dashboard's curves hold it.

    @property
    def heading(self) -> str:
        """For a column of its values. A rate's title has its unit already."""
        return f"{self.title} (s)" if self.unit == SECONDS else self.title

    @property
    def may_be_zero(self) -> bool:
        """Other tools write 0 for a rate or a latency that they did not measure."""
        return self.unit in (SHARE, COUNT)


# What is measured for each request. Each has a metric for each statistic, such as `p99_ttft`.
PER_REQUEST = {
    "ttft": Metric("ttft", "TTFT", SECONDS, False, noise_floor=0.085),
    "tpot": Metric("tpot", "TPOT", SECONDS, False),
    "intvty": Metric("intvty", "tok/s/user", "tok/s/user", True),
    "itl": Metric("itl", "ITL", SECONDS, False),
    "e2el": Metric("e2el", "E2EL", SECONDS, False),
}
E2E_NORMALIZED = Metric("e2e_norm_intvty", "E2E normalized tok/s/user", "tok/s/user", True, 0.085)
_TAIL_NOISE_FLOORS = {"ttft": 0.23}
_CHARTED = (
    "median_intvty",
    "p99_intvty",
    "median_ttft",
    "p99_ttft",
    "median_e2el",
    AGENTIC_INTERACTIVITY,
)
_OF_REQUESTS = "|".join([*PER_REQUEST, E2E_NORMALIZED.name])
_STATISTIC = re.compile(rf"(mean|median|std|min|max|p[0-9.]+)_({_OF_REQUESTS})")


def _statistic(statistic: str, of: Metric, suffix: str = "") -> Metric:
    name = f"{statistic}_{of.name}{suffix}"
    tail_floor = _TAIL_NOISE_FLOORS.get(of.name) if statistic.startswith("p") else None
    return of._replace(
        name=name,
        title=of.title if statistic == "median" else f"{statistic} {of.title}",
        noise_floor=tail_floor or of.noise_floor,
        charted=name in _CHARTED,
    )


_ROWS = (
    Metric(THROUGHPUT, "in+out tok/s/GPU", "tok/s/GPU", True, charted=True),
    Metric("input_tput_per_gpu", "input tok/s/GPU of its role", "tok/s/GPU", True),
    Metric("output_tput_per_gpu", "output tok/s/GPU of its role", "tok/s/GPU", True),
    Metric("input_tput_per_all_gpus", "input tok/s/GPU", "tok/s/GPU", True, charted=True),
    Metric("output_tput_per_all_gpus", "output tok/s/GPU", "tok/s/GPU", True, charted=True),
    *(_statistic(each, of) for of in PER_REQUEST.values() for each in STATISTICS),
    *(_statistic(each, PER_REQUEST["ttft"], FROM_DUE) for each in STATISTICS),
    *(_statistic(each, PER_REQUEST["e2el"], FROM_DUE) for each in STATISTICS),
    *(_statistic(each, E2E_NORMALIZED) for each in ("mean", "median", "p90")),
    Metric("joules_per_total_token", "J/token", "J", False, charted=True),
    Metric("joules_per_input_token", "J/input token", "J", False),
    Metric("joules_per_output_token", "J/output token", "J", False),
    Metric("joules_per_successful_query", "J/request", "J", False),
    Metric("request_throughput", "requests/s", "requests/s", True),
    Metric("server_queue_mean", "mean queue", COUNT, False),
    Metric("server_preemptions", "pre-emptions", COUNT, False),
    Metric("server_acceptance_rate", "drafts accepted", SHARE, True),
    Metric("server_acceptance_length", "tokens a step", "tokens", True),
    Metric("avg_sm_clock_mhz", "clock (MHz)", "MHz", True),
    Metric("throttled_fraction", "time throttled", SHARE, False),
    Metric("server_kv_usage_max", "KV cache used", SHARE, False, charted=True),
    Metric("server_prefix_hit_rate", "prefix hit rate", SHARE, True, charted=True),
    Metric("ideal_prefix_hit_rate", "ideal prefix hit rate", SHARE, True, charted=True),
    Metric("score", "score", SHARE, True),
    Metric("score_se", "error", SHARE, False),
)
METRICS = {metric.name: metric for metric in _ROWS}


def metric_named(name: str) -> Metric | None:
    """A row of the table, or any percentile of what is measured for each request."""
    parts = statistic_of(name.removesuffix(FROM_DUE))
    if name in METRICS or not (parts and parts[1] in PER_REQUEST and rank_of(parts[0])):
        return METRICS.get(name)
    return _statistic(parts[0], PER_REQUEST[parts[1]], FROM_DUE * name.endswith(FROM_DUE))


def rank_of(statistic: str) -> float | None:
    found = re.fullmatch(r"p(\d+(?:\.\d+)?)", statistic)
    return float(found[1]) if found and 0 < float(found[1]) <= 100 else None


def statistic_of(name: str) -> tuple[str, str] | None:
    """The two parts of any statistic's name, such as `p75_itl`, whether the table has it or not."""
    found = _STATISTIC.fullmatch(name)
    return (found[1], found[2]) if found else None


def interactivity_among(points: Iterable[Mapping[str, float]]) -> str:
    """The axis of a frontier. Only InferenceX's agentic results have a figure of their own."""
    has_own = [AGENTIC_INTERACTIVITY in figures for figures in points]
    return AGENTIC_INTERACTIVITY if has_own and all(has_own) else INTERACTIVITY


def figures_in(fields: Mapping[str, object]) -> dict[str, float]:
    """Those of some fields that are metrics, and were measured."""
    figures = {}
    for name, metric in METRICS.items():
        value = fields.get(name)
        if is_number(value) and math.isfinite(value) and (value > 0 or metric.may_be_zero):
            figures[name] = value
    return figures


def is_number(value: object) -> TypeGuard[float]:
    return type(value) in (int, float)
