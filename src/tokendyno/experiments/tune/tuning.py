"""One whole tuning: the search as one run, and the proof as another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import msgspec

from tokendyno.analysis.accuracy import paired_change
from tokendyno.analysis.noise import ALPHA
from tokendyno.analysis.slo import Objective
from tokendyno.analysis.verdicts import BETTER, INCONCLUSIVE, MARGIN, SAME, WORSE
from tokendyno.base.errors import Failure
from tokendyno.base.tree import DiskTree
from tokendyno.base.words import counted, first_line
from tokendyno.catalog.settings import read_settings
from tokendyno.experiments.tune.aims import Candidate, MeanGain, Rung, WithinObjectives
from tokendyno.experiments.tune.bench import Bounds, SweepBench, rung_result
from tokendyno.experiments.tune.points import SettingPlanner
from tokendyno.experiments.tune.proof import ROUNDS, Proof, Rounds, is_worth_proving, judge_rounds
from tokendyno.experiments.tune.search import Search, failure_of
from tokendyno.experiments.tune.space import Space, values_text
from tokendyno.machine import gpus
from tokendyno.model.records import Run, Sides, TrialRecord, Tuning
from tokendyno.model.result import Result
from tokendyno.plan.changes import fingerprints_of
from tokendyno.plan.planned import Planned
from tokendyno.results.sides import eval_scores
from tokendyno.sweep.control.controller import Sweep, open_sweep
from tokendyno.sweep.control.options import Options
from tokendyno.sweep.control.reporter import Reporter
from tokendyno.sweep.executors.registry import capabilities_of

_MOST_AT_ONCE = 4  # Each trial of a wave is chosen without the others' results.
_RECENT_RUNS = 10


@dataclass(frozen=True, kw_only=True)
class TuneRequest:
    objectives: Sequence[Objective] = ()
    bounds: Bounds
    width: int | None = None
    force: bool = False
    margin: float = MARGIN


@dataclass(frozen=True)
class Tuned:
    best: dict[str, Any]  # The values that the proof is about. Today's have none.
    proof: Proof
    tuning: Tuning
    runs: tuple[Run, ...]  # The search's, and then the proof's if there was one.
    conclusion: str


def tune(root: Path, planner: SettingPlanner, asked: TuneRequest, reporter: Reporter) -> Tuned:
    options = Options(evals=False, keep_servers=True, canary=False, force=asked.force)
    with open_sweep(
        root, replace(options, budget_gpu_hours=asked.bounds.gpu_hours), reporter
    ) as sweep:
        search, remarks = _searched(sweep, planner, asked, reporter)
        winner, tuning = search.leader, sweep.run.tuning
        assert tuning
        if winner and not is_worth_proving(winner, search.today, asked.margin):
            winner = None
        found = "No trial beats today's settings."
        if asked.objectives and not search.leader:
            found = "No trial meets the objectives."
        if winner:
            found = f"The best trial is {values_text(planner.space.values(winner.setting))}."
        sweep.conclude(conclusion := " ".join([*remarks, found]))
    if not winner:
        proof = (
            Proof(SAME, 0.0, 0.0, 0.0)
            if search.leader and len(search.trials) > 1
            else Proof(INCONCLUSIVE)
        )
        return Tuned({}, proof, tuning, (sweep.run,), conclusion)

    hours = asked.bounds.gpu_hours and asked.bounds.gpu_hours - sweep.spent[1] / 3600
    options = Options(repeats=ROUNDS, force=True, in_turns=True, budget_gpu_hours=hours)
    reporter.say(f"{found} It meets today's settings in {ROUNDS} fresh rounds.")
    with open_sweep(root, options, reporter) as proving:
        proving.run = msgspec.structs.replace(proving.run, tuning=tuning)
        proof = _proved(proving, planner, search, winner, asked)
        proving.conclude(conclusion := f"{conclusion} {_verdict_text(proof)}")
    best = planner.space.values(winner.setting)
    return Tuned(best, proof, tuning, (sweep.run, proving.run), conclusion)


def _searched(
    sweep: Sweep, planner: SettingPlanner, asked: TuneRequest, reporter: Reporter
) -> tuple[Search, list[str]]:
    """The search, and what bounded it."""
    space = planner.space
    known = () if asked.force else sweep.store.tunings().values()
    earlier = [tuning for tuning in known if tuning.config == planner.config][:_RECENT_RUNS]
    bench = SweepBench(sweep, planner, asked.objectives, asked.bounds, earlier)
    aim = WithinObjectives() if asked.objectives else MeanGain()
    search = Search(space, bench, aim, asked.width or _room_for(sweep.store.root, planner))

    def record(effects: dict[str, float]) -> Tuning:
        trials = tuple(_record_of(trial, search) for trial in search.trials.values())
        tuning = Tuning(config=planner.config, trials=trials, effects=effects)
        sweep.run = msgspec.structs.replace(sweep.run, tuning=tuning)
        return tuning

    search.on_trial = lambda _: reporter.say(_trial_line(record({}).trials, space))
    tried = (
        space.setting_of(t.settings) for tuning in reversed(earlier) for t in tuning.trials[1:]
    )
    search.run(list(dict.fromkeys(each for each in tried if each is not None)))
    if (why := failure_of(search.today)) and search.today.score is None and not search.leader:
        raise Failure(f"Today's settings of {planner.config} give nothing to compare with: {why}")
    record(search.effects())
    remarks = [f"Tuned {planner.config} in {counted(len(search.trials) - 1, 'trial')}."]
    if bench.bound_reached:
        remarks.append(f"{bench.bound_reached} ended the search.")
    leader = search.leader
    if (
        asked.objectives
        and leader
        and max(s.conc for s in leader.rungs) in (s.conc for s in leader.best.values())
    ):
        remarks.append("Its highest load meets the objectives, and --max-conc would try more.")
    return search, remarks


def _room_for(root: Path, planner: SettingPlanner) -> int:
    """Servers on CPUs would take each other's cores."""
    case = planner.todays[0].point.case
    fleet = read_settings(DiskTree(root)).fleet_for(case)
    if capabilities_of(fleet.executor).remote or fleet.uses_launchers:
        return _MOST_AT_ONCE
    return min(max(len(gpus.of_kind(case.hw)) // case.gpus, 1), _MOST_AT_ONCE)


def _record_of(trial: Candidate, search: Search) -> TrialRecord:
    failure, status = failure_of(trial), "measured"
    if trial.score is None:
        missed = any(not each.meets for each in trial.results.values())
        status = (
            "pruned" if trial.pruned else "failed" if failure else "misses" if missed else "stopped"
        )
    gain = None if status == "failed" else trial.against(search.today)
    return TrialRecord(
        settings={} if trial is search.today else search.space.values(trial.setting),
        status=status,
        change=None if gain is None else math.expm1(gain),
        reason=failure and first_line(failure),
        measurements=tuple(id_ for each in trial.results.values() for id_ in each.measurements),
    )


def _trial_line(trials: Sequence[TrialRecord], space: Space) -> str:
    last = trials[-1]
    if len(trials) == 1:
        return f"Today's settings: {last.status}. There are {space.size:,} settings to search."
    change = "" if last.change is None else f", {last.change:+.1%}"
    lead = max((t.change or 0 for t in trials if t.status == "measured"), default=0)
    why = f" {last.reason}" if last.reason else ""
    told = f"Trial {len(trials) - 1}, {values_text(last.settings)}: {last.status}{change}.{why}"
    return f"{told} The best so far is {lead:+.1%}."


def _proved(
    sweep: Sweep, planner: SettingPlanner, search: Search, winner: Candidate, asked: TuneRequest
) -> Proof:
    sides = []
    for trial in (search.today, winner):
        rungs = search.aim.rungs_to_prove(trial, is_winner=trial is winner)
        own = {rung: replace(planner.points(trial.setting)[rung], eval=None) for rung in rungs}
        evals = [planned.eval for planned in planner.own(trial.setting) if planned.eval]
        own[rungs[0]] = replace(own[rungs[0]], eval=evals[-1] if evals else None)
        sides.append(own)
    base, new = (tuple(sorted(fingerprints_of(side.values()))) for side in sides)
    sweep.run = msgspec.structs.replace(sweep.run, sides=Sides(base=base, new=new))
    turns = chain.from_iterable(zip_longest(*(side.values() for side in sides)))
    answers = {a.fingerprint: a for a in sweep.measure([each for each in turns if each])}
    store = sweep.store

    def valid(fingerprint: str) -> list[Result]:
        return [r for r in store.results(id=answers[fingerprint].measurements) if r.valid]

    def rounds(side: dict[Rung, Planned]) -> Rounds:
        return {
            rung: [rung_result(store, [each], asked.objectives) for each in valid(p.fingerprint)]
            for rung, p in side.items()
        }

    proof = judge_rounds(rounds(sides[0]), rounds(sides[1]), asked.margin)
    before, after = (next(iter(side.values())).eval for side in sides)
    if proof.verdict != BETTER:
        return proof
    if not after:
        return proof._replace(reason=proof.reason or "it has no eval, so accuracy was not checked")
    if not (scored := valid(after.fingerprint)):
        return proof._replace(verdict=INCONCLUSIVE, reason="its eval gave no score")
    if (answer := answers[after.fingerprint]).status == "failed":
        return proof._replace(verdict=WORSE, reason=first_line(answer.reason or "").rstrip("."))
    for earlier in valid(before.fingerprint) if before else ():
        old, fresh = (eval_scores(store, each) for each in (earlier, scored[-1]))
        if (accuracy := paired_change(old, fresh, ALPHA, asked.margin))["verdict"] == WORSE:
            return proof._replace(verdict=WORSE, reason=f"accuracy fell: {accuracy['reason']}")
    return proof._replace(reason=proof.reason or "its accuracy holds")


def _verdict_text(proof: Proof) -> str:
    figures = ""
    if proof.change is not None:
        figures = (
            f", throughput per GPU {proof.change:+.1%} ({proof.low:+.1%} to {proof.high:+.1%})"
        )
    verdict = "better" if proof.verdict == BETTER else f"no proven gain ({proof.verdict})"
    return f"Proof: {verdict}{figures}{f'; {proof.reason}' if proof.reason else ''}."
