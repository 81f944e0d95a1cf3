"""Compares two sets of rows: a change, an interval and a verdict for each point and metric."""

from collections.abc import Callable, Sequence
from typing import Any

from tokendyno.analysis.accuracy import Scores
from tokendyno.analysis.failing import newly_failing, survivor_notes, unpaired, valid
from tokendyno.analysis.judge import Judge
from tokendyno.analysis.likeness import differences
from tokendyno.analysis.noise import ALPHA, seen_in, spread_of
from tokendyno.analysis.pairing import (
    Repeats,
    curve_of,
    is_across_series,
    pair,
    place_of,
    points_of,
    values_of,
)
from tokendyno.analysis.series import Row
from tokendyno.analysis.verdicts import MARGIN, METRICS, Comparison
from tokendyno.base.groups import grouped


def compare(
    base: Sequence[Row],
    new: Sequence[Row],
    *,
    margin: float = MARGIN,
    history: Sequence[Row] = (),
    metrics: Sequence[str] = METRICS,
    scores: Callable[[Row], Scores] = lambda _: {},
) -> Comparison:
    """Compare rows as `export` prints them, failed ones included.

    `history` holds earlier rows, oldest first, and `scores` gives an eval's score by question.
    Intervals from measured noise hold together at 95%, however many points there are.
    """
    across = is_across_series(base, new)
    olds, news = points_of(valid(base)), points_of(valid(new))
    pairing = pair(olds, news, across)
    evals = [both for both in pairing.pairs if _is_eval(both[1][0])]
    loads = [_apart(*both) for both in pairing.pairs if not _is_eval(both[1][0])]
    tests = len(metrics) * sum(old != fresh for old, fresh in loads) + len(evals)
    compared = {row.get("id") for row in (*base, *new)}
    past = [row for row in valid(history) if row.get("id") not in compared]
    noisy = {*METRICS, *metrics}
    judge = Judge(
        margin=margin,
        alpha=ALPHA / max(tests, 1),
        pooled={m: spread_of(values_of(p, m) for p in _distinct(olds, news)) for m in noisy},
        history=_history_noise(past, noisy),
    )
    return Comparison(
        margin=margin,
        points=[judge.change(*both, metric) for both in loads for metric in metrics],
        unpaired=list(unpaired(pairing, base, new, across)),
        newly_failing=newly_failing(pairing, base, new, across),
        accuracy=[judge.accuracy(*both, scores) for both in evals],
        frontiers=list(judge.frontiers(olds, news, across)),
        notes=[*differences(pairing.pairs), *survivor_notes(base, new)],
    )


def _is_eval(row: Row) -> bool:
    return row.get("kind") == "eval"


def _apart(base: Repeats, new: Repeats) -> tuple[Repeats, Repeats]:
    """A measurement that both sides hold, as after a top-up of repeats, counts for one only."""
    old_ids, new_ids = ({row.get("id") or id(row) for row in side} for side in (base, new))
    if old_ids == new_ids:
        return new, new
    if fresh := [row for row in new if row.get("id") not in old_ids]:
        return base, fresh
    return [row for row in base if row.get("id") not in new_ids], new


def _distinct(base: list[Repeats], new: list[Repeats]) -> list[Repeats]:
    """The points of both sides, with each measurement once."""
    known = {row.get("id") for point in base for row in point} - {None}
    return [*base, *([row for row in point if row.get("id") not in known] for point in new)]


def _history_noise(rows: Sequence[Row], metrics: set[str]) -> dict[tuple[Any, str], float | None]:
    """For each curve and metric, how far its points have moved between runs of the same thing."""
    found = {}
    for curve, own in grouped(rows, lambda row: curve_of(row, False)).items():
        same = grouped(own, lambda row: (place_of(row), row.get("fingerprint"), row.get("image")))
        runs = [grouped(p, lambda row: row.get("run") or id(row)).values() for p in same.values()]
        for metric in metrics:
            found[curve, metric] = seen_in([[values_of(r, metric) for r in each] for each in runs])
    return found
