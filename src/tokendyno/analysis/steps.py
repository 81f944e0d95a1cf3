"""Finds the steps in a history: the times at which a series' figures moved and stayed moved."""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from tokendyno.analysis.series import Key

_ENOUGH_FOR_NOISE = 8
_SIGMAS = 3.5
_SIGMA_PER_MEDIAN_DEVIATION = 1.4826


class Step(NamedTuple):
    at: int  # The first sweep on the new level.
    change: float  # New / old - 1.


def steps(sweeps: Sequence[Mapping[Key, float]], least: float) -> list[Step]:
    """The steps of at least `least` in sweeps, oldest first, that each map points to a figure.

    A point is only ever set against itself, so that adding a concurrency is no step. A noisy
    history raises the bar, and a single sweep that the next one undoes is taken for a blip.
    """
    moves = [(at, move) for at, move in enumerate(_moves(sweeps)) if move is not None]
    bar = math.log1p(least)
    if len(moves) >= _ENOUGH_FOR_NOISE:
        bar = max(bar, _SIGMAS * _SIGMA_PER_MEDIAN_DEVIATION * median(abs(m) for _, m in moves))
    found = []
    undone = False
    for (at, move), (_, following) in zip(moves, [*moves[1:], (0, 0.0)], strict=False):
        if undone or abs(move) < bar:
            undone = False
        elif not (undone := abs(move + following) < min(bar, abs(move) / 2)):
            found.append(Step(at, math.expm1(move)))
    return found


def _moves(sweeps: Iterable[Mapping[Key, float]]) -> Iterable[float | None]:
    """For each sweep, the median log ratio of its points to their last values."""
    last: dict[Key, float] = {}
    for sweep in sweeps:
        ratios = [math.log(value / last[point]) for point, value in sweep.items() if point in last]
        yield median(ratios) if ratios else None
        last |= sweep
