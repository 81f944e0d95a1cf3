"""Judges from stored measurements how long points will hold their GPUs."""

import math
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from tokendyno.model.point import Point
from tokendyno.model.result import Result
from tokendyno.store.store import Store


class Estimate(NamedTuple):
    gpu_hours: float  # Of the points that could be judged.
    judged: int
    unknown: int


class Estimator:
    def __init__(self, store: Store) -> None:
        self._past = cache(
            lambda model, workload: store.latest_results(model=model, workload=workload)
        )

    def closest(self, point: Point) -> Result | None:
        """A point's latest measurement, or else the most similar one on its chart."""
        at, fingerprint = point.coordinates, point.fingerprint

        def distance(past: Result) -> tuple[float, ...]:
            series = past.at.series
            return (
                past.fingerprint != fingerprint,
                series.hw != at.series.hw,
                abs(math.log(point.case.conc / (past.at.load.conc or 1))),
                (series.framework != at.series.framework)
                + (series.precision != at.series.precision),
                abs(past.at.topology.gpus - at.topology.gpus),
                -(past.time or 0),
            )

        return min(self._past(*at.chart), key=distance, default=None)

    def estimate(self, points: Iterable[Point]) -> Estimate:
        """The GPU hours of measuring these points once, with one boot for each launch."""
        distinct = {point.fingerprint: point for point in points}
        loads, boots = [], {}
        for fingerprint, point in distinct.items():
            if past := self.closest(point):
                loads.append(past.seconds * point.case.gpus)
                launch = point.launch.id if point.launch else fingerprint
                boots[launch] = past.boot_seconds * point.case.gpus
        hours = (sum(loads) + sum(boots.values())) / 3600
        return Estimate(hours, len(loads), len(distinct) - len(loads))
