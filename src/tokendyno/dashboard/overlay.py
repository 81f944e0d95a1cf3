"""A run over the official curves: both sets of points, and the verdicts between them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import msgspec

from tokendyno.dashboard.curves import Curves, curves_of
from tokendyno.dashboard.workspace import Workspace
from tokendyno.model.result import LOAD, Repeats, Result, points_of
from tokendyno.model.summary import RunSummary
from tokendyno.results.baseline import official_baseline
from tokendyno.results.sides import OFFICIAL, compare_runs, side_of
from tokendyno.store.curves import imported_points


@dataclass(frozen=True)
class ChartName:
    model: str
    workload: str


@dataclass(frozen=True)
class Overlay:
    """`comparison` is what `tokendyno compare official RUN --json` prints.

    `measurements` names the run's last measurement of each fingerprint, a valid one if it has any.
    """

    run: RunSummary
    charts: list[ChartName]
    comparison: dict[str, Any]
    measurements: dict[str, str]
    images: dict[str, str | None]  # By fingerprint too.


def overlay(workspace: Workspace, run: str) -> Overlay:
    """The charts that a run touches, and its verdicts against the official results."""
    store = workspace.store
    found = store.run(run)
    results = store.results_of_run(found)
    charts = [ChartName(*each.at.chart) for each in results if each.kind == LOAD]
    return Overlay(
        store.summary(found),
        list(dict.fromkeys(charts)),
        msgspec.to_builtins(compare_runs(store, OFFICIAL, found.id, workspace.current)),
        {str(each.fingerprint): each.id for each in sorted(results, key=lambda r: r.valid)},
        {str(each.fingerprint): each.image for each in results},
    )


def overlay_curves(workspace: Workspace, run: str, model: str, workload: str) -> Curves:
    """A run's curves, with the official and the imported ones to lay them over."""

    def points(results: Iterable[Result]) -> list[Repeats]:
        timed = (each for each in results if each.valid and each.kind == LOAD)
        return points_of(each for each in timed if each.at.chart == (model, workload))

    store = workspace.store
    results = side_of(store, store.run(run))
    # The verdicts' own baseline, which a branch's catalog may have replaced.
    official = official_baseline(store, workspace.current, results)
    base = points(each for each in official if not each.imported)
    base += imported_points(store, model=model, workload=workload)
    return Curves(
        [], curves_of(workspace, base) + curves_of(workspace, points(results), overlaid=True)
    )
