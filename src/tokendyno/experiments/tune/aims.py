"""What a tuning seeks: which loads a trial measures next, when it is hopeless, and its score."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple, Protocol

from tokendyno.base.data import grouped
from tokendyno.experiments.tune.space import Setting

# How far behind the leader a trial is given up: at its first load, and over its first three.
_HOPELESS = {1: 0.85, 3: 0.95}


class Rung(NamedTuple):
    """One load of one arm."""

    group: Hashable  # Equal in all settings for rungs that compete. A group's best counts.
    arm: Hashable
    conc: int


class RungResult(NamedTuple):
    throughput: float | None  # For each GPU. None: the load failed.
    meets: bool = True  # Its objectives.
    failure: str | None = None
    has_started: bool = True
    measurements: tuple[str, ...] = ()


@dataclass
class Candidate:
    """A setting, and what its loads have shown so far."""

    setting: Setting
    rungs: Sequence[Rung]
    results: dict[Rung, RungResult] = field(default_factory=dict)
    pruned: str | None = None  # Why it was never started.

    @property
    def best(self) -> dict[Hashable, Rung]:
        """The rung of each group that gives the most within the objectives."""
        good = (rung for rung, each in self.results.items() if each.meets and each.throughput)
        return {rung.group: rung for rung in sorted(good, key=self.throughput)}

    def throughput(self, rung: Rung) -> float:
        return self.results[rung].throughput or 0

    @property
    def logs(self) -> dict[Hashable, float]:
        return {group: math.log(self.throughput(rung)) for group, rung in self.best.items()}

    @property
    def score(self) -> float | None:
        """None unless each group has a rung that counts."""
        return (
            fmean(self.logs.values())
            if self.logs.keys() == {s.group for s in self.rungs} and self.rungs
            else None
        )

    def against(self, other: "Candidate") -> float | None:
        """The logarithm of its gain, in the groups that both have."""
        mine, theirs = self.logs, other.logs
        gains = [mine[group] - theirs[group] for group in mine if group in theirs]
        return fmean(gains) if gains else None


class Aim(Protocol):
    def next_rungs(self, trial: Candidate, leader: Candidate | None) -> list[Rung]:
        """None once the trial is done, or hopeless."""

    def rungs_to_prove(self, trial: Candidate, *, is_winner: bool) -> list[Rung]: ...


class MeanGain:
    """The best mean gain over a config's own loads: a middle one, then both ends, then the rest."""

    def next_rungs(self, trial: Candidate, leader: Candidate | None) -> list[Rung]:
        groups = grouped(sorted(trial.rungs, key=lambda rung: rung.conc), lambda rung: rung.group)
        order = list(groups)
        order = list(dict.fromkeys([order[len(order) // 2], order[-1], order[0], *order]))
        done = sum(groups[group][0] in trial.results for group in order)
        if len(trial.best) < done:  # A setting must serve every load.
            return []
        gain = leader and trial.against(leader)
        if gain and done in _HOPELESS and gain < math.log(_HOPELESS[done]):
            return []
        until = next((count for count in _HOPELESS if count > done), len(order))
        return [rung for group in order[done:until] for rung in groups[group]]

    def rungs_to_prove(self, trial: Candidate, *, is_winner: bool) -> list[Rung]:
        return list(trial.best.values())


class WithinObjectives:
    """The most throughput that meets the objectives. Each arm climbs its own ladder of loads."""

    def next_rungs(self, trial: Candidate, leader: Candidate | None) -> list[Rung]:
        ladders = _ladders(trial).values()
        wanted = [rung for ladder in ladders if (rung := _next_rung(ladder, trial, leader))]
        return wanted if trial.results else wanted[:1]  # One load shows whether it starts.

    def rungs_to_prove(self, trial: Candidate, *, is_winner: bool) -> list[Rung]:
        """With the rung that noise could make the better one: a winner's below, today's above."""
        ladders, rungs = _ladders(trial), []
        for rung in trial.best.values():
            ladder = ladders[rung.arm]
            at = ladder.index(rung)
            rungs += ladder[max(at - 1, 0) : at + 1] if is_winner else ladder[at : at + 2]
        return rungs + [own[0] for own in ladders.values() if own[0].group not in trial.best]


def _ladders(trial: Candidate) -> Mapping[Hashable, list[Rung]]:
    return grouped(sorted(trial.rungs, key=lambda rung: rung.conc), lambda rung: rung.arm)


def _next_rung(ladder: list[Rung], trial: Candidate, leader: Candidate | None) -> Rung | None:
    to_beat = leader.best.get(ladder[0].group) if leader else None
    read = {at: trial.results[rung] for at, rung in enumerate(ladder) if rung in trial.results}
    if not read:
        if not to_beat:
            return ladder[len(ladder) // 2]
        return min(ladder, key=lambda rung: abs(math.log(rung.conc / to_beat.conc)))
    over = min((at for at, each in read.items() if not each.meets), default=len(ladder))
    under = max((at for at in read if at < over), default=-1)
    ceiling = read[over].throughput if over in read else None
    # Less load gives no more throughput.
    if over - under <= 1 or (
        leader and to_beat and ceiling and ceiling < leader.throughput(to_beat)
    ):
        return None
    is_first = len(read) == 1 and to_beat
    return ladder[(under + 1 if under >= 0 else over - 1) if is_first else (under + over + 1) // 2]
