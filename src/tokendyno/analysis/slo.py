"""Service-level objectives, and which load to try next in search of the most that meets them.

Load only ever makes latency worse, so the search doubles until an objective is missed, bisects,
and then measures both sides of the boundary a second time.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from tokendyno.analysis.series import Row
from tokendyno.base.errors import InputError, did_you_mean

METRICS = tuple(
    f"{statistic}_{figure}"
    for figure in ("ttft", "tpot", "itl", "e2el", "intvty")
    for statistic in ("mean", "median", "p90", "p99", "p99.9")
)
RATE_RESOLUTION = 0.05
TRIES_AT_BOUNDARY = 2


@dataclass(frozen=True, slots=True)
class Objective:
    metric: str
    limit: float

    @property
    def sign(self) -> str:
        return ">=" if self.metric.endswith("intvty") else "<="

    @property
    def sees_backlog(self) -> bool:
        """Whether, at a set rate, its figure holds the wait of a request that could not go yet."""
        return self.metric.endswith(("ttft", "e2el"))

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
    if metric not in METRICS:
        raise ValueError(
            f'"{metric}" cannot be an objective.{did_you_mean(metric, METRICS)} Use mean, median, '
            "p90, p99 or p99.9 of ttft, tpot, itl, e2el or intvty."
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
    load: float, rows: Sequence[Row], failures: Sequence[str], objectives: Sequence[Objective]
) -> Trial:
    """`rows` are a load's valid measurements, and `failures` the reasons of its other tries."""
    tries = len(rows) + len(failures)
    if not rows:
        return Trial(load, tries, {}, failure=failures[-1])
    figures = {
        metric: fmean(values)
        for metric in (*(objective.metric for objective in objectives), "tput_per_gpu")
        if (values := _values(rows, metric))
    }
    if absent := [o.metric for o in objectives if o.metric not in figures]:
        return Trial(load, tries, figures, failure=f"Its result has no {absent[0]}.")
    missed = tuple(o.metric for o in objectives if not o.met_by(figures[o.metric]))
    return Trial(load, tries, figures, missed)


def _values(rows: Sequence[Row], metric: str) -> list[float]:
    """At a set rate, latency counts from when a request was due, or a backlog would not show."""
    values = (row.get(f"{metric}_from_due") or row.get(metric) for row in rows)
    return [value for value in values if value is not None]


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
