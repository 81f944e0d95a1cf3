"""One series over time: each point's figures, the steps in them, and what was changed when."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from tokendyno.analysis.frontier import exists
from tokendyno.analysis.noise import floor_of
from tokendyno.analysis.series import Row, Series, request_rate_of
from tokendyno.analysis.steps import steps
from tokendyno.base.errors import InputError
from tokendyno.base.groups import grouped
from tokendyno.dashboard.curves import NamedSeries, named
from tokendyno.dashboard.workspace import Workspace
from tokendyno.inferencex.rows import timestamp_of
from tokendyno.model.case import AGENTIC, FIXED
from tokendyno.store.curves import series_counts

_METRICS = ("tput_per_gpu", "median_intvty", "median_e2el", "median_ttft", "p99_ttft")
_COLUMNS = (
    *("id", "time", "timestamp", "date", "batch", "imported", "official", "config", "fingerprint"),
    *("topology", "conc", "request_rate", "image", *_METRICS),
)


@dataclass(frozen=True)
class HistoryPoint:
    """A point in one sweep. It is no part of the `trend` if it is a trial beside official ones."""

    id: str
    timestamp: str
    official: bool
    imported: bool
    trend: bool
    values: dict[str, float]


@dataclass(frozen=True)
class Line:
    """`config` is given only where it takes that to tell two lines apart."""

    topology: str
    conc: int | None
    request_rate: float | None
    config: str | None
    points: list[HistoryPoint]


@dataclass(frozen=True)
class HistoryStep:
    """The median change of a series' points, or else of the one that moved most.

    `measurement` is then that point's.
    """

    metric: str
    timestamp: str
    change: float
    measurement: str | None


@dataclass(frozen=True)
class NewImage:
    timestamp: str
    image: str


@dataclass(frozen=True)
class ChangelogEntry:
    """A changelog entry. Its time is null where git does not know it."""

    timestamp: str | None
    description: tuple[str, ...]
    pr_link: str


@dataclass(frozen=True)
class SeriesHistory:
    series: NamedSeries
    all_series: list[NamedSeries]
    sweeps: int
    lines: list[Line]
    steps: list[HistoryStep]
    images: list[NewImage]
    changelog: list[ChangelogEntry]


def history(workspace: Workspace, model: str, workload: str, series: str = "") -> SeriesHistory:
    """Every valid result of a series; by default, of the one with the most."""
    counts = series_counts(workspace.store, model, workload)
    if not counts or (series and series not in counts):
        what = f'the series "{series}"' if counts else "any series"
        fix = "/api/overview lists the charts, and a history names its chart's series."
        raise InputError(f'"{model}" at "{workload}" has no results of {what}. {fix}')
    chosen = Series.from_key(series or max(sorted(counts), key=counts.__getitem__))
    found = workspace.store.outline(_COLUMNS, model=model, workload=workload, series=chosen.key)
    rows = [dict(zip(_COLUMNS, each, strict=True)) for each in found]
    sweeps = _sweeps(rows)
    trend = [sweep for sweep in sweeps if sweep[0]["trend"]]
    return SeriesHistory(
        series=named(chosen),
        all_series=[named(Series.from_key(key)) for key in sorted(counts)],
        sweeps=len(sweeps),
        lines=_lines([row for sweep in sweeps for row in sweep]),
        steps=list(_steps(trend, chosen)),
        images=list(_new_images(trend)),
        changelog=_changelog(workspace, workload, _configs(workspace, model, chosen, rows)),
    )


def _sweeps(rows: list[dict[str, Any]]) -> list[list[Row]]:
    """The points of each run, or of each day of imports, oldest first, with repeats averaged."""
    dated = sorted((row for row in rows if row["time"]), key=lambda row: (row["time"], row["id"]))
    has_official = any(row["official"] for row in dated)
    for row in dated:
        row["trend"] = bool(row["official"] or row["imported"] or not has_official)
    sweeps = grouped(dated, lambda r: (r["date"] if r["imported"] else r["batch"], r["trend"]))
    return [list(map(_mean, grouped(sweep, _point).values())) for sweep in sweeps.values()]


def _point(row: Row) -> tuple[object, ...]:
    return row["fingerprint"] or row["id"], row["topology"], row["conc"]


def _mean(repeats: list[dict[str, Any]]) -> Row:
    if len(repeats) == 1:  # Nearly always, and a long history has many thousands.
        (row,) = repeats
        row["values"] = {name: row[name] for name in _METRICS if exists(row[name])}
        return row
    figures = {name: [r[name] for r in repeats if exists(r[name])] for name in _METRICS}
    return repeats[-1] | {"values": {name: fmean(each) for name, each in figures.items() if each}}


def _place(row: Row) -> tuple[str, int, float, str]:
    return row["topology"], row["conc"] or 0, request_rate_of(row) or 0, row["config"] or ""


def _lines(rows: list[Row]) -> list[Line]:
    places = grouped(rows, _place)
    sharing = Counter(place[:-1] for place in places)
    return [
        Line(
            topology,
            conc or None,
            rate or None,
            (config or None) if sharing[topology, conc, rate] > 1 else None,
            list(map(_history_point, own)),
        )
        for (topology, conc, rate, config), own in sorted(places.items())
    ]


def _history_point(row: Row) -> HistoryPoint:
    standing = bool(row["official"]), bool(row["imported"]), row["trend"]
    return HistoryPoint(row["id"], row["timestamp"], *standing, row["values"])


def _steps(sweeps: list[list[Row]], series: Series) -> Iterator[HistoryStep]:
    # Another tool's client reads other figures, so imports are never set against measurements.
    points = [{f"{_place(row)} {row['imported']}": row for row in sweep} for sweep in sweeps]
    for metric in _METRICS:
        figures = [
            {point: value for point, row in sweep.items() if (value := row["values"].get(metric))}
            for sweep in points
        ]
        for at, change, alone in steps(figures, floor_of(metric, series._asdict())):
            id_ = points[at][alone]["id"] if alone else None
            yield HistoryStep(metric, sweeps[at][0]["timestamp"], change, id_)


def _new_images(sweeps: list[list[Row]]) -> Iterator[NewImage]:
    last: dict[str | None, set[str]] = {}
    for sweep in sweeps:
        for config, rows in grouped(
            (r for r in sweep if r["image"]), lambda r: r["config"]
        ).items():
            images = {row["image"] for row in rows}
            for image in sorted(images - last.get(config, set())):
                yield NewImage(sweep[0]["timestamp"], image)
            last[config] = images


def _configs(workspace: Workspace, model: str, series: Series, rows: Iterable[Row]) -> set[str]:
    """The configs that a series has had. Imported rows name none, so the catalog is asked too."""
    declared = {
        planned.config
        for planned in workspace.declared.points
        if (case := planned.point.case).model_prefix == model
        and (case.hw, case.framework, case.precision, case.spec_decoding) == series
    }
    return declared | {row["config"] for row in rows if row["config"]}


def _changelog(workspace: Workspace, workload: str, configs: set[str]) -> list[ChangelogEntry]:
    declared, scenario = workspace.declared, AGENTIC if workload == AGENTIC else FIXED
    entries = []
    for entry in declared.changelog:
        if any(entry.covers(config, scenario) for config in configs):
            # An entry's first line is the same in all, so git may credit it to a neighbour.
            time = declared.changelog_times.get(entry.line_of("description", 0))
            timestamp = None if time is None else timestamp_of(time)
            entries.append(ChangelogEntry(timestamp, entry.description, entry.pr_link))
    return entries
