"""Ranks a chart's series by their cost at an interactivity or above it."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tokendyno.analysis.frontier import frontier, interpolate
from tokendyno.base.data import grouped
from tokendyno.base.errors import Failure, InputError, Problem, Warn
from tokendyno.catalog.filters import lengths_named
from tokendyno.dashboard.calculator import estimate, rank_of_cost
from tokendyno.dashboard.curves import RATE_OF, Curve, Tokens, curves, curves_of
from tokendyno.dashboard.overview import overview
from tokendyno.dashboard.workspace import Watcher, Workspace
from tokendyno.model.hardware import Basis, prices
from tokendyno.model.workload import lengths_name
from tokendyno.store.curves import Chart, imported_points
from tokendyno.store.store import Store

Ranked = dict[str, Any]

_NOTABLE = 1.1


def for_each_chart(
    root: Path,
    model: str | None,
    workload: str | None,
    rows_of: Callable[[Workspace, Chart], list[Ranked]],
    date: str,
    warn: Warn,
) -> dict[Chart, list[Ranked]]:
    """The rows of each chart, or of those of one model or workload."""
    if workload and (lengths := lengths_named(workload)):
        workload = lengths_name(*lengths)
    workspace = Watcher(root).workspace()
    about = overview(workspace)
    warn([Problem(problem) for problem in about.problems])
    found = {chart: rows_of(workspace, chart) for chart in _chosen(about.charts, model, workload)}
    if date and not any(found.values()):
        raise InputError(f"--date: there are no such results by {date}. Name a later day.")
    return found


def _chosen(charts: Sequence[Chart], model: str | None, workload: str | None) -> list[Chart]:
    if not charts:
        raise Failure('There are no results yet. Try "tokendyno run" or "tokendyno import".')
    charts = sorted(charts, key=lambda chart: (chart.model, chart.workload))
    chosen = [c for c in charts if model in (None, c.model) and workload in (None, c.workload)]
    if not chosen:
        listed = (
            f"  --model {chart.model} --workload {shlex.quote(chart.workload)}" for chart in charts
        )
        raise InputError("\n".join(("No result is for that. These have some:", *listed)))
    return chosen


def ranking(
    workspace: Workspace,
    chart: Chart,
    least: float,
    tokens: Tokens,
    basis: Basis,
    date: str = "",
) -> list[Ranked]:
    """Each series at the least interactivity that meets a target, cheapest first.

    An imported series may have done far better on an earlier image, and that day is named too.
    """
    store, metric, model, workload = workspace.store, RATE_OF[tokens], chart.model, chart.workload
    rates = prices(basis, workspace.declared.settings.prices)
    best_days = _best_days(store, model, workload, least, date)
    rows = []
    for curve in curves(workspace, model, workload, date).curves:
        price, key = rates.get(curve.series.hw), curve.series.key
        if not (now := _priced(curve, least, metric, price)):
            continue
        earlier = None
        if (day := best_days.get(key)) and all(point.imported for point in curve.points):
            points = imported_points(store, model=model, workload=workload, series=key, until=day)
            then = [_priced(each, least, metric, price) for each in curves_of(workspace, points)]
            earlier = next((each for each in then if _rate(each) > _NOTABLE * _rate(now)), None)
        about = {"model_prefix": model, "workload": workload, "series": asdict(curve.series)}
        marks = {"earlier": earlier, "random_speculation": curve.random_speculation}
        rows.append(about | now | marks)
    return sorted(rows, key=lambda row: rank_of_cost(row["usd_per_mtok"], row["tput_per_gpu"]))


def _priced(curve: Curve, least: float, metric: str, price: float | None) -> Ranked | None:
    figures = asdict(estimate(curve, least, metric, price))
    if figures["interactivity"] is None:
        return None
    del figures["series"]
    date = max((point.date for point in curve.points if point.date), default=None)
    return {"date": date} | figures


def _rate(priced: Ranked | None) -> float:
    return (priced or {}).get("tput_per_gpu") or 0


def _best_days(store: Store, model: str, workload: str, least: float, until: str) -> dict[str, str]:
    """For each imported series, the day of its most throughput at the target."""
    found = store.results(model=model, workload=workload, imported=True, until=until or None)
    days = grouped((r for r in found if r.valid), lambda each: (each.at.series.key, each.date))
    reached = []
    for (series, day), own in days.items():
        knots = frontier(each.figures for each in own)
        if day and knots and (rate := interpolate(knots, max(least, knots[0][0]))):
            reached.append((rate, day, series))
    return {series: day for _, day, series in sorted(reached)}
