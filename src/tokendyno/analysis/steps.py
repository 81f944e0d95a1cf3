"""Finds the steps in a history: the times at which a series' figures moved and stayed moved."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple

from tokendyno.base.data import Key

_SIGMAS = 3.5
_ENOUGH_FOR_NOISE = 8
_MEDIAN_MOVE = 0.6745  # In standard deviations.
# A series has many points, and by chance one of them is always somewhat out.
_ALONE = 2


class LevelShift(NamedTuple):
    at: int  # The first sweep on the new level.
    change: float  # New / old - 1.
    point: Any = None  # Set where the series as a whole did not move, or has no other point.
    moved: int = 1  # The points that moved that way by more than their noise,
    compared: int = 1  # of those that the sweep and an earlier one both have.


def steps(sweeps: Sequence[Mapping[Key, float]], noise: float) -> list[LevelShift]:
    """The steps in sweeps, oldest first, that each map points to a figure with this much noise.

    A point is only ever set against itself, so that adding a concurrency is no step. A noisy
    history raises the bar, and a single sweep that the next one undoes is taken for a blip.
    """
    by_sweep: dict[int, list[float]] = defaultdict(list)
    by_point: dict[Key, dict[int, float]] = defaultdict(dict)
    last: dict[Key, float] = {}
    for at, sweep in enumerate(sweeps):
        for point, value in sweep.items():
            if point in last:
                move = by_point[point][at] = math.log(value / last[point])
                by_sweep[at].append(move)
            last[point] = value
    alone = [
        step._replace(point=point)
        for point, moves in by_point.items()
        for step in _lasting(moves, noise, _ALONE * _SIGMAS)
    ]
    together = _lasting({at: median(moves) for at, moves in by_sweep.items()}, noise, _SIGMAS)
    # At each sweep, the whole series' step comes first, and then the largest of one point.
    ranked = (*sorted(alone, key=lambda step: abs(step.change)), *together)
    found = sorted({step.at: step for step in ranked}.values())
    return [_with_extent(step, by_point, _SIGMAS * noise) for step in found]


def _with_extent(
    step: LevelShift, by_point: Mapping[Key, Mapping[int, float]], bar: float
) -> LevelShift:
    """A noisy history may let only one point stand out, though most have moved with it."""
    moves = {point: own[step.at] for point, own in by_point.items() if step.at in own}
    moved = sum(move * math.copysign(1, step.change) >= bar for move in moves.values())
    step = step._replace(moved=moved, compared=len(moves))
    if len(moves) == 1:
        return step._replace(point=next(iter(moves)))
    if step.point is not None and moved > len(moves) / 2:
        return step._replace(change=math.expm1(median(moves.values())), point=None)
    return step


def _lasting(moves: Mapping[int, float], noise: float, sigmas: float) -> Iterator[LevelShift]:
    """The moves, given as log ratios, that stand out of the noise and are not undone at once."""
    if len(moves) >= _ENOUGH_FOR_NOISE:
        noise = max(noise, median(map(abs, moves.values())) / _MEDIAN_MOVE)
    bar = sigmas * noise
    undoing = False
    for (at, move), (_, following) in pairwise([*moves.items(), (0, 0.0)]):
        if undoing or abs(move) < bar:
            undoing = False
        elif abs(move + following) < min(bar, abs(move) / 2):
            undoing = True
        else:
            yield LevelShift(at, math.expm1(move))
