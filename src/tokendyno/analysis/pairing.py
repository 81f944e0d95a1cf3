"""Matches the points of two sides by model, series, workload, topology and load."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from tokendyno.analysis.frontier import exists
from tokendyno.analysis.series import (
    Row,
    model_of,
    request_rate_of,
    series_of,
    topology_of,
    workload_of,
)
from tokendyno.base.groups import grouped

Repeats = list[Row]  # The rows of one point on one side.
LAUNCHED_FOR = "launched_for"  # Of an eval's row: the lengths that its server was started for.
# What tells apart several points in one place, the surest first.
_TIES = (("fingerprint",), ("config", LAUNCHED_FOR), ("config",), (LAUNCHED_FOR,), ())


class Pairing(NamedTuple):
    pairs: list[tuple[Repeats, Repeats]]
    base_only: list[Repeats]
    new_only: list[Repeats]


def curve_of(row: Row, across_series: bool) -> Hashable:
    return model_of(row), row.get("task") or workload_of(row), across_series or series_of(row)


def place_of(row: Row, across_series: bool = False) -> Hashable:
    return curve_of(row, across_series), topology_of(row), row.get("conc"), request_rate_of(row)


def is_across_series(base: Iterable[Row], new: Iterable[Row]) -> bool:
    return all(len({series_of(row) for row in side}) == 1 for side in (base, new))


def points_of(rows: Iterable[Row]) -> list[Repeats]:
    """Rows of other tools have no fingerprint, and nothing says that two of them are repeats."""
    # An imported row may have been edited, and still carry the fingerprint of another point.
    points = grouped(rows, lambda row: (row.get("fingerprint") or id(row), place_of(row)))
    return list(points.values())


def values_of(point: Repeats, metric: str) -> list[float]:
    return [row[metric] for row in point if exists(row.get(metric))]


def pair(base: list[Repeats], new: list[Repeats], across_series: bool) -> Pairing:
    pairs: list[tuple[Repeats, Repeats]] = []
    order = {id(point): index for index, point in enumerate(new)}
    for tie in _TIES:
        olds, news = _by_place(base, tie, across_series), _by_place(new, tie, across_series)
        matched = [key for key, group in news.items() if len(group) == len(olds.get(key, ())) == 1]
        pairs += [(olds.pop(key)[0], news.pop(key)[0]) for key in matched]
        base, new = ([point for group in side.values() for point in group] for side in (olds, news))
    return Pairing(sorted(pairs, key=lambda both: order[id(both[1])]), base, new)


def _by_place(
    points: list[Repeats], tie: tuple[str, ...], across_series: bool
) -> dict[Hashable, list[Repeats]]:
    return grouped(points, lambda p: (place_of(p[0], across_series), *map(p[0].get, tie)))
