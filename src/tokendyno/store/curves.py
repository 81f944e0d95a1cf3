"""Chooses the rows that stand on a curve. All others are history."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tokendyno.analysis.pairing import place_of
from tokendyno.base.groups import grouped
from tokendyno.inferencex.rows import LOAD, Row, is_number
from tokendyno.store.store import (
    EACH,
    OWN,
    STANDING,
    Choice,
    Store,
    conditions,
    last_run,
    listed,
    reading,
)

_TIMED = f"kind = 'load' AND {STANDING}"


class CurvePoint(NamedTuple):
    row: Row  # The latest repeat, with each figure's mean over all of them.
    repeats: tuple[Row, ...]


@dataclass(frozen=True)
class Chart:
    model: str
    workload: str
    measurements: int
    last_date: str | None


@reading
def charts(store: Store) -> list[Chart]:
    """Each model and workload that has valid timed rows."""
    sql = f"SELECT model, workload, count(*), max(date) FROM rows WHERE {_TIMED} GROUP BY 1, 2"
    return [Chart(*each) for each in store.index.query(sql)]


@reading
def dates(store: Store, model: str, workload: str) -> list[str]:
    """The days on which a chart can have changed, in order."""
    sql = f"SELECT DISTINCT date FROM rows WHERE {_TIMED} AND model = ? AND workload = ?"
    return sorted(date for (date,) in store.index.query(sql, model, workload) if date)


@reading
def series_counts(store: Store, model: str, workload: str) -> dict[str, int]:
    """How many valid timed rows each series of a chart has, by its key."""
    sql = f"""SELECT series, count(*) FROM rows WHERE {_TIMED} AND model = ? AND workload = ?
        GROUP BY imported, series"""
    counts = Counter[str]()
    for series, count in store.index.query(sql, model, workload):
        counts[series] += count
    return dict(counts)


def curves(
    store: Store,
    current: Mapping[str, str],
    *,
    model: str | None = None,
    workload: str | None = None,
    until: str | None = None,
) -> list[CurvePoint]:
    """The points to draw, as of a date. `current` maps the catalog's fingerprints to configs."""
    own = current_points(store, current, model=model, workload=workload, until=until)
    imported = imported_points(store, model=model, workload=workload, until=until)
    return [point for point in own if point.row["kind"] == LOAD] + imported


@reading
def current_points(
    store: Store, /, current: Mapping[str, str], *, official_only: bool = False, **where: Choice
) -> list[CurvePoint]:
    """For each measured fingerprint, the repeats of its latest run; official ones come first.

    A run's repeats include those that it reused. The fingerprints may be those of evals.
    """
    condition, values = conditions(where)
    latest = f"""SELECT (
        SELECT n FROM rows WHERE fingerprint = wanted.value AND {OWN} AND official >= ?
        AND {condition} ORDER BY official DESC, time DESC, id DESC LIMIT 1
    ) FROM json_each(?) AS wanted"""
    repeats = f"""
        WITH latest AS MATERIALIZED (
            SELECT {last_run("date(started, 'unixepoch') <= coalesce(?, '9')")} AS run,
            fingerprint AS point, official AS rank FROM rows AS made WHERE n IN ({latest}))
        SELECT n FROM latest CROSS JOIN rows INDEXED BY rows_by_batch
        ON batch = run AND fingerprint = point AND official = rank WHERE {OWN}
        UNION SELECT n FROM latest
        CROSS JOIN answers INDEXED BY answers_by_run
        ON answers.run = latest.run AND answers.fingerprint = point
        CROSS JOIN rows INDEXED BY rows_by_id ON id = measurement AND official = rank WHERE {OWN}"""
    until = where.get("until")
    found = store.index.query(repeats, until, official_only, *values, listed(current))
    chosen = [n for (n,) in found]
    dated, date = conditions({"until": until})
    rows = store.rows_where(f"n IN {EACH} AND {dated}", listed(chosen), *date)
    by_point = grouped(rows, lambda row: row["fingerprint"])
    return [
        _point([row | {"config": config} for row in by_point[fingerprint]])
        for fingerprint, config in current.items()
        if fingerprint in by_point
    ]


@reading
def imported_points(store: Store, /, **where: Choice) -> list[CurvePoint]:
    """The imported rows of each series' last day, so that a fast old day hides no regression.

    The twelve hours before its last row count too, since a sweep may run past midnight.
    """
    condition, values = conditions(where)
    own = f"model = m AND workload = w AND imported = 1 AND series = s AND {_TIMED}"
    chosen = f"""n IN (
        WITH days AS MATERIALIZED (
            SELECT model AS m, workload AS w, series AS s, max(date) AS last FROM rows
            WHERE {_TIMED} AND imported = 1 AND {condition} GROUP BY 1, 2, 3),
        ends AS MATERIALIZED (
            SELECT *, (SELECT max(time) FROM rows WHERE {own} AND date = last) AS ended FROM days)
        SELECT n FROM ends CROSS JOIN rows ON {own} AND date IS last
        UNION ALL SELECT n FROM ends CROSS JOIN rows ON {own} AND date = date(last, '-1 day')
        AND time > ended - 12 * 3600
    ) AND NOT EXISTS (SELECT 1 FROM rows AS own WHERE own.id = rows.id AND NOT own.imported)"""
    rows = store.rows_where(chosen, *values)
    return [point for same in grouped(rows, _place).values() for point in _last_try(same)]


def _place(row: Row) -> tuple[object, ...]:
    return place_of(row), row.get("fingerprint")


def _last_try(rows: list[Row]) -> list[CurvePoint]:
    """Of one day's rows at one place, oldest first, those that were measured last."""
    last = rows[-1]
    if last.get("fingerprint"):
        return [_point([row for row in rows if row.get("run") == last.get("run")])]
    # Other tools do not say which rows are repeats, and may leave out what tells two arms apart,
    # so nothing is averaged. Rows with the same figures are one result, trimmed in two ways.
    latest = sorted((row for row in rows if row["timestamp"] == last["timestamp"]), key=len)
    distinct = {(row.get("tput_per_gpu"), row.get("median_ttft")): row for row in latest}
    return [_point([row]) for row in distinct.values()]


def _point(repeats: Sequence[Row]) -> CurvePoint:
    return CurvePoint(mean_row(repeats), tuple(repeats))


def mean_row(repeats: Sequence[Row]) -> Row:
    """The last row, with the mean of each figure over the rows that have it."""
    row = repeats[-1] | {"repeats": len(repeats)}
    if len(repeats) > 1:
        names = {name for each in repeats for name, value in each.items() if type(value) is float}
        for name in names - {"benchmark_start_time_unix", "benchmark_end_time_unix"}:
            values = [value for each in repeats if is_number(value := each.get(name))]
            # Rounding would move a setting that the repeats share, such as their rate.
            row[name] = values[0] if len(set(values)) == 1 else math.fsum(values) / len(values)
    return row
