"""Chooses the results that stand on a curve. All others are history."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from tokendyno.base.data import grouped
from tokendyno.model.coordinates import Series
from tokendyno.model.metrics import THROUGHPUT
from tokendyno.model.result import LOAD, Repeats, Result
from tokendyno.store.store import (
    EACH,
    MEASURED,
    VALID,
    Choice,
    Store,
    conditions,
    json_list,
    last_run,
    reading,
)

_TIMED = f"kind = 'load' AND {VALID}"
_ONE_SWEEP_S = 12 * 3600


@dataclass(frozen=True)
class Chart:
    model: str
    workload: str
    measurements: int
    last_date: str | None


@reading
def charts(store: Store) -> list[Chart]:
    """Each model and workload that has valid timed results."""
    sql = f"SELECT model, workload, count(*), max(date) FROM results WHERE {_TIMED} GROUP BY 1, 2"
    return [Chart(*each) for each in store.index.query(sql)]


@reading
def dates(store: Store, model: str, workload: str) -> list[str]:
    """The days on which a chart can have changed, in order."""
    sql = f"SELECT DISTINCT date FROM results WHERE {_TIMED} AND model = ? AND workload = ?"
    return sorted(date for (date,) in store.index.query(sql, model, workload) if date)


@reading
def series_counts(store: Store, model: str, workload: str) -> dict[str, int]:
    """How many valid timed results each series of a chart has, by its key."""
    sql = f"""SELECT series, count(*) FROM results WHERE {_TIMED} AND model = ? AND workload = ?
        GROUP BY imported, series"""
    counts = Counter[str]()
    for series, count in store.index.query(sql, model, workload):
        counts[series] += count
    return dict(counts)


def series_history(store: Store, model: str, workload: str, series: Series) -> list[Result]:
    """Every valid result of one series of a chart, oldest first."""
    its_own = "model = ? AND workload = ? AND imported IN (0, 1) AND series = ?"
    return store.results_where(f"{_TIMED} AND {its_own}", model, workload, series.key)


def curves(
    store: Store,
    current: Mapping[str, str],
    *,
    model: str | None = None,
    workload: str | None = None,
    until: str | None = None,
) -> list[Repeats]:
    """The points to draw, as of a date. `current` maps the catalog's fingerprints to configs."""
    own = current_points(store, current, model=model, workload=workload, until=until)
    imported = imported_points(store, model=model, workload=workload, until=until)
    return [point for point in own if point.kind == LOAD] + imported


@reading
def current_points(
    store: Store, /, current: Mapping[str, str], *, official_only: bool = False, **where: Choice
) -> list[Repeats]:
    """For each measured fingerprint, the repeats of its latest run; official ones come first.

    A run's repeats include those that it reused. The fingerprints may be those of evals.
    """
    condition, values = conditions(where)
    latest = f"""SELECT (
        SELECT n FROM results WHERE fingerprint = wanted.value AND {MEASURED} AND official >= ?
        AND {condition} ORDER BY official DESC, sequence DESC, id DESC LIMIT 1
    ) FROM json_each(?) AS wanted"""
    repeats = f"""
        WITH latest AS MATERIALIZED (
            SELECT {last_run("date(started, 'unixepoch') <= coalesce(?, '9')")} AS run,
            fingerprint AS point, official AS rank FROM results AS made WHERE n IN ({latest}))
        SELECT n FROM latest CROSS JOIN results INDEXED BY results_by_batch
        ON batch = latest.run AND fingerprint = point AND official = rank WHERE {MEASURED}
        UNION SELECT n FROM latest
        CROSS JOIN answers INDEXED BY answers_by_run
        ON answers.run = latest.run AND answers.fingerprint = point
        CROSS JOIN results INDEXED BY results_by_id ON id = measurement AND official = rank
        WHERE {MEASURED}"""
    until = where.get("until")
    found = store.index.query(repeats, until, official_only, *values, json_list(current))
    chosen = [n for (n,) in found]
    dated, date = conditions({"until": until})
    results = store.results_where(f"n IN {EACH} AND {dated}", json_list(chosen), *date)
    by_point = grouped(results, lambda each: each.fingerprint)
    return [
        Repeats.of([replace(each, config=config) for each in by_point[fingerprint]])
        for fingerprint, config in current.items()
        if fingerprint in by_point
    ]


@reading
def imported_points(store: Store, /, **where: Choice) -> list[Repeats]:
    """The imported results of each arm's last day, so that a fast old day hides no regression.

    An arm that its series' last day did not run stays, unless its image is known to be another.
    The twelve hours before an arm's last result count too, since a sweep may run past midnight.
    """
    condition, values = conditions(where)
    own = f"model = m AND workload = w AND imported = 1 AND series = s AND arm = a AND {_TIMED}"
    chosen = f"""n IN (
        WITH days AS MATERIALIZED (
            SELECT model AS m, workload AS w, series AS s, arm AS a, max(date) AS last FROM results
            WHERE {_TIMED} AND imported = 1 AND {condition} GROUP BY 1, 2, 3, 4),
        ends AS MATERIALIZED (
            SELECT *, (SELECT max(time) FROM results WHERE {own} AND date = last) AS ended
            FROM days)
        SELECT n FROM ends CROSS JOIN results ON {own} AND date IS last
        UNION ALL SELECT n FROM ends CROSS JOIN results ON {own} AND date = date(last, '-1 day')
        AND time > ended - {_ONE_SWEEP_S}
    ) AND NOT EXISTS (
        SELECT 1 FROM results AS own WHERE own.id = results.id AND NOT own.imported)"""
    curves = grouped(store.results_where(chosen, *values), lambda each: each.at.curve())
    results = (each for curve in curves.values() for each in _on_last_images(curve))
    places = grouped(results, lambda each: (each.at.place(), each.fingerprint))
    return [point for same in places.values() for point in _last_try(same)]


def _on_last_images(results: list[Result]) -> list[Result]:
    """Of one series' results, oldest first: its last sweep's, and any that may share its images."""
    last_day, ended = max(each.date or "" for each in results), results[-1].time or 0

    def is_latest(result: Result) -> bool:
        return (result.date or "") == last_day or (result.time or 0) > ended - _ONE_SWEEP_S

    images = {each.image for each in results if is_latest(each)}
    return [each for each in results if None in images or each.image in (None, *images)]


def _last_try(results: list[Result]) -> list[Repeats]:
    """Of one day's results at one place, oldest first, those that were measured last."""
    last = results[-1]
    if last.fingerprint:
        return [Repeats.of([each for each in results if each.run == last.run])]
    # Other tools do not say which results are repeats, and may leave out what tells two arms
    # apart, so nothing is averaged. Two with the same figures are one, trimmed in two ways.
    latest = [each for each in results if each.time == last.time]
    latest.sort(key=lambda each: len(each.figures))
    distinct = {(r.figures.get(THROUGHPUT), r.figures.get("median_ttft")): r for r in latest}
    return [Repeats.of([each]) for each in distinct.values()]


@reading
def drawn_charts(store: Store, current: Mapping[str, str]) -> set[tuple[str, str]]:
    """The models and workloads that have a point on a curve."""
    own = f"""SELECT DISTINCT model, workload FROM results INDEXED BY results_by_point
        WHERE {MEASURED} AND fingerprint IN {EACH}"""
    imported = f"SELECT DISTINCT model, workload FROM results WHERE {_TIMED} AND imported = 1"
    return {*store.index.query(own, json_list(current)), *store.index.query(imported)}
