"""Gives one pair of points, evals or frontiers its change, interval and verdict."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tokendyno.analysis.accuracy import Scores, paired_change
from tokendyno.analysis.causes import also_moved
from tokendyno.analysis.frontier import frontier, interpolate
from tokendyno.analysis.likeness import why_incomparable
from tokendyno.analysis.noise import (
    ALPHA,
    Noise,
    Spread,
    floor_of,
    has_measured_floors,
    noise_of,
    spread_of,
)
from tokendyno.analysis.verdicts import (
    ASSUMED,
    INCONCLUSIVE,
    SAME,
    WORSE,
    FrontierChange,
    MetricChange,
    point_fields,
    verdict_of,
)
from tokendyno.base.data import grouped
from tokendyno.model.metrics import METRICS, THROUGHPUT, interactivity_among
from tokendyno.model.result import Repeats, Result

_FRONTIER_STOPS = 5
_NO_NOISE = (
    "the noise of such a machine is unknown, so no change is called better or worse: "
    'use "tokendyno run --repeats 3" on both sides, or "tokendyno ab"'
)


@dataclass(frozen=True)
class Judge:
    margin: float
    alpha: float
    pooled: Mapping[str, Spread]
    history: Mapping[tuple[Any, str], float | None]

    def change(self, base: Repeats, new: Repeats, metric: str) -> MetricChange:
        before, after = base.values(metric), new.values(metric)
        found: dict[str, Any] = point_fields(new) | {
            "metric": metric,
            "base": base.mean(metric),
            "new": new.mean(metric),
            "samples": (len(before), len(after)),
        }
        if not before or not after:
            reason = "a side has no such figure"
            return MetricChange(**found, verdict=INCONCLUSIVE, comparable=False, reason=reason)
        if base == new:
            reason = "both sides are the same measurements"
            return MetricChange(**found, change=0.0, low=0.0, high=0.0, verdict=SAME, reason=reason)
        noise = self._noise(metric, base, new)
        half = noise.half_width(self.alpha, len(before), len(after))
        objection = why_incomparable([*base.valid, *new.valid])
        judged = self._judged(found["new"] / found["base"], half, objection, metric, [noise])
        moved = also_moved(base, new) if judged["verdict"] == WORSE else {}
        return MetricChange(**found, **judged, noise=noise.source, also_moved=moved)

    def accuracy(
        self, base: Repeats, new: Repeats, scores: Callable[[Result], Scores]
    ) -> MetricChange:
        found = paired_change(scores(base.latest), scores(new.latest), self.alpha, self.margin)
        if base.valid == new.valid and "change" in found:
            found |= {"low": 0.0, "high": 0.0, "verdict": SAME}
        return MetricChange(**point_fields(new), metric="score", **found)

    def frontiers(
        self, base: list[Repeats], new: list[Repeats], any_series: bool
    ) -> Iterator[FrontierChange]:
        olds, news = (
            grouped(side, lambda p: p.at.curve(any_series=any_series)) for side in (base, new)
        )
        for curve in news:
            if curve in olds and _ids(olds[curve]) != _ids(news[curve]):
                yield from self._frontier(olds[curve], news[curve])

    def _frontier(self, base: list[Repeats], new: list[Repeats]) -> Iterator[FrontierChange]:
        tries = (each for point in (*base, *new) for each in point.valid)
        axes = interactivity_among(each.figures for each in tries), THROUGHPUT
        curves = [frontier((point.means(axes) for point in side), *axes) for side in (base, new)]
        if min(map(len, curves)) < 2:
            return
        low, high = max(knots[0][0] for knots in curves), min(knots[-1][0] for knots in curves)
        if low >= high:
            return
        objection = why_incomparable(each for point in (*base, *new) for each in point.valid)
        subject = point_fields(new[0])
        counts = [min(len(point.valid) for point in side) for side in (base, new)]
        of_x, of_y = ([self._noise(metric, point) for point in (*base, *new)] for metric in axes)
        wide_x, wide_y = (
            max(noise.half_width(ALPHA / _FRONTIER_STOPS, *counts) for noise in noises)
            for noises in (of_x, of_y)
        )
        for stop in range(_FRONTIER_STOPS):
            x = min(low + (high - low) * stop / (_FRONTIER_STOPS - 1), high)
            before, after = (_height(knots, x) for knots in curves)
            # Noise along x moves a steep curve's height too.
            half = wide_y + wide_x * max(_steepness(knots, x) for knots in curves)
            yield FrontierChange(
                **{name: subject[name] for name in ("model_prefix", "series", "workload")},
                **self._judged(after / before, half, objection, THROUGHPUT, of_x + of_y),
                median_intvty=x,
                axis=axes[0],
                base=before,
                new=after,
            )

    def _noise(self, metric: str, *points: Repeats) -> Noise:
        results = [each for point in points for each in point.valid]
        own = spread_of(point.values(metric) for point in points)
        seen = [self.history.get((point.at.curve(), metric)) for point in points]
        floor = floor_of(metric, results)
        noise = noise_of(floor, own, self.pooled[metric], max(filter(None, seen), default=None))
        measured = all(map(has_measured_floors, results))
        return noise if measured or noise.source != "floor" else noise._replace(source=ASSUMED)

    def _judged(
        self, ratio: float, half: float, objection: str | None, metric: str, noises: list[Noise]
    ) -> dict[str, Any]:
        half = min(half, 50.0)  # Past this it says nothing more, and exp would overflow.
        low, high = ratio * math.exp(-half) - 1, ratio * math.exp(half) - 1
        verdict = verdict_of(low, high, self.margin, METRICS[metric].higher_is_better)
        assumed = any(noise.source == ASSUMED for noise in noises)
        reason = objection or (_NO_NOISE if assumed else None)
        verdict = INCONCLUSIVE if reason else verdict
        judged = {"verdict": verdict, "comparable": not objection, "reason": reason}
        return {"change": ratio - 1, "low": low, "high": high} | judged


def _ids(points: list[Repeats]) -> list[str]:
    return [each.id for point in points for each in point.valid]


def _height(knots: Sequence[tuple[float, float]], x: float) -> float:
    height = interpolate(knots, x)
    assert height is not None
    return height


def _steepness(knots: Sequence[tuple[float, float]], x: float) -> float:
    """By how many percent the frontier falls for one percent along x, near x."""
    left, right = max(x * 0.98, knots[0][0]), min(x * 1.02, knots[-1][0])
    return abs(math.log(_height(knots, right) / _height(knots, left)) / math.log(right / left))
