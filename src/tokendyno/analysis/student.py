"""Quantiles of Student's t, which spare every user the install of SciPy."""

import math
from functools import cache
from statistics import NormalDist

_AS_NORMAL = 2000  # Degrees of freedom from which the two differ by under 0.3%.


@cache
def critical(alpha: float, freedom: int | None) -> float:
    """The t that |T| passes with probability alpha. With no degrees of freedom, the normal's."""
    if freedom is None or freedom >= _AS_NORMAL:
        return NormalDist().inv_cdf(1 - alpha / 2)
    low, high = 0.0, math.pi / 2
    for _ in range(60):
        angle = (low + high) / 2
        low, high = (angle, high) if _within(angle, freedom) < 1 - alpha else (low, angle)
    return math.sqrt(freedom) * math.tan(angle)


def _within(angle: float, freedom: int) -> float:
    """P(|T| < t) for t = sqrt(freedom) tan(angle): Abramowitz and Stegun, 26.7.3 and 26.7.4."""
    odd = freedom % 2
    term, total = (math.cos(angle) if odd else 1.0), 0.0
    for k in range(odd + 1, freedom, 2):
        total += term
        term *= math.cos(angle) ** 2 * k / (k + 1)
    return 2 / math.pi * (angle + math.sin(angle) * total) if odd else math.sin(angle) * total
