"""For each series of a chart, the replicas, GPUs and dollars that serve a rate of requests."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from tokendyno.analysis.sizing import Deployment, requests_per_second, smallest_deployment
from tokendyno.analysis.slo import Objective
from tokendyno.base.data import grouped
from tokendyno.dashboard.curves import named
from tokendyno.dashboard.workspace import Workspace
from tokendyno.model.hardware import Basis, prices
from tokendyno.model.result import Repeats
from tokendyno.results.percentiles import with_percentiles
from tokendyno.store import curves as stored
from tokendyno.store.curves import Chart


def sizing(
    workspace: Workspace,
    chart: Chart,
    rate: float,
    objectives: Sequence[Objective],
    basis: Basis,
    date: str,
) -> list[dict[str, Any]]:
    """Cheapest first. A series with no point that meets the objectives has no replicas."""
    store, metrics = workspace.store, [objective.metric for objective in objectives]
    where = {"model": chart.model, "workload": chart.workload, "until": date or None}
    points = [
        Repeats.of([with_percentiles(store, each, metrics) for each in point.tries])
        for point in stored.curves(store, workspace.current, **where)
    ]
    rates, rows = prices(basis, workspace.declared.settings.prices), []
    for series, own in sorted(grouped(points, lambda point: point.at.series).items()):
        about: dict[str, Any] = {"model_prefix": chart.model, "workload": chart.workload}
        about |= {
            "series": asdict(named(series)),
            "random_speculation": own[0].at.speculates_on_random,
        }
        found = smallest_deployment(own, rate, objectives)
        row = _sized(found, rate, rates.get(series.hw)) if found else _unsized(own, metrics)
        rows.append(about | row)
    return sorted(rows, key=lambda row: (not row["replicas"], row["usd_per_hour"] or math.inf))


def _sized(found: Deployment, rate: float, price: float | None) -> dict[str, Any]:
    at, hourly = found.point.at, None if price is None else found.gpus * price
    return {
        "replicas": found.replicas,
        "gpus": found.gpus,
        "usd_per_hour": hourly,
        "usd_per_million_requests": hourly and hourly / (3600 * rate) * 1e6,
        "requests_per_replica": found.requests_per_replica,
        "topology": at.arm,
        "conc": at.load.conc,
        "figures": found.figures,
        "measurement": found.point.latest.id,
    }


def _unsized(points: Sequence[Repeats], metrics: Sequence[str]) -> dict[str, Any]:
    absent = [name for name in metrics if not any(point.mean(name) for point in points)]
    reason = "no measured point meets the objectives"
    if absent:
        reason = f"its results have no {absent[0]}"
    elif not any(point.at.topology.gpus and requests_per_second(point) for point in points):
        reason = "its results tell no GPUs, or no requests a second"
    return {"replicas": None, "gpus": None, "usd_per_hour": None, "reason": reason}
