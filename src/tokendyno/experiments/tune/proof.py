"""Judges fresh rounds of the winner and of today's settings. Trials play no part in it."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from tokendyno.analysis.noise import ALPHA, noise_of, spread_of
from tokendyno.analysis.verdicts import BETTER, INCONCLUSIVE, verdict_of
from tokendyno.experiments.tune.aims import Candidate, Rung, RungResult

ROUNDS = 3

Rounds = Mapping[Rung, Sequence[RungResult]]


class Proof(NamedTuple):
    verdict: str
    change: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None


def is_worth_proving(winner: Candidate, today: Candidate, margin: float) -> bool:
    """A trial is flattered by being the best, so a lead this small is no gain."""
    return today.score is None or (winner.against(today) or 0) > margin / 2


def judge_rounds(today: Rounds, winner: Rounds, margin: float) -> Proof:
    """At the objectives' edge, doubt goes to today: it meets them if any round does."""
    if any(len(own) < ROUNDS for own in winner.values()) or not all(today.values()):
        return Proof(INCONCLUSIVE, reason="not all of its rounds gave a result")
    before, after = _best_logs(today, any), _best_logs(winner, all)
    if after.keys() < {rung.group for rung in winner}:
        return Proof(INCONCLUSIVE, reason="it missed the objectives when it was measured again")
    if before.keys() < after.keys():
        return Proof(BETTER, reason="it meets the objectives, which today's settings miss")
    sides = [
        [math.exp(fmean(each)) for each in zip(*side.values(), strict=False)]
        for side in (before, after)
    ]
    if len(sides[0]) < ROUNDS:
        return Proof(INCONCLUSIVE, reason="not all of today's rounds gave a result")
    spread = spread_of(sides)
    half = noise_of(0, spread, spread).half_width(ALPHA, *map(len, sides))
    ratio = fmean(sides[1]) / fmean(sides[0])
    low, high = ratio * math.exp(-half) - 1, ratio * math.exp(half) - 1
    return Proof(verdict_of(low, high, margin), ratio - 1, low, high)


def _best_logs(
    rounds: Rounds, enough: Callable[[Iterable[bool]], bool]
) -> dict[Hashable, list[float]]:
    """For each group, the rounds of its best rung among those that meet the objectives."""
    logs = [
        (rung.group, [math.log(each.throughput) for each in own if each.throughput])
        for rung, own in rounds.items()
        if enough(each.meets for each in own)
    ]
    return dict(sorted(logs, key=lambda each: fmean(each[1])))
