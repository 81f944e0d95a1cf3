"""Each series' throughput, cost and energy at a target interactivity."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Query
from pydantic import Field

from tokendyno.analysis import cost
from tokendyno.analysis.frontier import frontier, interpolate, likely_range
from tokendyno.dashboard.curves import Curve, Day, NamedSeries, curves
from tokendyno.dashboard.workspace import Workspace
from tokendyno.model.hardware import Basis, priced_gpus, prices

Tokens = Literal["total", "input", "output"]
_Price = Annotated[str, Field(pattern=r"^[^=]+=[0-9]+(\.[0-9]+)?$")]

_SIDES: tuple[Tokens, ...] = ("input", "output")
RATE_OF: dict[Tokens, str] = {
    "total": "tput_per_gpu",
    "input": "input_tput_per_all_gpus",
    "output": "output_tput_per_all_gpus",
}


@dataclass(frozen=True)
class CostEstimate:
    """A figure is null outside the series' frontier, or with no price or power for its GPU.

    `measured_at` are the interactivities of the points that it lies between, or on. Where those
    are far apart, the ranges say how little is known.
    """

    series: NamedSeries
    usd_per_gpu_hr: float | None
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
    return sorted(found, key=lambda each: (each.usd_per_mtok is None, each.usd_per_mtok or 0))


def estimate(curve: Curve, target: float, metric: str, price: float | None) -> CostEstimate:
    knots = frontier((point.values for point in curve.points), y=metric)
    rate = interpolate(knots, target)
    if rate is None:
        return CostEstimate(curve.series, price)
    if curve.token_price:
        price = _spent_an_hour(curve, curve.token_price, target)
    near = max(x for x, _ in knots if x <= target), min(x for x, _ in knots if x >= target)
    gpu, rates = priced_gpus().get(curve.series.hw), likely_range(knots, target)
    dollars = None
    if rates and price is not None:
        dollars = tuple(cost.dollars_per_million_tokens(each, price) for each in reversed(rates))
    return CostEstimate(
        curve.series,
        price,
        rate,
        None if price is None else cost.dollars_per_million_tokens(rate, price),
        cost.tokens_per_second_per_megawatt(rate, gpu.kw) if gpu else None,
        cost.provisioned_joules_per_token(rate, gpu.kw) if gpu else None,
        tuple(dict.fromkeys(near)),
        rates,
        dollars,
    )


def _spent_an_hour(curve: Curve, prices: dict[str, float], target: float) -> float:
    """For each GPU, by an endpoint that is paid by the token."""
    sides = {side: frontier((p.values for p in curve.points), y=RATE_OF[side]) for side in _SIDES}
    rates = {side: interpolate(knots, target) or 0 for side, knots in sides.items()}
    return sum(rate * prices[side] for side, rate in rates.items()) * 3600 / 1e6
