"""The Pareto frontier of a curve, and the line that runs through it.

The pages repeat both in dashboard/assets/frontier.js, and a test holds the two together.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from tokendyno.model.metrics import INTERACTIVITY, METRICS, THROUGHPUT

Knot = tuple[float, float]

FAR_APART = 3  # As a ratio of two points' x.


def frontier(
    points: Iterable[Mapping[str, float]], x: str = INTERACTIVITY, y: str = THROUGHPUT
) -> list[Knot]:
    """The (x, y) of the points that no other matches on one metric and beats on the other, by x.

    A point is its figures. Those that lack either metric are left out.
    """
    x_sign, y_sign = (1 if METRICS[name].higher_is_better else -1 for name in (x, y))
    knots = [(point[x], point[y]) for point in points if x in point and y in point]
    kept: list[Knot] = []
    for knot in sorted(knots, key=lambda knot: (-x_sign * knot[0], -y_sign * knot[1])):
        if not kept or y_sign * knot[1] > y_sign * kept[-1][1]:
            kept.append(knot)
    return sorted(kept)


def interpolate(knots: Sequence[Knot], x: float) -> float | None:
    """The line's value at x, and None outside the knots.

    It is Steffen's monotone cubic. Where a curve falls between knots that are far apart, it sags
    well below that, so there the logarithm of y is taken to fall evenly.
    """
    if not knots or not knots[0][0] <= x <= knots[-1][0]:
        return None
    right = bisect_left(knots, x, key=lambda knot: knot[0])
    if knots[right][0] == x:
        return knots[right][1]
    (x0, y0), (x1, y1) = knots[right - 1 : right + 1]
    if _is_rough((x0, y0), (x1, y1)):
        return float(y0 * (y1 / y0) ** ((x - x0) / (x1 - x0)))
    m0, m1 = _slopes(knots)[right - 1 : right + 1]
    width = x1 - x0
    secant, t = (y1 - y0) / width, (x - x0) / width
    return y0 + width * t * (m0 + t * (3 * secant - 2 * m0 - m1 + t * (m0 + m1 - 2 * secant)))


def likely_range(knots: Sequence[Knot], x: float) -> tuple[float, float] | None:
    """For an x between knots that are far apart: from a power law up to a straight line."""
    for (x0, y0), (x1, y1) in pairwise(knots):
        if x0 < x < x1 and _is_rough((x0, y0), (x1, y1)):
            low = y0 * (y1 / y0) ** (math.log(x / x0) / math.log(x1 / x0))
            return low, y0 + (y1 - y0) * (x - x0) / (x1 - x0)
    return None


def _is_rough(left: Knot, right: Knot) -> bool:
    return right[0] > FAR_APART * left[0] and 0 < right[1] < left[1]


def _slopes(knots: Sequence[Knot]) -> list[float]:
    widths = [b[0] - a[0] for a, b in pairwise(knots)]
    secants = [(b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(knots)]
    if len(secants) == 1:
        return secants * 2
    inner = []
    for (h0, h1), (s0, s1) in zip(pairwise(widths), pairwise(secants), strict=True):
        parabola = (s0 * h1 + s1 * h0) / (h0 + h1)
        limit = min(2 * abs(s0), 2 * abs(s1), abs(parabola))
        inner.append(math.copysign(limit, s0) if s0 * s1 > 0 else 0.0)
    # The ends have no curvature, which keeps them monotone too.
    return [(3 * secants[0] - inner[0]) / 2, *inner, (3 * secants[-1] - inner[-1]) / 2]
