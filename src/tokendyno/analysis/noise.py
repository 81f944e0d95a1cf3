"""How much a figure moves when nothing has changed, as a standard deviation of its logarithm.

The unit is a whole measurement. Its requests share one server, one boot and one machine, so
their spread says little about the next measurement.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from tokendyno.analysis.student import critical
from tokendyno.model.hardware import priced_gpus
from tokendyno.model.metrics import METRICS
from tokendyno.model.result import Repeats, Result

ALPHA = 0.05
# The noise floors were measured on whole nodes of known GPUs. Any other machine adds this much.
OTHER_MACHINES = 0.05
# Repeats that agree to the last digit have still not shown that there is no noise.
_LEAST_DEVIATION = 0.001
# Points of one sweep are about as noisy as each other, but not so surely that each may count
# all of the others' repeats as its own.
_MOST_BORROWED_FREEDOM = 4
_LEAST_FREEDOM = 2
_LEAST_STEPS = 5
_MEDIAN_STEP = 0.6745 * math.sqrt(2)  # Of the difference of two normal values, in deviations.


class Spread(NamedTuple):
    squares: float = 0.0
    freedom: int = 0

    @property
    def deviation(self) -> float:
        return math.sqrt(self.squares / self.freedom) if self.freedom else 0.0


class Noise(NamedTuple):
    deviation: float
    freedom: int | None  # None where it is taken as known.
    source: str  # repeats, history, floor or assumed.

    def half_width(self, alpha: float, *counts: int) -> float:
        """Of the interval for a mean, or a difference of means, of so many measurements."""
        error = self.deviation * math.sqrt(sum(1 / count for count in counts))
        return critical(alpha, self.freedom) * error


def spread_of(groups: Iterable[Sequence[float]]) -> Spread:
    """The spread of positive values around the mean of their own group."""
    squares, freedom = 0.0, 0
    for group in filter(None, groups):
        logs = list(map(math.log, group))
        centre = fmean(logs)
        squares += sum((value - centre) ** 2 for value in logs)
        freedom += len(logs) - 1
    return Spread(squares, freedom)


def noise_between_runs(histories: Sequence[Sequence[Repeats]], metric: str) -> float | None:
    """The noise of one measurement from run to run, given each point's repeats in each run."""
    between = _median_step(list(filter(None, (r.mean(metric) for r in runs))) for runs in histories)
    # A run's mean has lost most of the noise among its repeats, which one measurement has too.
    within = _median_step(run.values(metric) for runs in histories for run in runs)
    return between and math.hypot(between, within or 0)


def _median_step(histories: Iterable[Sequence[float]]) -> float | None:
    """The noise in values over time. The median ignores the few real changes."""
    steps = [abs(math.log(b / a)) for values in histories for a, b in pairwise(values) if a != b]
    return median(steps) / _MEDIAN_STEP if len(steps) >= _LEAST_STEPS else None


def noise_of(floor: float, own: Spread, pooled: Spread, history: float | None = None) -> Noise:
    """One point's noise, given its repeats, those of all points together, and its history."""
    freedom = own.freedom + min(pooled.freedom - own.freedom, _MOST_BORROWED_FREEDOM)
    seen = max(own.deviation, pooled.deviation)
    if own.freedom and freedom >= _LEAST_FREEDOM:
        return Noise(max(seen, _LEAST_DEVIATION), freedom, "repeats")
    deviation, source = max((floor, "floor"), (history or 0.0, "history"), (seen, "repeats"))
    return Noise(deviation, None, source)


def has_measured_floors(result: Result) -> bool:
    return result.at.series.hw in priced_gpus() and not result.conditions.shared_node


def floor_of(metric: str, results: Iterable[Result]) -> float:
    """The least noise that a metric is taken to have on some results' machines, without repeats."""
    floor = METRICS[metric].noise_floor
    return floor if all(map(has_measured_floors, results)) else math.hypot(floor, OTHER_MACHINES)


def relative_error(values: Sequence[float], floor: float) -> float:
    """Half the width of the 95% interval of one point's mean, as a fraction of it."""
    return _relative_error(spread_of([values]) if len(values) > 1 else Spread(), floor)


@lru_cache(maxsize=256)  # Most points of a large chart have no repeats, and so the same error.
def _relative_error(spread: Spread, floor: float) -> float:
    return noise_of(floor, spread, spread).half_width(ALPHA, spread.freedom + 1)
