"""Measures two sides in turns on one machine, so that drift falls on both alike."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path

import msgspec

from tokendyno.analysis.verdict_text import headline
from tokendyno.analysis.verdicts import Comparison
from tokendyno.base.errors import InputError, Warn, did_you_mean
from tokendyno.base.gittree import GitTree
from tokendyno.base.tree import DiskTree, Tree
from tokendyno.catalog.filters import Filters
from tokendyno.catalog.load import survey_catalog
from tokendyno.experiments.matching import Side
from tokendyno.model.records import Run, Sides
from tokendyno.plan.overrides import Overrides
from tokendyno.results.sides import compare_within
from tokendyno.sweep.control.controller import open_sweep
from tokendyno.sweep.control.options import Options
from tokendyno.sweep.control.reporter import Reporter
from tokendyno.workspace import fitted, plan

_WORKING_TREE = "."


def sides_named(
    root: Path,
    base: str,
    new: str | None,
    keys: Sequence[str],
    filters: Filters,
    overrides: Overrides,
    warn: Warn,
) -> tuple[Side, Side]:
    """Each name is a config, a revision or ".". Only the new side gets the overrides."""
    configs = list(survey_catalog(DiskTree(root)).documents)

    def side(name: str, own: Overrides) -> Side:
        tree, chosen = _tree_named(root, name, configs), [name] if name in configs else keys
        label = "the working tree" if name == _WORKING_TREE else name
        label += " with changes" if own != Overrides() else ""
        return Side(label, tree, fitted(root, plan(tree, chosen, filters, own)).checked(warn))

    new = new or (base if base in configs else _WORKING_TREE)
    return side(base, Overrides()), side(new, overrides)


def _tree_named(root: Path, name: str, configs: Sequence[str]) -> Tree:
    if name in configs or name == _WORKING_TREE:
        return DiskTree(root)
    try:
        return GitTree(root, name)
    except InputError:
        fix = did_you_mean(name, configs) or ' "tokendyno plan" lists the configs.'
        raise InputError(f'"{name}" is neither a config nor a git revision.{fix}') from None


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
