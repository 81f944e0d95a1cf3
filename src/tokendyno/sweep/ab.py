"""Measures two sides in turns on one machine, so that drift falls on both alike."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

from tokendyno.analysis.pairing import curve_of, is_across_series
from tokendyno.analysis.series import model_of, workload_of
from tokendyno.analysis.verdicts import Comparison
from tokendyno.catalog.tree import Tree
from tokendyno.errors import Failure, InputError
from tokendyno.plan.planned import Planned
from tokendyno.store.records import Run
from tokendyno.store.rows import case_fields
from tokendyno.store.sides import compare_rows
from tokendyno.sweep.controller import open_sweep
from tokendyno.sweep.options import Options
from tokendyno.sweep.reporter import Reporter


class Side(NamedTuple):
    tree: Tree
    points: Sequence[Planned]

    @property
    def fingerprints(self) -> set[str]:
        return {each for planned in self.points for each in planned.fingerprints}


def ab(
    root: Path, base: Side, new: Side, options: Options, margin: float, reporter: Reporter
) -> tuple[Run, Comparison]:
    """Measure, afresh, the points in which two sides differ, and compare them."""
    base, new = _own(base, new, options), _own(new, base, options)
    _check_comparable(base, new)
    turns = [p for p in chain.from_iterable(zip_longest(base.points, new.points)) if p]
    trees = {each: side.tree for side in (base, new) for each in side.fingerprints}
    with open_sweep(root, replace(options, force=True, in_turns=True), reporter) as opened:
        opened.measure(turns, trees=trees)
    rows = opened.store.rows_of_run(opened.run)
    before, after = (
        [row for row in rows if row["fingerprint"] in own]
        for own in (base.fingerprints, new.fingerprints)
    )
    if not before or not after:
        why = next((a.reason for a in opened.run.points if a.reason), "it has no result.")
        raise Failure(f"One side of run {opened.run.id} was not measured: {why}")
    return opened.run, compare_rows(opened.store, before, after, margin)


def _check_comparable(base: Side, new: Side) -> None:
    """Refuse, before any GPU time is spent, what can give no verdict."""
    if not base.points or not new.points:
        raise InputError(
            "There is nothing to compare: one side has no point that the other lacks. "
            'To see how far a point moves on its own, use "tokendyno run --repeats N".'
        )
    for side in (base, new):
        if all(planned.skip for planned in side.points):
            raise InputError(f"{side.points[0].config} cannot run: {side.points[0].skip}")
    rows = [[case_fields(planned.point.case) for planned in side.points] for side in (base, new)]
    across = is_across_series(*rows)
    if not {curve_of(row, across) for row in rows[0]} & {curve_of(row, across) for row in rows[1]}:
        first, second = (f"{model_of(row)} at {workload_of(row)}" for row, *_ in rows)
        raise InputError(
            f"There is nothing to compare: the base has {first}, and the new side {second}. "
            "Both need the same model-prefix and lengths, and the same series or just one each."
        )


def _own(side: Side, other: Side, options: Options) -> Side:
    """A side without the timed loads and the evals that the other has too."""
    shared = other.fingerprints
    points = [
        replace(p, eval=None) if p.eval and p.eval.fingerprint in shared else p for p in side.points
    ]
    own = [p for p in points if (p.fingerprint not in shared if options.timed else p.eval)]
    return side._replace(points=own)
