"""A run over the official curves: both sets of points, and the verdicts between them."""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import msgspec

from tokendyno.analysis.pairing import points_of
from tokendyno.analysis.series import Row, model_of, workload_of
from tokendyno.dashboard.curves import Curves, curves_of
from tokendyno.dashboard.workspace import Workspace
from tokendyno.inferencex.rows import LOAD
from tokendyno.results.sides import OFFICIAL, compare_runs, official_rows, side_of
from tokendyno.results.summaries import RunSummary, summary_of
from tokendyno.store.curves import CurvePoint, imported_points, mean_row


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


def overlay(workspace: Workspace, run: str) -> Overlay:
    """The charts that a run touches, and its verdicts against the official results."""
    store = workspace.store
    found = store.run(run)
    rows = store.rows_of_run(found)
    charts = [ChartName(model_of(row), workload_of(row)) for row in rows if row["kind"] == LOAD]
    return Overlay(
        summary_of(store, found),
        list(dict.fromkeys(charts)),
        msgspec.to_builtins(compare_runs(store, OFFICIAL, found.id, workspace.declared.current)),
        {row["fingerprint"]: row["id"] for row in sorted(rows, key=itemgetter("valid"))},
    )


def overlay_curves(workspace: Workspace, run: str, model: str, workload: str) -> Curves:
    """A run's curves, with the official and the imported ones to lay them over."""

    def points(rows: Iterable[Row]) -> list[CurvePoint]:
        timed = (row for row in rows if row["valid"] and row["kind"] == LOAD)
        kept = (row for row in timed if (model_of(row), workload_of(row)) == (model, workload))
        repeats = (tuple(map(dict, each)) for each in points_of(kept))
        return [CurvePoint(mean_row(each), each) for each in repeats]

    store = workspace.store
    rows = side_of(store, store.run(run))
    # The verdicts' own baseline, which a branch's catalog may have replaced.
    official = official_rows(store, workspace.declared.current, rows)
    base = points(row for row in official if not row.get("imported"))
    base += imported_points(store, model=model, workload=workload)
    return Curves([], curves_of(base) + curves_of(points(rows), overlaid=True))
