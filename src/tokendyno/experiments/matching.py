"""Keeps, before any GPU time is spent, only those points of two sides that can give a verdict."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tokendyno.analysis.likeness import why_incomparable
from tokendyno.analysis.pairing import has_one_series_each, pair
from tokendyno.base.data import grouped
from tokendyno.base.errors import InputError
from tokendyno.base.tree import Tree
from tokendyno.base.words import counted, listed
from tokendyno.model.result import LOAD, Subject, subject_of
from tokendyno.plan.changes import fingerprints_of
from tokendyno.plan.planned import Planned
from tokendyno.sweep.control.goals import Selected
from tokendyno.sweep.control.options import Options
from tokendyno.sweep.control.selection import Selector

_RULE = (
    "Points pair by model-prefix, workload, topology, concurrency and rate, "
    "within a series unless each side has just one."
)


class Side(NamedTuple):
    name: str
    tree: Tree
    points: Sequence[Planned]

    @property
    def fingerprints(self) -> frozenset[str]:
        return fingerprints_of(self.points)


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
        return selector.select(side.points, {}, options)

    asked = list(map(selected, sides))
    for own in asked:
        if not any(each.goal.is_open for each in own):
            raise InputError(f"{own[0].config} cannot run: {own[0].goal.reason}")
    # An eval goes when its timed load does, which may leave its partner alone.
    while True:
        paired, on_frontiers = _comparable(*(_runnable(selected(side)) for side in sides))
        kept = [_keeping(side, paired | on_frontiers, options) for side in sides]
        if kept == sides:
            break
        sides = kept
    if not paired and (need_pairs or not on_frontiers):
        raise InputError(_refusal(*map(_runnable, asked), has_frontiers=bool(on_frontiers)))
    for name, side, own in zip(("base", "new"), sides, asked, strict=True):
        _tell_left_out(name, side, own, say)
    if not paired:
        say("No points pair, so only the frontiers are compared, where both reach.")
    return sides[0], sides[1]


def _keeping(side: Side, wanted: Container[str], options: Options) -> Side:
    points = [
        p if not p.eval or p.eval.fingerprint in wanted else replace(p, eval=None)
        for p in side.points
    ]
    own = [p for p in points if (p.fingerprint in wanted if options.timed else p.eval)]
    return side._replace(points=own)


def _runnable(selected: Sequence[Selected]) -> list[Subject]:
    return [
        subject_of(each.point, each.config, each.goal.task.fingerprint)
        for each in selected
        if each.first and each.goal.is_open
    ]


def _comparable(base: list[Subject], new: list[Subject]) -> tuple[set[str], set[str]]:
    """The fingerprints that pair, and those on a curve of which both sides have a stretch."""
    any_series = has_one_series_each(base, new)
    olds, news = (
        grouped((p for p in side if p.kind == LOAD), lambda p: p.at.curve(any_series=any_series))
        for side in (base, new)
    )
    curves = [olds[c] + news[c] for c in olds if min(len(olds[c]), len(news.get(c, ()))) > 1]

    def fingerprints(groups: Iterable[Sequence[Subject]]) -> set[str]:
        return {
            str(p.fingerprint) for group in groups if not why_incomparable(group) for p in group
        }

    return fingerprints(pair(base, new, any_series).pairs), fingerprints(curves)


def _refusal(base: list[Subject], new: list[Subject], *, has_frontiers: bool) -> str:
    pairs = pair(base, new, has_one_series_each(base, new)).pairs
    if why := next(filter(None, map(why_incomparable, pairs)), None):
        return f"There is nothing to compare: the sides have {why}. Give both the same."
    first, second = (
        listed((f"{p.at.model} at {p.at.name}" for p in side), 3) for side in (base, new)
    )
    fix = " To compare their frontiers, leave out --fail-on-regression." if has_frontiers else ""
    return f"No points pair: the base has {first}, and the new side {second}. {_RULE}{fix}"


def _tell_left_out(
    name: str, side: Side, asked: Sequence[Selected], say: Callable[[str], None]
) -> None:
    kept = side.fingerprints
    left = (each for each in asked if each.goal.task.fingerprint not in kept)
    for (config, why), own in grouped(left, lambda each: (each.config, each.goal.reason)).items():
        why = why or "the other side has no counterpart."
        say(f"{config}: {counted(len(own), 'point')} of the {name} side left out: {why}")
