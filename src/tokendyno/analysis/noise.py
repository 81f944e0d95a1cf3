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

from tokendyno.analysis.series import Row
from tokendyno.analysis.student import critical
from tokendyno.model.hardware import known_gpus

ALPHA = 0.05
# From InferenceX's public history; docs/compare.md has the method.
FLOORS = {"tput_per_gpu": 0.014, "median_intvty": 0.014, "median_ttft": 0.085, "p99_ttft": 0.23}
# That history is of whole nodes of known GPUs. Any other machine is assumed to add this much.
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


def seen_in(histories: Sequence[Sequence[Sequence[float]]]) -> float | None:
    """The noise of one measurement from run to run, given each point's repeats in each run."""
    between = _median_step([fmean(run) for run in runs if run] for runs in histories)
    # A run's mean has lost most of the noise among its repeats, which one measurement has too.
    within = _median_step(run for runs in histories for run in runs)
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


def has_measured_floors(row: Row) -> bool:
    return row.get("hw") in known_gpus() and not row.get("shared_node")


def floor_of(metric: str, row: Row) -> float:
    """The least noise that a metric is taken to have on a row's machine, without repeats."""
    like = "tput_per_gpu"
    if metric.endswith("ttft"):
        like = "p99_ttft" if metric.startswith("p") else "median_ttft"
    floor = FLOORS.get(metric, FLOORS[like])
    return floor if has_measured_floors(row) else math.hypot(floor, OTHER_MACHINES)


def relative_error(values: Sequence[float], floor: float) -> float:
    """Half the width of the 95% interval of one point's mean, as a fraction of it."""
    return _relative_error(spread_of([values]) if len(values) > 1 else Spread(), floor)


@lru_cache(maxsize=256)  # Most points of a large chart have no repeats, and so the same error.
def _relative_error(spread: Spread, floor: float) -> float:
    return noise_of(floor, spread, spread).half_width(ALPHA, spread.freedom + 1)
