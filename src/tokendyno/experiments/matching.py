"""Keeps, before any GPU time is spent, only those points of two sides that can give a verdict."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tokendyno.analysis.likeness import unlike
from tokendyno.analysis.pairing import curve_of, is_across_series, pair, points_of
from tokendyno.analysis.series import Row, model_of, request_rate_of, topology_of
from tokendyno.analysis.verdicts import subject_of
from tokendyno.base.errors import InputError
from tokendyno.base.groups import grouped
from tokendyno.base.tree import Tree
from tokendyno.base.words import counted, listed
from tokendyno.inferencex.rows import LOAD, workload_fields
from tokendyno.plan.planned import Planned
from tokendyno.store.manifests import untried_row
from tokendyno.sweep.control.goals import Selected
from tokendyno.sweep.control.options import Options
from tokendyno.sweep.control.selection import Selector
from tokendyno.sweep.worker.attempt import client_of

_RULE = (
    "Points pair by model-prefix, lengths, topology, concurrency and rate, "
    "within a series unless each side has just one."
)


class Side(NamedTuple):
    name: str
    tree: Tree
    points: Sequence[Planned]

    @property
    def fingerprints(self) -> set[str]:
        return {each for planned in self.points for each in planned.fingerprints}


def matched(
    root: Path,
    base: Side,
    new: Side,
    options: Options,
    say: Callable[[str], None],
    *,
    need_pairs: bool,
) -> tuple[Side, Side]:
    """The sides with the points that differ, and that pair or make frontiers. Raises InputError."""
    sides = [
        _keeping(side, side.fingerprints - other.fingerprints, options)
        for side, other in ((base, new), (new, base))
    ]
    if not all(side.points for side in sides):
        raise InputError(
            "There is nothing to compare: one side has no point that the other lacks. "
            'To see how far a point moves on its own, use "tokendyno run --repeats N".'
        )
    selector = Selector(root, root)  # It exports nothing, since it is given no revision.

    def selected(side: Side) -> list[Selected]:
        return selector.select(side.points, {}, options, 0)

    asked = list(map(selected, sides))
    for own in asked:
        if not any(each.goal.is_open for each in own):
            raise InputError(f"{own[0].config} cannot run: {own[0].goal.reason}")
    # An eval goes when its timed load does, which may leave its partner alone.
    while True:
        paired, on_frontiers = _telling(*(_rows(selected(side)) for side in sides))
        kept = [_keeping(side, paired | on_frontiers, options) for side in sides]
        if kept == sides:
            break
        sides = kept
    if not paired and (need_pairs or not on_frontiers):
        raise InputError(_refusal(*map(_rows, asked), has_frontiers=bool(on_frontiers)))
    for name, side, own in zip(("base", "new"), sides, asked, strict=True):
        _tell_left_out(name, side, own, say)
    if not paired:
        say("No points pair, so only the frontiers are compared, where both reach.")
    return sides[0], sides[1]


def _keeping(side: Side, wanted: set[str], options: Options) -> Side:
    points = [
        p if not p.eval or p.eval.fingerprint in wanted else replace(p, eval=None)
        for p in side.points
    ]
    own = [p for p in points if (p.fingerprint in wanted if options.timed else p.eval)]
    return side._replace(points=own)


def _rows(selected: Sequence[Selected]) -> list[Row]:
    """The rows, less their figures, of the points that can run."""
    return [
        row
        | workload_fields(each.point.workload if row["kind"] == LOAD else None)
        | {"client": client_of(each.goal.task), "method": each.point.method}
        for each in selected
        if each.first and each.goal.is_open and (row := untried_row(each.answer()))
    ]


def _telling(base: list[Row], new: list[Row]) -> tuple[set[str], set[str]]:
    """The fingerprints that pair, and those on a curve of which both sides have a stretch."""
    across = is_across_series(base, new)
    olds, news = (
        grouped((row for row in side if row["kind"] == LOAD), lambda row: curve_of(row, across))
        for side in (base, new)
    )
    curves = [(olds[c], news[c]) for c in olds if min(len(olds[c]), len(news.get(c, ()))) > 1]
    paired, on_frontiers = (
        {row["fingerprint"] for a, b in found if not unlike(a, b) for row in (*a, *b)}
        for found in (pair(points_of(base), points_of(new), across).pairs, curves)
    )
    return paired, on_frontiers


def _refusal(base: list[Row], new: list[Row], *, has_frontiers: bool) -> str:
    pairs = pair(points_of(base), points_of(new), is_across_series(base, new)).pairs
    if why := next(filter(None, (unlike(*both) for both in pairs)), None):
        return f"There is nothing to compare: the sides have {why}. Give both the same."
    first, second = (listed(map(_place, side), 3) for side in (base, new))
    fix = " To compare their frontiers, leave out --fail-on-regression." if has_frontiers else ""
    return f"No points pair: the base has {first}, and the new side {second}. {_RULE}{fix}"


def _place(row: Row) -> str:
    rate = request_rate_of(row)
    load = f"conc {row['conc']}" + (f" at {rate:g}/s" if rate else "")
    return f"{model_of(row)} at {subject_of(row)['workload']} {topology_of(row)} {load}"


def _tell_left_out(
    name: str, side: Side, asked: Sequence[Selected], say: Callable[[str], None]
) -> None:
    kept = side.fingerprints
    left = (each for each in asked if each.goal.task.fingerprint not in kept)
    for (config, why), own in grouped(left, lambda each: (each.config, each.goal.reason)).items():
        why = why or "the other side has no counterpart."
        say(f"{config}: {counted(len(own), 'point')} of the {name} side left out: {why}")
