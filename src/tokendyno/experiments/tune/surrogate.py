"""Predicts untried settings from the tried ones, and says which is most worth a boot.

It is a Gaussian process. Its kernel is the sum of one in which each knob acts alone and one in
which they act together. How much each knob matters is not known, so it draws many guesses at that,
and averages those that explain the trials best. A second process predicts whether a setting starts.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokendyno.experiments.tune.space import Knob, Setting, Space

Array = NDArray[np.float64]

_GUESSES, _KEPT = 96, 6
_NOISE = 0.008  # Of a trial's score. A stopped trial's is known less well.
_ROUGH_NOISE = 0.03
_USUALLY_STARTS = 0.9
_DOUBT = 1.5  # Few trials make a model too sure of itself, so its deviations are widened.
_erf = np.vectorize(math.erf)


class Observed(NamedTuple):
    score: float | None  # The logarithm of its throughput. None: it gave none.
    is_rough: bool = False


class _Kernel(NamedTuple):
    rates: Array  # By knob: how fast likeness falls with distance.
    alone: float  # The share of the variance that knobs explain on their own.
    deviation: float

    def of(self, distances: Array) -> Array:
        apart = np.exp(-3 * distances) @ (self.rates / self.rates.sum())
        together = np.exp(-distances @ self.rates)
        found: Array = self.deviation**2 * (self.alone * apart + (1 - self.alone) * together)
        return found


class Surrogate:
    def __init__(self, space: Space, observed: Mapping[Setting, Observed]) -> None:
        self._tables = list(map(_distances_within, space.knobs))
        self._tried = list(observed)
        scored = {
            s: (each.score, each.is_rough) for s, each in observed.items() if each.score is not None
        }
        self._scored = list(scored)
        self._works = np.array([each.score is not None for each in observed.values()], float)
        logs = np.array([score for score, _ in scored.values()] or [0.0])
        # As shares of the best, so that one dreadful setting does not swamp the rest.
        self._shares = np.exp(logs - logs.max())[: len(scored)]
        self._level = float(self._shares.mean()) if scored else 1.0
        self._noise = (
            np.array([_ROUGH_NOISE if rough else _NOISE for _, rough in scored.values()]) ** 2
        )
        self._kernels = self._likeliest_kernels(len(space.knobs))

    def worth(self, candidates: Sequence[Setting], pending: Sequence[Setting] = ()) -> Array:
        """The expected gain over the best so far. Trials under way count as already known."""
        gains = np.zeros(len(candidates))
        for kernel in self._kernels:
            mean, deviation = self._predicted(kernel, candidates, pending)
            z = (mean - 1) / deviation
            density = np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
            gains += deviation * (z * (1 + _erf(z / math.sqrt(2))) / 2 + density)
        return gains / len(self._kernels) * self._starts(candidates) ** 2

    def shares(self, settings: Sequence[Setting]) -> Array:
        """Of the best trial's throughput."""
        means = [self._predicted(kernel, settings, ())[0] for kernel in self._kernels]
        found: Array = np.mean(means, axis=0)
        return found

    def _predicted(
        self, kernel: _Kernel, settings: Sequence[Setting], pending: Sequence[Setting]
    ) -> tuple[Array, Array]:
        known, count = [*self._scored, *pending], len(self._scored)
        noise = np.append(self._noise, [_NOISE**2] * len(pending))
        within = kernel.of(self._distances(known, known)) + np.diag(noise)
        across = kernel.of(self._distances(settings, known))
        weights = np.linalg.solve(within[:count, :count], self._shares - self._level)
        explained = (across * np.linalg.solve(within, across.T).T).sum(axis=1)
        deviation = _DOUBT * np.sqrt(np.maximum(kernel.deviation**2 - explained, 1e-9))
        return self._level + across[:, :count] @ weights, deviation

    def _starts(self, settings: Sequence[Setting]) -> Array:
        kernel = _Kernel(np.full(len(self._tables), 0.7), 0.3, 1)
        within = kernel.of(self._distances(self._tried, self._tried)) + 0.02 * np.eye(
            len(self._tried)
        )
        weights = np.linalg.solve(within, self._works - _USUALLY_STARTS)
        chance = _USUALLY_STARTS + kernel.of(self._distances(settings, self._tried)) @ weights
        return np.clip(chance, 0.05, 1)

    def _likeliest_kernels(self, knobs: int) -> list[_Kernel]:
        chance = np.random.default_rng(0)
        guesses = [
            _Kernel(
                np.exp(chance.normal(-0.7, 0.9, knobs)),
                chance.uniform(0.1, 0.9),
                math.exp(chance.uniform(math.log(0.06), math.log(0.35))),
            )
            for _ in range(_GUESSES)
        ]
        distances, centred = self._distances(self._scored, self._scored), self._shares - self._level

        def surprise(kernel: _Kernel) -> float:
            within = kernel.of(distances) + np.diag(self._noise)
            return float(centred @ np.linalg.solve(within, centred) + np.linalg.slogdet(within)[1])

        return sorted(guesses, key=surprise)[:_KEPT]

    def _distances(self, rows: Sequence[Setting], columns: Sequence[Setting]) -> Array:
        """Squared, for each row, column and knob."""
        a, b = (np.array(side, int).reshape(-1, len(self._tables)) for side in (rows, columns))
        return np.stack([t[np.ix_(a[:, k], b[:, k])] for k, t in enumerate(self._tables)], axis=-1)


def _distances_within(knob: Knob) -> Array:
    """Numbers lie in order, and other values equally far apart. The last place is for -1."""
    numbers = {at: n for at, value in enumerate(knob.values) if (n := _number(value)) is not None}
    count = len(knob.values) + 1
    if len(numbers) < 3:
        return 1 - np.eye(count)
    ranks = {at: rank for rank, at in enumerate(sorted(numbers, key=numbers.__getitem__))}
    along = np.array([ranks[at] / (len(ranks) - 1) if at in ranks else 0.5 for at in range(count)])
    own = np.array([0.03 if at in ranks else 0.5 for at in range(count)])
    found: Array = 2 * (along[:, None] - along) ** 2 + (own[:, None] + own) * (1 - np.eye(count))
    return found


def _number(value: object) -> float | None:
    try:
        return None if isinstance(value, bool) else float(str(value))
    except ValueError:
        return None
