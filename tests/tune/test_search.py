"""The search and the proof on the simulated fleets of benchmarks/tune.py, and their own rules."""

import runpy

import pytest

from support.harness import ROOT
from tokendyno.experiments.tune.aims import Candidate, MeanGain, Rung, RungResult, WithinObjectives
from tokendyno.experiments.tune.proof import judge_rounds

SIMULATION = runpy.run_path(str(ROOT / "benchmarks/tune.py"))
LADDER = [Rung("chart", "arm", conc) for conc in (4, 6, 8, 11, 16, 23, 32, 45, 64)]


def test_it_comes_near_the_best_on_a_small_share_of_the_grids_time():
    tuned = (SIMULATION["tuned"](SIMULATION["Search"], seed, width=2) for seed in range(500, 510))
    losses, shares, _ = zip(*tuned, strict=True)
    assert sum(loss <= 0.03 for loss in losses) >= 9
    assert max(shares) <= 0.15


def test_the_proof_seldom_finds_a_gain_where_there_is_none():
    fleet = SIMULATION["Fleet"](0, flat=True)
    proofs = (judge_rounds(*(fleet.rounds(fleet.today) for _ in "ab"), 0) for _ in range(1000))
    assert 10 < sum(proof.verdict == "better" for proof in proofs) <= 50


def followed(aim, rungs, result_at, leader=None):
    trial = Candidate((), rungs)
    while wanted := aim.next_rungs(trial, leader):
        trial.results |= {rung: result_at(rung.conc) for rung in wanted}
    return trial


@pytest.mark.parametrize(("share", "loads"), [(0.7, 1), (0.9, 3), (0.99, 5)])
def test_the_further_behind_a_trial_is_the_sooner_it_stops(share, loads):
    rungs = [Rung(conc, "arm", conc) for conc in (4, 8, 16, 32, 64)]
    leader = followed(MeanGain(), rungs, RungResult)
    trial = followed(MeanGain(), rungs, lambda conc: RungResult(conc * share), leader)
    assert (len(trial.results), trial.score is not None) == (loads, loads == 5)


@pytest.mark.parametrize("most", [3, 4, 12, 45, 99])
def test_a_ladder_finds_the_most_load_within_the_objectives_in_four_loads(most):
    trial = followed(WithinObjectives(), LADDER, lambda conc: RungResult(conc, conc <= most))
    assert list(trial.best.values()) == [rung for rung in LADDER if rung.conc <= most][-1:]
    assert len(trial.results) <= 4


def test_luck_at_the_edge_of_an_objective_is_no_gain():
    def side(*meeting):
        upper = [RungResult(150 + n, meets) for n, meets in enumerate(meeting)]
        return {LADDER[0]: [RungResult(100 + n) for n in range(3)], LADDER[1]: upper}

    assert judge_rounds(side(False, False, True), side(True, True, True), 0.02).verdict == "same"
    assert judge_rounds(side(False, False, False), side(True, True, False), 0.02).change == 0
    assert judge_rounds(side(False, False, False), side(True, True, True), 0.02).verdict == "better"
