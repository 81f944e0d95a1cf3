"""Ranks a chart's series by their cost at an interactivity or above it."""

from dataclasses import asdict
from typing import Any

from tokendyno.analysis.frontier import frontier, interpolate
from tokendyno.base.groups import grouped
from tokendyno.dashboard.calculator import THROUGHPUT, Tokens, estimate
from tokendyno.dashboard.curves import Curve, curves, curves_of
from tokendyno.dashboard.workspace import Workspace
from tokendyno.model.hardware import Basis, prices
from tokendyno.store.curves import imported_points
from tokendyno.store.store import Store

Ranked = dict[str, Any]

_OUTLINE = ("series", "date", "median_intvty", "tput_per_gpu")
_NOTABLE = 1.1


def ranking(
    workspace: Workspace,
    model: str,
    workload: str,
    least: float,
    tokens: Tokens,
    basis: Basis,
    date: str = "",
) -> list[Ranked]:
    """Each series at the least interactivity that meets a target, cheapest first.

    A series that is faster at every point may still be the cheapest, so its slowest point counts.
    An imported series' last day may have run only a few arms, so a far better day is named too.
    """
    store, metric = workspace.store, THROUGHPUT[tokens]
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
            then = [_priced(each, least, metric, price) for each in curves_of(points)]
            earlier = next((each for each in then if _rate(each) > _NOTABLE * _rate(now)), None)
        about = {"model_prefix": model, "workload": workload, "series": asdict(curve.series)}
        rows.append(about | now | {"earlier": earlier})
    return sorted(rows, key=lambda row: (row["usd_per_mtok"] is None, row["usd_per_mtok"] or 0))


def _priced(curve: Curve, least: float, metric: str, price: float | None) -> Ranked | None:
    if not (knots := frontier((point.values for point in curve.points), y=metric)):
        return None
    reached = min(max(least, knots[0][0]), knots[-1][0])
    figures = asdict(estimate(curve, max(least, reached), metric, price))
    del figures["series"]
    date = max((point.date for point in curve.points if point.date), default=None)
    return {"date": date, "interactivity": reached} | figures


def _rate(priced: Ranked | None) -> float:
    return (priced or {}).get("tput_per_gpu") or 0


def _best_days(store: Store, model: str, workload: str, least: float, until: str) -> dict[str, str]:
    """For each imported series, the day of its most throughput at the target."""
    found = store.outline(
        _OUTLINE, model=model, workload=workload, imported=True, until=until or None
    )
    rows = (dict(zip(_OUTLINE, each, strict=True)) for each in found)
    reached = []
    for (series, day), own in grouped(rows, lambda row: (row["series"], row["date"])).items():
        knots = frontier(own)
        if day and knots and (rate := interpolate(knots, max(least, knots[0][0]))):
            reached.append((rate, day, series))
    return {series: day for _, day, series in sorted(reached)}
