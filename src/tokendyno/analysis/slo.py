"""Service-level objectives, and which load to try next in search of the most that meets them.

Load only ever makes latency worse, so the search doubles until an objective is missed, bisects,
and then measures both sides of the boundary a second time.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tokendyno.base.errors import InputError, did_you_mean
from tokendyno.model.metrics import (
    FROM_DUE,
    METRICS,
    PER_REQUEST,
    STATISTICS,
    THROUGHPUT,
    Metric,
    metric_named,
    statistic_of,
)
from tokendyno.model.result import Repeats, Result

RATE_RESOLUTION = 0.05
TRIES_AT_BOUNDARY = 2
_CONCURRENCIES, _RATES = (1, 4096), (0.125, 4096)  # The bounds of a search that names none.


@dataclass(frozen=True, slots=True)
class Objective:
    metric: str
    limit: float

    @property
    def sign(self) -> str:
        return ">=" if self._figure.higher_is_better else "<="

    @property
    def _figure(self) -> Metric:
        return PER_REQUEST[self.metric.rpartition("_")[2]]

    @property
    def sees_backlog(self) -> bool:
        """Whether, at a set rate, its figure holds the wait of a request that could not go yet."""
        return f"median_{self._figure.name}{FROM_DUE}" in METRICS

    def met_by(self, value: float) -> bool:
        return value >= self.limit if self.sign == ">=" else value <= self.limit

    def __str__(self) -> str:
        return f"{self.metric} {self.sign} {self.limit:g}"


def parse_objectives(texts: Iterable[str]) -> tuple[Objective, ...]:
    objectives, problems = [], []
    for text in texts:
        try:
            objectives.append(_objective(text))
        except ValueError as error:
            problems.append(f"--slo {text}: {error}")
    if problems:
        raise InputError(*problems)
    return tuple(objectives)


def _objective(text: str) -> Objective:
    if not (match := re.fullmatch(r"\s*([\w.]+)\s*([<>]?=)\s*(.*)", text)):
        raise ValueError("write it as METRIC=LIMIT, such as p99_ttft=2.")
    metric, sign, number = match.groups()
    parts = statistic_of(metric)
    if not (parts and parts[1] in PER_REQUEST and metric_named(metric)):
        usual = [f"{statistic}_{name}" for name in PER_REQUEST for statistic in STATISTICS]
        raise ValueError(
            f'"{metric}" cannot be an objective.{did_you_mean(metric, usual)} '
            "Use mean, median or a percentile, such as p95, of ttft, tpot, itl, e2el or intvty."
        )
    try:
        objective = Objective(metric, float(number))
    except ValueError:
        objective = Objective(metric, math.nan)
    if not 0 < objective.limit < math.inf:
        raise ValueError("the limit must be a number above 0. Times are in seconds.")
    if sign not in ("=", objective.sign):
        raise ValueError(f"more load makes {metric} worse, so the objective is {objective}.")
    return objective


@dataclass(frozen=True, slots=True)
class Trial:
    """All that is known of one load. Its figures are means over its valid measurements."""

    load: float
    tries: int
    figures: dict[str, float]
    missed: tuple[str, ...] = ()
    failure: str | None = None  # Why it could not be judged.

    @property
    def meets(self) -> bool:
        return not (self.missed or self.failure)


def judge(
    load: float, results: Sequence[Result], failures: Sequence[str], objectives: Sequence[Objective]
) -> Trial:
    """`results` are a load's valid measurements, and `failures` the reasons of its other tries."""
    tries = len(results) + len(failures)
    if not results:
        return Trial(load, tries, {}, failure=failures[-1])
    repeats, figures = Repeats.of(results), {}
    for metric in (*(objective.metric for objective in objectives), THROUGHPUT):
        # At a set rate, latency counts from when a request was due, or a backlog would not show.
        if mean := repeats.mean(metric + FROM_DUE) or repeats.mean(metric):
            figures[metric] = mean
    if absent := [o.metric for o in objectives if o.metric not in figures]:
        return Trial(load, tries, figures, failure=f"Its result has no {absent[0]}.")
    missed = tuple(o.metric for o in objectives if not o.met_by(figures[o.metric]))
    return Trial(load, tries, figures, missed)


@dataclass(frozen=True, slots=True)
class Scale:
    """The loads that may be tried: whole concurrencies, or request rates."""

    lowest: float
    highest: float
    whole: bool

    @property
    def first(self) -> float:
        # From 8, a limit of 512 takes 8 doublings, 9 bisections and 2 confirmations.
        return min(max(self.lowest, 8 if self.whole else 1), self.highest)

    def between(self, low: float, high: float) -> float | None:
        if self.whole:
            return (low + high) // 2 if high - low > 1 else None
        return float(f"{(low + high) / 2:.3g}") if high > low * (1 + RATE_RESOLUTION) else None


def scale_of(lowest: float | None, highest: float | None, by_rate: bool) -> Scale:
    least, most = _RATES if by_rate else _CONCURRENCIES
    low, high = lowest or min(least, highest or least), highest or max(most, lowest or most)
    if low > high:
        raise InputError(f"--min {low:g} is above --max {high:g}. Swap them.")
    if by_rate:
        return Scale(low, high, whole=False)
    if low % 1 or high % 1:
        raise InputError("A concurrency is a whole number. Correct --min and --max.")
    return Scale(int(low), int(high), whole=True)


def boundary(trials: Iterable[Trial]) -> tuple[Trial | None, Trial | None]:
    """The best load, and the lowest that misses. A pass above a miss is luck, and is ignored."""
    best = None
    for trial in sorted(trials, key=lambda trial: trial.load):
        if not trial.meets:
            return best, trial
        best = trial
    return best, None


def next_load(trials: Iterable[Trial], scale: Scale) -> float | None:
    """The load to measure next, which may have been measured before, or None when done."""
    best, over = boundary(trials)
    if (fresh := _untried(best, over, scale)) is not None:
        return fresh
    if over and over.failure and not best:
        return None
    sides = filter(None, (best, over))
    return next((side.load for side in sides if side.tries < TRIES_AT_BOUNDARY), None)


def _untried(best: Trial | None, over: Trial | None, scale: Scale) -> float | None:
    doubled = min(max(2 * best.load if best else 0, scale.first), scale.highest)
    if not over:
        return None if best and best.load >= scale.highest else doubled
    if best:
        middle = scale.between(best.load, over.load)
        return None if middle is None else min(doubled, middle)
    if over.load <= scale.lowest:
        return None
    if over.failure:  # One more try shows whether the server works at all.
        return scale.lowest
    half = over.load // 2 if scale.whole else over.load / 2
    return max(scale.lowest, min(doubled, half))


def allowance(trials: Iterable[Trial]) -> int:
    """How many measurements a search may take. Only noise at the boundary uses them all up."""
    best, _ = boundary(trials)
    return 20 + (2 * math.ceil(math.log2(best.load / 512)) if best and best.load > 512 else 0)
