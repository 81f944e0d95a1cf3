"""One series over time: each point's figures, the steps in them, and what was changed when."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tokendyno.analysis.noise import floor_of
from tokendyno.analysis.steps import steps
from tokendyno.base.data import grouped
from tokendyno.base.errors import InputError
from tokendyno.dashboard.curves import NamedSeries, named
from tokendyno.dashboard.workspace import Workspace
from tokendyno.model.case import FIXED, SCENARIOS
from tokendyno.model.coordinates import Series
from tokendyno.model.result import Repeats, Result, points_of
from tokendyno.model.value import timestamp_of
from tokendyno.store.curves import series_counts, series_history

_METRICS = ("tput_per_gpu", "median_intvty", "median_e2el", "median_ttft", "p99_ttft")


@dataclass(frozen=True)
class HistoryPoint:
    """A point in one sweep. It is no part of the `trend` if it is a trial beside official ones."""

    id: str
    timestamp: str
    official: bool
    imported: bool
    trend: bool
    config: str | None
    image: str | None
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

    `measurement` is then that point's. Of the `compared` points, `moved` went that way.
    """

    metric: str
    timestamp: str
    change: float
    measurement: str | None
    moved: int
    compared: int


@dataclass(frozen=True)
class NewImage:
    """The first on record is no change. `after_unrecorded` says that earlier results name none."""

    timestamp: str
    image: str
    is_change: bool
    after_unrecorded: bool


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
    results = series_history(workspace.store, model, workload, chosen)
    sweeps = _sweeps(results, _is_trial(workspace))
    trend = [sweep for sweep in sweeps if sweep[0].shown.trend]
    return SeriesHistory(
        series=named(chosen),
        all_series=[named(Series.from_key(key)) for key in sorted(counts)],
        sweeps=len(sweeps),
        lines=_lines([point for sweep in sweeps for point in sweep]),
        steps=list(_steps(trend)),
        images=list(_new_images(trend)),
        changelog=_changelog(workspace, workload, _configs(workspace, model, chosen, results)),
    )


class _Swept(NamedTuple):
    """A point in one sweep."""

    latest: Result
    shown: HistoryPoint

    @property
    def line(self) -> tuple[str, int, float, str]:
        at = self.latest.at
        return (
            at.arm,
            at.load.conc or 0,
            at.load.request_rate or 0,
            self.latest.config or "",
        )


def _is_trial(workspace: Workspace) -> Callable[[Result], bool]:
    """Whether a tuning made a result with settings that the catalog has not taken up."""
    tunings = workspace.store.tunings()
    return lambda result: result.run in tunings and result.fingerprint not in workspace.current


def _sweeps(results: list[Result], is_trial: Callable[[Result], bool]) -> list[list[_Swept]]:
    """The points of each run, or of each day of imports, oldest first, with repeats averaged."""
    dated = sorted((r for r in results if r.time), key=lambda each: (each.time, each.id))
    has_official = any(each.official and not each.imported for each in dated)

    def is_trend(result: Result) -> bool:
        return result.official or result.imported or not (has_official or is_trial(result))

    def swept(point: Repeats) -> _Swept:
        last = point.latest
        when, values = timestamp_of(last.time or 0), point.means(_METRICS)
        official = last.official and not last.imported
        standing = official, last.imported, is_trend(last)
        return _Swept(last, HistoryPoint(last.id, when, *standing, last.config, last.image, values))

    sweeps = grouped(dated, lambda r: (r.date if r.imported else r.run, is_trend(r)))
    return [list(map(swept, points_of(sweep))) for sweep in sweeps.values()]


def _lines(points: list[_Swept]) -> list[Line]:
    places = grouped(points, lambda point: point.line)
    sharing = Counter(place[:-1] for place in places)
    return [
        Line(
            topology,
            conc or None,
            rate or None,
            (config or None) if sharing[topology, conc, rate] > 1 else None,
            [point.shown for point in own],
        )
        for (topology, conc, rate, config), own in sorted(places.items())
    ]


def _steps(sweeps: list[list[_Swept]]) -> Iterator[HistoryStep]:
    # Another tool's client reads other figures, so imports are never set against measurements.
    points = [{(p.line, p.shown.imported): p.shown for p in sweep} for sweep in sweeps]
    for metric in _METRICS:
        figures = [
            {key: point.values[metric] for key, point in sweep.items() if metric in point.values}
            for sweep in points
        ]
        floor = floor_of(metric, (point.latest for sweep in sweeps for point in sweep))
        for at, change, only_point, *extent in steps(figures, floor):
            id_ = points[at][only_point].id if only_point else None
            yield HistoryStep(metric, sweeps[at][0].shown.timestamp, change, id_, *extent)


def _new_images(sweeps: list[list[_Swept]]) -> Iterator[NewImage]:
    last: dict[str | None, set[str]] = {}
    for number, sweep in enumerate(sweeps):
        is_first = not last
        with_image = (point.latest for point in sweep if point.latest.image)
        for config, results in grouped(with_image, lambda each: each.config).items():
            images = {str(each.image) for each in results}
            for image in sorted(images - last.get(config, set())):
                yield NewImage(
                    sweep[0].shown.timestamp, image, not is_first, is_first and number > 0
                )
            last[config] = images


def _configs(
    workspace: Workspace, model: str, series: Series, results: Iterable[Result]
) -> set[str]:
    """The configs that a series has had. An import names none, so the catalog is asked too."""
    declared = {
        planned.config
        for planned in workspace.declared.points
        if planned.point.case.model_prefix == model and planned.point.coordinates.series == series
    }
    return declared | {each.config for each in results if each.config}


def _changelog(workspace: Workspace, workload: str, configs: set[str]) -> list[ChangelogEntry]:
    declared, scenario = workspace.declared, next(filter(workload.startswith, SCENARIOS), FIXED)
    entries = []
    for entry in declared.changelog:
        if any(entry.covers(config, scenario) for config in configs):
            # An entry's first line is the same in all, so git may credit it to a neighbour.
            time = declared.changelog_times.get(entry.line_of("description", 0))
            timestamp = None if time is None else timestamp_of(time)
            entries.append(ChangelogEntry(timestamp, entry.description, entry.pr_link))
    return entries
