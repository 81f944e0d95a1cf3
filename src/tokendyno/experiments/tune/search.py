"""Chooses settings to try, a few at a time, and sees each trial through or gives it up."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from tokendyno.base.errors import InputError
from tokendyno.experiments.tune.aims import Aim, Candidate, Rung, RungResult
from tokendyno.experiments.tune.space import Setting, Space
from tokendyno.experiments.tune.surrogate import Observed, Surrogate

_MOST_TRIALS = 60
# How far behind a trial is taken to be, if it was given up with no load that counts.
_MISSING = 0.25
_LEAST_WORTH = 0.0002  # Below this expected gain, a further boot is not worth its cost.


class Bench(Protocol):
    def rungs(self, setting: Setting) -> Sequence[Rung]:
        """Raises InputError for a setting that certainly can't run."""

    def affords(self, settings: Sequence[Setting]) -> bool:
        """Whether whole trials of all of these stay within the bounds."""

    def measure(self, asked: Sequence[tuple[Setting, Rung]]) -> Sequence[RungResult | None]:
        """Side by side, where there is room. None for a load that the budget has cut."""


@dataclass
class Search:
    space: Space
    bench: Bench
    aim: Aim
    width: int = 1  # Trials at a time.
    on_trial: Callable[[Candidate], None] = lambda _: None
    chance: random.Random = field(default_factory=lambda: random.Random(0))
    trials: dict[Setting, Candidate] = field(default_factory=dict)  # Today's is the first.

    @property
    def today(self) -> Candidate:
        return self.trials[self.space.today]

    @property
    def leader(self) -> Candidate | None:
        scored = (trial for trial in self.trials.values() if trial.score is not None)
        return max(scored, key=lambda trial: trial.score or 0, default=None)

    def run(self, earlier: Sequence[Setting] = ()) -> None:
        """`earlier` are the trials of a tuning that this one resumes, which are tried first."""
        self.attempt([self.space.today])
        if self.today.score is None and (failure_of(self.today) or not self.today.results):
            return  # There would be nothing to set a winner against.
        while wave := self._next_wave([each for each in earlier if each not in self.trials]):
            self.attempt(wave)

    def attempt(self, settings: Sequence[Setting]) -> None:
        going = list(map(self._begun, settings))
        leader, over = self.leader, [trial for trial in going if trial.pruned]
        while going := [trial for trial in going if trial not in over]:
            asked = [(t, rung) for t in going for rung in self.aim.next_rungs(t, leader)]
            results = self.bench.measure([(t.setting, rung) for t, rung in asked]) if asked else ()
            over += [trial for trial in going if all(trial is not other for other, _ in asked)]
            for (trial, rung), result in zip(asked, results, strict=True):
                trial.results |= {rung: result} if result else {}
                over += [] if result and result.has_started else [trial]
        for trial in {each.setting: each for each in over}.values():
            self.trials[trial.setting] = trial
            self.on_trial(trial)

    def effects(self) -> dict[str, float]:
        """What the leader would lose with each knob's worst value, the largest first."""
        leader, observed, found = self.leader, self._observed(), {}
        scored = [s for s, each in observed.items() if each.score is not None]
        model = Surrogate(self.space, observed)
        for at, knob in enumerate(self.space.knobs):
            seen = {setting[at] for setting in scored}
            if leader and len(seen) > 1:
                others = (s for s in self.space.varying(leader.setting, at) if s[at] in seen)
                own, *shares = model.shares([leader.setting, *others])
                found[knob.name] = float(min(max(1 - min(shares) / own, 0), 1))
        return dict(sorted(found.items(), key=lambda each: -each[1]))

    def choose(self, pending: Sequence[Setting]) -> Setting | None:
        near = (self.leader or self.today).setting
        candidates = self.space.candidates(near, self.chance)
        left = [each for each in candidates if each not in self.trials and each not in pending]
        if not left:
            return None
        self.chance.shuffle(left)  # Of equals, none is favoured for its place in a list.
        worth = Surrogate(self.space, self._observed()).worth(left, pending)
        # Until it has had a trial for each value, the model knows too little to call an end.
        is_informed = len(self.trials) > sum(len(knob.values) for knob in self.space.knobs)
        return None if is_informed and worth.max() < _LEAST_WORTH else left[int(worth.argmax())]

    def _next_wave(self, earlier: list[Setting]) -> list[Setting]:
        wave: list[Setting] = []
        started = sum(not trial.pruned for trial in self.trials.values())
        while len(wave) < min(self.width, _MOST_TRIALS - started):
            setting = earlier.pop(0) if earlier else self.choose(wave)
            if setting is None or not self.bench.affords([*wave, setting]):
                break
            wave.append(setting)
        return wave

    def _begun(self, setting: Setting) -> Candidate:
        try:
            return Candidate(setting, self.bench.rungs(setting))
        except InputError as error:
            return Candidate(setting, (), pruned=str(error))

    def _observed(self) -> dict[Setting, Observed]:
        leader = self.leader

        def observed(trial: Candidate) -> Observed:
            if trial.score is not None or not leader or failure_of(trial):
                return Observed(trial.score)
            gain = trial.against(leader)
            if gain is None:
                return Observed((leader.score or 0) - _MISSING if trial.results else None, True)
            return Observed((leader.score or 0) + gain, is_rough=True)

        return {setting: observed(trial) for setting, trial in self.trials.items()}


def failure_of(trial: Candidate) -> str | None:
    return trial.pruned or next(filter(None, (r.failure for r in trial.results.values())), None)
