"""Measures two sides in turns on one machine, so that drift falls on both alike."""

from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path

import msgspec

from tokendyno.analysis.verdict_text import headline
from tokendyno.analysis.verdicts import Comparison
from tokendyno.experiments.matching import Side
from tokendyno.model.records import Run, Sides
from tokendyno.results.sides import compare_within
from tokendyno.sweep.control.controller import open_sweep
from tokendyno.sweep.control.options import Options
from tokendyno.sweep.control.reporter import Reporter


def ab(
    root: Path, base: Side, new: Side, options: Options, margin: float, reporter: Reporter
) -> tuple[Run, Comparison]:
    """Measure two `matched` sides afresh, and compare them. The run records which is which."""
    turns = [p for p in chain.from_iterable(zip_longest(base.points, new.points)) if p]
    trees = {each: side.tree for side in (base, new) for each in side.fingerprints}
    sides = Sides(base=tuple(sorted(base.fingerprints)), new=tuple(sorted(new.fingerprints)))
    with open_sweep(root, replace(options, force=True, in_turns=True), reporter) as opened:
        opened.run = msgspec.structs.replace(opened.run, sides=sides)
        opened.measure(turns, trees=trees)
        comparison = compare_within(opened.store, opened.run, margin)
        opened.conclude(f"A/B of {new.name} against {base.name}. {headline(comparison)}")
    return opened.run, comparison
