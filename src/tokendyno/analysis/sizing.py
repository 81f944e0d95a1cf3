"""How many replicas of a measured point serve a rate of requests. Nothing is interpolated."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tokendyno.analysis.slo import Objective, judge
from tokendyno.model.metrics import THROUGHPUT
from tokendyno.model.result import Repeats
from tokendyno.model.workload import PLAIN_RANGE_RATIO


class Deployment(NamedTuple):
    point: Repeats
    requests_per_replica: float  # A second.
    replicas: int
    figures: dict[str, float]  # Those of the objectives.

    @property
    def gpus(self) -> int:
        return self.replicas * self.point.at.topology.gpus


def smallest_deployment(
    points: Iterable[Repeats], rate: float, objectives: Sequence[Objective]
) -> Deployment | None:
    """That of the fewest GPUs, and among those the one with most room. None if no point will do."""
    found = []
    for point in points:
        trial, served = judge(0, point.valid, (), objectives), requests_per_second(point)
        if trial.meets and served and point.at.topology.gpus:
            found.append(Deployment(point, served, math.ceil(rate / served), trial.figures))
    return min(found, key=lambda d: (d.gpus, -d.replicas * d.requests_per_replica), default=None)


def requests_per_second(point: Repeats) -> float | None:
    """As it was counted, or for a row that lacks that, from its tokens and its latency."""
    if counted := point.mean("request_throughput"):
        return counted
    at, tokens = point.at, point.mean(THROUGHPUT)
    if not (tokens and at.workload.isl and at.workload.osl):
        return None
    at_longest = tokens * at.topology.gpus / (at.workload.isl + at.workload.osl)
    if not ((seconds := point.mean("mean_e2el")) and at.load.conc and not at.load.request_rate):
        return at_longest
    # Lengths may be drawn from below their bounds. Little's law tells how far that can go.
    return min(at_longest / ((1 + PLAIN_RANGE_RATIO) / 2), at.load.conc / seconds)
