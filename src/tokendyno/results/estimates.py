"""Judges from stored measurements how long points will hold their GPUs."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tokendyno.analysis.series import workload_of
from tokendyno.base.groups import grouped
from tokendyno.inferencex.rows import EVAL, LOAD
from tokendyno.model.point import Point
from tokendyno.store.store import EACH, OWN, Store, listed, reading


class Duration(NamedTuple):
    seconds: float  # Warm-up and load, on a server that is ready.
    boot_seconds: float
    exact: bool  # Whether this very point was measured; else the most alike one was.


class Estimate(NamedTuple):
    gpu_hours: float  # Of the points that could be judged.
    judged: int
    unknown: int


class _Past(NamedTuple):
    kind: str
    model: str
    workload: str
    fingerprint: str
    hw: str
    framework: str
    precision: str
    gpus: int
    conc: int
    seconds: float
    boot_seconds: float | None
    time: float


@reading
def durations(store: Store, points: Sequence[Point]) -> list[Duration | None]:
    """For each point, the latest time of itself or else of the most alike point.

    Only points of the same model and lengths count as alike. With none, the answer is None.
    """
    columns = ", ".join(_Past._fields[:-1])
    found = store.index.query(
        f"SELECT {columns}, max(time) FROM rows WHERE {OWN} AND model IN {EACH} "
        "GROUP BY fingerprint",
        listed({point.case.model_prefix for point in points}),
    )
    past = [_Past._make(each) for each in found]
    exact = {each.fingerprint: each for each in past}
    alike = grouped(past, lambda each: (each.kind, each.model, each.workload))
    result: list[Duration | None] = []
    for point in points:
        same = exact.get(point.fingerprint)
        best = same or min(
            alike.get(_family(point), []), key=lambda each: _distance(point, each), default=None
        )
        result.append(best and Duration(best.seconds, best.boot_seconds or 0, bool(same)))
    return result


def estimate(store: Store, points: Iterable[Point]) -> Estimate:
    """The GPU hours of measuring these points once, with one boot for each launch."""
    distinct = list({point.fingerprint: point for point in points}.values())
    known = [(p, d) for p, d in zip(distinct, durations(store, distinct), strict=True) if d]
    boots = {_boot(p): d.boot_seconds * p.case.gpus for p, d in known}
    seconds = sum(d.seconds * p.case.gpus for p, d in known) + sum(boots.values())
    return Estimate(seconds / 3600, len(known), len(distinct) - len(known))


def _boot(point: Point) -> str:
    return point.launch.id if point.launch else point.fingerprint


def _family(point: Point) -> tuple[str, str, str]:
    case = point.case
    if point.eval:
        return EVAL, case.model_prefix, workload_of({})
    lengths = {"isl": case.isl, "osl": case.osl, "scenario": case.scenario}
    return LOAD, case.model_prefix, workload_of(lengths)


def _distance(point: Point, past: _Past) -> tuple[float, ...]:
    case = point.case
    return (
        case.hw != past.hw,
        abs(math.log(case.conc / past.conc)),
        (case.framework != past.framework) + (case.precision != past.precision),
        abs(case.gpus - past.gpus),
        -past.time,
    )
