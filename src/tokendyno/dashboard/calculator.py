"""Each series' throughput, cost and energy at a target interactivity."""

import math
from dataclasses import dataclass
from typing import Annotated

from fastapi import Query
from pydantic import Field

from tokendyno.analysis import cost
from tokendyno.analysis.frontier import frontier, interpolate, likely_range
from tokendyno.dashboard.curves import RATE_OF, Curve, Day, NamedSeries, Tokens, curves
from tokendyno.dashboard.workspace import Workspace
from tokendyno.model.hardware import Basis, priced_gpus, prices

_Price = Annotated[str, Field(pattern=r"^[^=]+=[0-9]+(\.[0-9]+)?$")]


@dataclass(frozen=True)
class CostEstimate:
    """A figure is null if the series never reaches the target, or has no price or power.

    A series that is faster than the target at every point is priced at its slowest. `interactivity`
    is where it was priced, or else the most that it reaches.

    `measured_at` are the interactivities of the points that it lies between, or on. Where those
    are far apart, the ranges say how little is known.
    """

    series: NamedSeries
    usd_per_gpu_hr: float | None
    interactivity: float | None
    tput_per_gpu: float | None = None
    usd_per_mtok: float | None = None
    tput_per_mw: float | None = None
    provisioned_joules_per_token: float | None = None
    measured_at: tuple[float, ...] = ()
    tput_per_gpu_range: tuple[float, float] | None = None
    usd_per_mtok_range: tuple[float, ...] | None = None


def calculator(
    workspace: Workspace,
    model: str,
    workload: str,
    interactivity: Annotated[float, Query(gt=0, description="In tokens/s/user.")],
    tokens: Tokens = "total",
    basis: Basis = "hyperscale",
    price: Annotated[tuple[_Price, ...], Query(description="Such as b200=1.95.")] = (),
    date: Day = "",
) -> list[CostEstimate]:
    """Each series at a target interactivity, cheapest first."""
    edited = {hw: float(dollars) for hw, dollars in (each.split("=") for each in price)}
    rates = prices(basis, workspace.declared.settings.prices | edited)
    found = [
        estimate(curve, interactivity, RATE_OF[tokens], rates.get(curve.series.hw))
        for curve in curves(workspace, model, workload, date).curves
    ]
    return sorted(found, key=lambda each: rank_of_cost(each.usd_per_mtok, each.tput_per_gpu))


def rank_of_cost(dollars: float | None, throughput: float | None) -> tuple[float, float]:
    return math.inf if dollars is None else dollars, -(throughput or 0)


def estimate(curve: Curve, target: float, metric: str, price: float | None) -> CostEstimate:
    knots = frontier((point.values for point in curve.points), y=metric)
    target = max(target, knots[0][0]) if knots else target
    if (rate := interpolate(knots, target)) is None:
        return CostEstimate(curve.series, price, knots[-1][0] if knots else None)
    if metric in curve.usd_per_mtok:
        price = curve.usd_per_mtok[metric] * rate * 3600 / 1e6
    near = max(x for x, _ in knots if x <= target), min(x for x, _ in knots if x >= target)
    gpu, rates = priced_gpus().get(curve.series.hw), likely_range(knots, target)
    dollars = None
    if rates and price is not None and not curve.usd_per_mtok:
        dollars = tuple(cost.dollars_per_million_tokens(each, price) for each in reversed(rates))
    return CostEstimate(
        curve.series,
        price,
        target,
        rate,
        None if price is None else cost.dollars_per_million_tokens(rate, price),
        cost.tokens_per_second_per_megawatt(rate, gpu.kw) if gpu else None,
        cost.provisioned_joules_per_token(rate, gpu.kw) if gpu else None,
        tuple(dict.fromkeys(near)),
        rates,
        dollars,
    )
