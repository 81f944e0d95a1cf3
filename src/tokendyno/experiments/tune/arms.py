"""Chooses the arms that a tuned config keeps: those that lie on its frontier."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tokendyno.base.data import grouped
from tokendyno.base.errors import Failure, InputError
from tokendyno.experiments.tune.points import SettingPlanner
from tokendyno.experiments.tune.space import Knob
from tokendyno.experiments.tune.tuning import Tuned, TuneRequest
from tokendyno.model.metrics import INTERACTIVITY, THROUGHPUT
from tokendyno.model.records import OVER_BUDGET
from tokendyno.model.result import points_of
from tokendyno.plan.planned import Planned
from tokendyno.sweep.control.controller import open_sweep
from tokendyno.sweep.control.options import Options
from tokendyno.sweep.control.order import arm_of
from tokendyno.sweep.control.reporter import Reporter

_AXES = (INTERACTIVITY, THROUGHPUT)


def frontier_arms(
    root: Path, planner: SettingPlanner, tuned: Tuned, asked: TuneRequest, reporter: Reporter
) -> list[Planned]:
    """Their points. Today's arms are measured with the winning flags, as they would be written."""
    flags = {name: value for name, value in tuned.best.items() if not Knob(name, ()).size}
    arms = grouped(planner.planned(tuned.best), arm_of)
    with suppress(InputError):  # The flags may leave an old arm unable to run.
        for arm, points in grouped(planner.planned(flags), arm_of).items():
            arms[arm] = list({p.fingerprint: p for p in (*arms.get(arm, ()), *points)}.values())
    points = [planned for own in arms.values() for planned in own]
    curves = grouped(arms.values(), lambda own: own[0].point.coordinates.curve())
    contested = [p for rivals in curves.values() if len(rivals) > 1 for own in rivals for p in own]
    if not contested or points[0].point.case.multinode:
        return points
    spent = sum(s for run in tuned.runs for use, s in run.gpu_seconds.items() if use != "saved")
    hours = asked.bounds.gpu_hours and asked.bounds.gpu_hours - spent / 3600
    with open_sweep(root, Options(evals=False, budget_gpu_hours=hours), reporter) as sweep:
        answers = sweep.measure(contested)
        sweep.conclude(f"Which arms of {planner.config} lie on its frontier, once it is tuned.")
    if any(str(answer.reason).startswith(OVER_BUDGET) for answer in answers):
        raise Failure("The budget ended before each arm was measured, so nothing was written.")
    found = {p.fingerprint: p for p in points_of(sweep.store.results_of_run(sweep.run)) if p.valid}
    kept = []
    for rivals in curves.values():
        measured = [[found[p.fingerprint] for p in own if p.fingerprint in found] for own in rivals]
        figures = [[point.means(_AXES) for point in own] for own in measured]
        everyone = [each for own in figures for each in own]
        for own, its in zip(rivals, figures, strict=True):
            if len(rivals) == 1 or not all(
                _is_beaten(each, everyone, asked.margin) for each in its
            ):
                kept += own
    return kept


def _is_beaten(
    point: Mapping[str, float], others: Sequence[Mapping[str, float]], margin: float
) -> bool:
    """By more than the margin in throughput, and at no clear cost in interactivity."""
    return any(
        other[THROUGHPUT] > point[THROUGHPUT] * (1 + margin)
        and other.get(INTERACTIVITY, 0) >= point.get(INTERACTIVITY, 0) * (1 - margin)
        for other in others
    )
