"""Gives one pair of points, evals or frontiers its change, interval and verdict."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from tokendyno.analysis.accuracy import Scores, paired_change
from tokendyno.analysis.frontier import frontier, interpolate
from tokendyno.analysis.likeness import unlike
from tokendyno.analysis.noise import (
    ALPHA,
    Noise,
    Spread,
    floor_of,
    has_measured_floors,
    noise_of,
    spread_of,
)
from tokendyno.analysis.pairing import Repeats, curve_of, values_of
from tokendyno.analysis.series import Row
from tokendyno.analysis.verdicts import (
    ASSUMED,
    INCONCLUSIVE,
    SAME,
    Change,
    FrontierChange,
    is_rate,
    subject_of,
    verdict_of,
)
from tokendyno.base.groups import grouped

_X, _Y = "median_intvty", "tput_per_gpu"
_FRONTIER_STOPS = 5
_CAVEAT = (
    "the noise is only assumed, since it was never measured on such a machine, "
    "and a busy one is noisier: confirm each verdict with repeats"
)


@dataclass(frozen=True)
class Judge:
    margin: float
    alpha: float
    pooled: Mapping[str, Spread]
    history: Mapping[tuple[Any, str], float | None]

    def change(self, base: Repeats, new: Repeats, metric: str) -> Change:
        before, after = values_of(base, metric), values_of(new, metric)
        found: dict[str, Any] = subject_of(new[0]) | {
            "metric": metric,
            "base": fmean(before) if before else None,
            "new": fmean(after) if after else None,
            "samples": (len(before), len(after)),
        }
        if not before or not after:
            reason = "a side has no such figure"
            return Change(**found, verdict=INCONCLUSIVE, comparable=False, reason=reason)
        if base == new:
            reason = "both sides are the same measurements"
            return Change(**found, change=0.0, low=0.0, high=0.0, verdict=SAME, reason=reason)
        noise = self._noise(metric, base, new)
        half = noise.half_width(self.alpha, len(before), len(after))
        judged = self._judged(
            fmean(after) / fmean(before), half, unlike(base, new), is_rate(metric)
        )
        if noise.source == ASSUMED:
            judged["reason"] = judged["reason"] or _CAVEAT
        return Change(**found, **judged, noise=noise.source)

    def accuracy(self, base: Repeats, new: Repeats, scores: Callable[[Row], Scores]) -> Change:
        found = paired_change(scores(base[-1]), scores(new[-1]), self.alpha, self.margin)
        if base == new and "change" in found:
            found |= {"low": 0.0, "high": 0.0, "verdict": SAME}
        return Change(**subject_of(new[0]), metric="score", **found)

    def frontiers(
        self, base: list[Repeats], new: list[Repeats], across: bool
    ) -> Iterator[FrontierChange]:
        olds, news = (grouped(side, lambda p: curve_of(p[0], across)) for side in (base, new))
        for curve in news:
            if curve in olds and olds[curve] != news[curve]:
                yield from self._frontier(olds[curve], news[curve])

    def _frontier(self, base: list[Repeats], new: list[Repeats]) -> Iterator[FrontierChange]:
        curves = [frontier(map(_means, side)) for side in (base, new)]
        if min(map(len, curves)) < 2:
            return
        low, high = max(knots[0][0] for knots in curves), min(knots[-1][0] for knots in curves)
        if low >= high:
            return
        objection = unlike(*([row for point in side for row in point] for side in (base, new)))
        subject = subject_of(new[0][0])
        counts = min(map(len, base)), min(map(len, new))
        wide_x, wide_y = (
            max(
                self._noise(metric, point).half_width(ALPHA / _FRONTIER_STOPS, *counts)
                for point in (*base, *new)
            )
            for metric in (_X, _Y)
        )
        for stop in range(_FRONTIER_STOPS):
            x = min(low + (high - low) * stop / (_FRONTIER_STOPS - 1), high)
            before, after = (_height(knots, x) for knots in curves)
            # Noise along x moves a steep curve's height too.
            half = wide_y + wide_x * max(_steepness(knots, x) for knots in curves)
            yield FrontierChange(
                **{name: subject[name] for name in ("model_prefix", "series", "workload")},
                **self._judged(after / before, half, objection, more_is_better=True),
                median_intvty=x,
                base=before,
                new=after,
            )

    def _noise(self, metric: str, *points: Repeats) -> Noise:
        own = spread_of(values_of(point, metric) for point in points)
        seen = [self.history.get((curve_of(point[0], False), metric)) for point in points]
        floor = max(floor_of(metric, row) for point in points for row in point)
        noise = noise_of(floor, own, self.pooled[metric], max(filter(None, seen), default=None))
        measured = all(has_measured_floors(row) for point in points for row in point)
        return noise if measured or noise.source != "floor" else noise._replace(source=ASSUMED)

    def _judged(
        self, ratio: float, half: float, objection: str | None, more_is_better: bool
    ) -> dict[str, Any]:
        half = min(half, 50.0)  # Past this it says nothing more, and exp would overflow.
        low, high = ratio * math.exp(-half) - 1, ratio * math.exp(half) - 1
        verdict = INCONCLUSIVE if objection else verdict_of(low, high, self.margin, more_is_better)
        judged = {"verdict": verdict, "comparable": not objection, "reason": objection}
        return {"change": ratio - 1, "low": low, "high": high} | judged


def _means(point: Repeats) -> Row:
    return {metric: fmean(values) for metric in (_X, _Y) if (values := values_of(point, metric))}


def _height(knots: Sequence[tuple[float, float]], x: float) -> float:
    height = interpolate(knots, x)
    assert height is not None
    return height


def _steepness(knots: Sequence[tuple[float, float]], x: float) -> float:
    """By how many percent the frontier falls for one percent along x, near x."""
    left, right = max(x * 0.98, knots[0][0]), min(x * 1.02, knots[-1][0])
    return abs(math.log(_height(knots, right) / _height(knots, left)) / math.log(right / left))
