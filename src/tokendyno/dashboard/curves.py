"""The points of one chart, grouped by series, with the figures that the pages can draw."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from tokendyno.analysis.frontier import exists
from tokendyno.analysis.noise import floor_of, relative_error
from tokendyno.analysis.series import Series, request_rate_of, series_of, topology_of
from tokendyno.base.groups import grouped
from tokendyno.dashboard.workspace import Workspace
from tokendyno.inferencex.rows import is_number
from tokendyno.store import curves as stored

Day = Annotated[str, Field(pattern=r"^(\d{4}-\d\d-\d\d)?$")]

_ON_AXES = (
    *("tput_per_gpu", "input_tput_per_all_gpus", "output_tput_per_all_gpus"),
    *("median_intvty", "p99_intvty", "median_ttft", "p99_ttft", "median_e2el"),
    "joules_per_total_token",
)
_IN_TABLES = ("server_kv_usage_max", "server_prefix_hit_rate", "ideal_prefix_hit_rate")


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


@dataclass(frozen=True)
class Curves:
    dates: list[str]
    curves: list[Curve]


def curves(workspace: Workspace, model: str, workload: str, date: Day = "") -> Curves:
    """The catalog's current points and each imported series' last day, as of a date or now."""
    store, current = workspace.store, workspace.declared.current
    points = stored.curves(store, current, model=model, workload=workload, until=date or None)
    return Curves(stored.dates(store, model, workload), curves_of(points))


def curves_of(points: Iterable[stored.CurvePoint], *, overlaid: bool = False) -> list[Curve]:
    by_series = grouped(points, lambda point: series_of(point.row))
    return [
        Curve(named(series), overlaid, sorted(map(_point, own), key=_order))
        for series, own in sorted(by_series.items())
    ]


def _order(point: ChartPoint) -> tuple[str, int, float]:
    return point.topology, point.conc or 0, point.request_rate or 0


def named(series: Series) -> NamedSeries:
    return NamedSeries(series.key, series.label, *series)


def _point(point: stored.CurvePoint) -> ChartPoint:
    row = point.row
    drawn = {name: row[name] for name in _ON_AXES if exists(row.get(name))}
    repeats = {name: [r[name] for r in point.repeats if exists(r.get(name))] for name in drawn}
    return ChartPoint(
        id=row["id"],
        config=row.get("config"),
        topology=topology_of(row),
        conc=row.get("conc"),
        request_rate=request_rate_of(row),
        image=row.get("image"),
        date=row.get("date"),
        official=row["official"],
        imported=bool(row.get("imported")),
        repeats=len(point.repeats),
        values=drawn | {name: row[name] for name in _IN_TABLES if is_number(row.get(name))},
        relative_errors={m: relative_error(own, floor_of(m, row)) for m, own in repeats.items()},
    )
