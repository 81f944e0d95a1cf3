"""Measures two sides in turns on one machine, so that drift falls on both alike."""

from collections.abc import Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

from tokendyno.analysis.verdicts import Comparison
from tokendyno.catalog.tree import Tree
from tokendyno.errors import InputError
from tokendyno.plan.planned import Planned
from tokendyno.store.records import Run
from tokendyno.store.sides import compare_rows
from tokendyno.sweep.api import open_sweep
from tokendyno.sweep.options import Options
from tokendyno.sweep.watcher import Watcher


class Side(NamedTuple):
    tree: Tree
    points: Sequence[Planned]

    @property
    def fingerprints(self) -> set[str]:
        return {each for planned in self.points for each in planned.fingerprints}


def ab(
    root: Path, base: Side, new: Side, rounds: int, margin: float, watcher: Watcher
) -> tuple[Run, Comparison]:
    """Measure, afresh, the points in which two sides differ, and compare them."""
    base, new = _own(base, new), _own(new, base)
    if not base.points or not new.points:
        raise InputError(
            "There is nothing to compare: one side has no point that the other lacks. "
            'To see how far a point moves on its own, use "tokendyno run --repeats N".'
        )
    turns = [p for p in chain.from_iterable(zip_longest(base.points, new.points)) if p]
    trees = {each: side.tree for side in (base, new) for each in side.fingerprints}
    with open_sweep(root, Options(repeats=rounds, force=True, in_turns=True), watcher) as opened:
        opened.measure(turns, trees=trees)
    rows = opened.store.rows_of_run(opened.run)
    before, after = (
        [row for row in rows if row["fingerprint"] in own]
        for own in (base.fingerprints, new.fingerprints)
    )
    return opened.run, compare_rows(opened.store, before, after, margin)


def _own(side: Side, other: Side) -> Side:
    shared = other.fingerprints
    return side._replace(points=[p for p in side.points if p.fingerprint not in shared])
