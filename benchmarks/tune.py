"""Runs `tune`'s own search and proof on simulated fleets, beside other ways of choosing settings.

Each seed makes an engine with 200 settings: two sizes whose best values move with each other, with
the backend and with the load; a backend and a switch that interact; and two ways of failing to
start. Measurements have 1% noise. Every method gets 15% of the GPU time of measuring each setting
once, the proof included, and the same early stopping.

    python benchmarks/tune.py [--seeds 200] [--width 1]
"""

import argparse
import math
import random
from itertools import product
from statistics import fmean, median

from tokendyno.experiments.tune.aims import MeanGain, Rung, RungResult
from tokendyno.experiments.tune.proof import ROUNDS, is_worth_proving, judge_rounds
from tokendyno.experiments.tune.search import Search
from tokendyno.experiments.tune.space import Knob, Space

KNOBS = (
    Knob("batch", (1024, 2048, 4096, 8192, 16384)),
    Knob("memory", (0.75, 0.8, 0.85, 0.9, 0.95)),
    Knob("backend", ("a", "b", "c", "d")),
    Knob("switch", (True, False)),
)
GRID = list(product(*(range(len(knob.values)) for knob in KNOBS)))
RUNGS = [Rung(conc, "arm", conc) for conc in (4, 8, 16, 32, 64)]
BOOT_S, LOAD_S, NOISE, SHARE, MARGIN = 300, 90, 0.01, 0.15, 0.02
TRIAL_S = BOOT_S + LOAD_S * len(RUNGS)


class Fleet:
    """A `Bench`. On a flat one, no setting that starts is better than another."""

    def __init__(self, seed, flat=False):
        self.chance = chance = random.Random(seed)
        self.flat, self.spent, self.booted = flat, 0, set()
        self.peaks = [chance.uniform(0, 4), chance.uniform(0, 4)]
        self.bends = [chance.uniform(0.01, 0.04), chance.uniform(0.005, 0.025)]
        self.ridge = chance.uniform(-0.6, 0.6)
        self.backends = [[chance.gauss(0, 0.06), chance.gauss(0, 0.7)] for _ in range(4)]
        self.switched = [chance.gauss(0, 0.05) for _ in range(4)]
        self.broken = chance.randrange(4), chance.randrange(2)
        self.ceiling = chance.choice((6, 7))
        self.quirks = {setting: chance.gauss(0, 0.005) for setting in GRID}
        self.today = chance.choice(list(filter(self.starts, GRID)))
        self.grid_seconds = sum(TRIAL_S if self.starts(each) else BOOT_S for each in GRID)

    def starts(self, setting):
        return setting[0] + setting[1] <= self.ceiling and setting[2:] != self.broken

    def log_throughput(self, setting, rung):
        if self.flat:
            return 0
        batch, memory, backend, switch = setting
        gain, shift = self.backends[backend]
        by_load = 0.25 * math.log2(rung.conc / 16)
        off_memory = memory - self.peaks[1]
        off_batch = batch - self.peaks[0] - shift - by_load - self.ridge * off_memory
        loss = self.bends[0] * off_batch**2 + self.bends[1] * off_memory**2
        return gain + switch * self.switched[backend] - loss + self.quirks[setting]

    def truth(self, setting):
        return fmean(self.log_throughput(setting, rung) for rung in RUNGS)

    def rungs(self, setting):
        return RUNGS

    def affords(self, settings):
        return self.spent + TRIAL_S * (len(settings) + 2 * ROUNDS) <= SHARE * self.grid_seconds

    def measure(self, asked):
        return [self.result(*each) for each in asked]

    def result(self, setting, rung):
        self.spent += BOOT_S * (setting not in self.booted)
        self.booted.add(setting)
        if not self.starts(setting):
            return RungResult(None, False, "out of memory", has_started=False)
        self.spent += LOAD_S
        return RungResult(
            math.exp(self.log_throughput(setting, rung) + self.chance.gauss(0, NOISE))
        )

    def rounds(self, setting):
        self.booted.add(setting)
        self.spent += ROUNDS * BOOT_S
        return {rung: [self.result(setting, rung) for _ in range(ROUNDS)] for rung in RUNGS}


class RandomSearch(Search):
    def choose(self, pending):
        return self.chance.choice([s for s in GRID if s not in self.trials and s not in pending])


class OptunaSearch(Search):
    """Its multivariate TPE. Its Gaussian process needs torch."""

    def choose(self, pending):
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        kinds = [optuna.distributions.IntDistribution(0, 4)] * 2
        kinds += [optuna.distributions.CategoricalDistribution(range(count)) for count in (4, 2)]
        kinds = {knob.name: kind for knob, kind in zip(KNOBS, kinds, strict=True)}
        sampler = optuna.samplers.TPESampler(multivariate=True, seed=self.chance.randrange(2**31))
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for setting, seen in self._observed().items():
            params, value = dict(zip(kinds, setting, strict=True)), seen.score or -9
            study.add_trial(optuna.create_trial(params=params, distributions=kinds, value=value))
        for _ in range(10):
            setting = tuple(study.ask(kinds).params[name] for name in kinds)
            if setting not in self.trials and setting not in pending:
                return setting
        return RandomSearch.choose(self, pending)


def tuned(method, seed, width=1, flat=False):
    """The answer's loss to the best setting, the share of the grid's time, and whether it won."""
    fleet = Fleet(seed, flat)
    search = method(Space(KNOBS, fleet.today), fleet, MeanGain(), width, chance=random.Random(seed))
    search.run()
    winner, has_won = search.leader, False
    if is_worth_proving(winner, search.today, MARGIN):
        proof = judge_rounds(fleet.rounds(fleet.today), fleet.rounds(winner.setting), MARGIN)
        has_won = proof.verdict == "better"
    best = max(map(fleet.truth, filter(fleet.starts, GRID)))
    loss = -math.expm1(fleet.truth(winner.setting if has_won else fleet.today) - best)
    return loss, fleet.spent / fleet.grid_seconds, has_won


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first", type=int, default=1000, help="the first seed")
    parser.add_argument("--width", type=int, default=1, help="trials at a time")
    parser.add_argument("--optuna", action="store_true", help="add it; pip install optuna")
    asked = parser.parse_args()
    seeds = range(asked.first, asked.first + asked.seeds)
    methods = {"tune": Search, "random search": RandomSearch}
    for name, method in (methods | ({"Optuna": OptunaSearch} if asked.optuna else {})).items():
        losses, shares, _ = zip(*(tuned(method, seed, asked.width) for seed in seeds), strict=True)
        print(
            f"{name}: within 3% of the best {fmean(loss <= 0.03 for loss in losses):.1%} of times, "
            f"median loss {median(losses):.1%}; GPU time {fmean(shares):.1%} of the grid's, "
            f"at most {max(shares):.1%}"
        )
    wins = fmean(tuned(Search, seed, asked.width, flat=True)[2] for seed in seeds)
    print(f"tune, where no setting is better: a false win {wins:.1%} of times")


if __name__ == "__main__":
    main()
