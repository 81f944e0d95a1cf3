"""The points of one chart, grouped by series, with the figures that the pages can draw."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from tokendyno.analysis.noise import floor_of, relative_error
from tokendyno.base.data import grouped
from tokendyno.catalog.settings import Settings
from tokendyno.dashboard.workspace import Workspace
from tokendyno.model.coordinates import Series
from tokendyno.model.metrics import METRICS
from tokendyno.model.result import Repeats
from tokendyno.store import curves as stored

_CHARTED = [name for name, metric in METRICS.items() if metric.charted]
Tokens = Literal["total", "input", "output"]
RATE_OF: dict[Tokens, str] = {
    "total": "tput_per_gpu",
    "input": "input_tput_per_all_gpus",
    "output": "output_tput_per_all_gpus",
}
Day = Annotated[str, Field(pattern=r"^(\d{4}-\d\d-\d\d)?$")]


@dataclass(frozen=True)
class NamedSeries:
    """A series, with the key that addresses use and the label that people read."""

    key: str
    label: str
    hw: str
    framework: str
    precision: str
    spec_decoding: str


@dataclass(frozen=True)
class ChartPoint:
    """`values` are means. With a relative error e, the 95% interval is value * exp(±e)."""

    id: str
    config: str | None
    topology: str
    conc: int | None
    request_rate: float | None
    image: str | None
    date: str | None
    official: bool
    imported: bool
    repeats: int
    values: dict[str, float]
    relative_errors: dict[str, float]


@dataclass(frozen=True)
class Curve:
    series: NamedSeries
    overlaid: bool
    points: list[ChartPoint]
    random_speculation: bool = False  # It speculates on random prompts.
    # Of an endpoint that is paid by the token, for each of the throughputs.
    usd_per_mtok: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Curves:
    dates: list[str]
    curves: list[Curve]


def curves(workspace: Workspace, model: str, workload: str, date: Day = "") -> Curves:
    """The catalog's current points and each imported series' last day, as of a date or now."""
    store, current = workspace.store, workspace.current
    points = stored.curves(store, current, model=model, workload=workload, until=date or None)
    return Curves(stored.dates(store, model, workload), curves_of(workspace, points))


def curves_of(
    workspace: Workspace, points: Iterable[Repeats], *, overlaid: bool = False
) -> list[Curve]:
    by_series = grouped(points, lambda point: point.at.series)
    return [
        Curve(
            named(series),
            overlaid,
            sorted(map(_point, own), key=_order),
            own[0].at.speculates_on_random,
            _paid_by_the_token(workspace.declared.settings, own),
        )
        for series, own in sorted(by_series.items())
    ]


def _paid_by_the_token(settings: Settings, points: list[Repeats]) -> dict[str, float]:
    found = (settings.token_prices.get(point.config or "") for point in points)
    if not (price := next(filter(None, found), None)):
        return {}
    rates = {name: sum(p.mean(metric) or 0 for p in points) for name, metric in RATE_OF.items()}
    spent = rates["input"] * price.input + rates["output"] * price.output
    return {RATE_OF[name]: spent / rate for name, rate in rates.items() if rate}


def _order(point: ChartPoint) -> tuple[str, int, float]:
    return point.topology, point.conc or 0, point.request_rate or 0


def named(series: Series) -> NamedSeries:
    return NamedSeries(series.key, series.label, *series)


def _point(point: Repeats) -> ChartPoint:
    latest, values = point.latest, point.means(_CHARTED)
    return ChartPoint(
        id=latest.id,
        config=point.config,
        topology=point.at.arm,
        conc=point.at.load.conc,
        request_rate=point.at.load.request_rate,
        image=latest.image,
        date=latest.date,
        official=latest.official,
        imported=latest.imported,
        repeats=len(point.valid),
        values=values,
        relative_errors={
            name: relative_error(point.values(name), floor_of(name, [latest]))
            for name in values
            if not METRICS[name].may_be_zero
        },
    )
