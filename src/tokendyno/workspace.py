"""Plans a workspace: it reads one revision's files, and puts the sources of a launch together."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from tokendyno.base.errors import InputError, Problem, Warn
from tokendyno.base.git import merge_base
from tokendyno.base.gittree import GitTree
from tokendyno.base.tree import DiskTree, Tree
from tokendyno.base.versioned import Versioned
from tokendyno.catalog.filters import Filters
from tokendyno.catalog.load import Catalog, read_catalog, survey_catalog
from tokendyno.catalog.passmarks import read_pass_marks
from tokendyno.catalog.settings import Settings, idle_fleets, idle_runners, read_settings
from tokendyno.catalog.weights import find_shape
from tokendyno.inferencex.behaviour import Behaviours
from tokendyno.inferencex.scripts import Scripts
from tokendyno.model.passmark import PassMarks
from tokendyno.plan.changes import beyond, fingerprints_of
from tokendyno.plan.fit import with_fit
from tokendyno.plan.from_recipes import RecipeSource, passed_over
from tokendyno.plan.inputs import Inputs
from tokendyno.plan.launch_files import LaunchFiles
from tokendyno.plan.overrides import Overrides
from tokendyno.plan.planned import Plan, Planned
from tokendyno.plan.recipes import read_recipes
from tokendyno.plan.resolve import resolve
from tokendyno.plan.sources import LaunchSource


def plan(
    tree: Tree,
    keys: Sequence[str] = (),
    filters: Filters | None = None,
    overrides: Overrides | None = None,
    catalog: Catalog | None = None,
    scripts: Scripts | None = None,
) -> Plan:
    """The points of a workspace, with their mistakes. A catalog that can't be read raises."""
    recipes, (settings, marks, mistakes) = read_recipes(tree), _settings_of(tree)
    problems = [*recipes.problems, *mistakes]
    try:
        catalog = catalog or read_catalog(tree)
    except InputError as error:
        good = plan(tree, catalog=survey_catalog(tree))
        raise InputError(*error.problems, *good.all_problems) from None
    if catalog.configs and not catalog.problems:
        problems += idle_fleets(tree, settings, catalog.labels)
        problems += idle_runners(tree, settings, catalog.runners)
    sources: list[LaunchSource] = [
        RecipeSource(recipes, Inputs(tree), LaunchFiles(Versioned(tree)), settings, marks),
        scripts or Scripts(tree, settings, catalog.runners, marks),
    ]
    points = tuple(
        resolve(catalog, settings, sources, keys, filters or Filters(), overrides or Overrides())
    )
    warnings = [*recipes.idle_globs(catalog.documents), *passed_over(recipes, settings, points)]
    return Plan(points, tuple(problems), tuple(warnings))


def scripts_under_review(tree: Tree, catalog: Catalog, behaviours: Behaviours) -> Scripts:
    """A maintainer who has no fleets measures with InferenceX's workflows, and so its launchers."""
    settings, marks, _ = _settings_of(tree)
    return Scripts(tree, settings, catalog.runners, marks, behaviours, assume_launchers=True)


def _settings_of(tree: Tree) -> tuple[Settings, PassMarks, tuple[Problem, ...]]:
    settings = Settings()
    try:
        settings = read_settings(tree)
        return settings, read_pass_marks(tree, settings), ()
    except InputError as error:
        return settings, PassMarks(), error.problems


def current_configs(tree: Tree) -> dict[str, str]:
    """`Plan.current` of a revision whose mistakes are passed over."""
    return plan(tree, catalog=survey_catalog(tree)).current


def added_since(root: Path, ref: str, points: Iterable[Planned]) -> list[Planned]:
    """Those of the points that have changed since the merge base with `ref`."""
    return beyond(points, current_configs(GitTree(root, merge_base(root, ref))))


def added_between(root: Path, before: str, after: str, points: Iterable[Planned]) -> list[Planned]:
    """Those of today's points that came with one change. Any later change sees to its own."""
    old, new = (current_configs(GitTree(root, commit)).keys() for commit in (before, after))
    points = list(points)
    return beyond(points, fingerprints_of(points) - (new - old))


def select(
    root: Path,
    keys: Sequence[str],
    filters: Filters | None,
    since: str | None,
    overrides: Overrides,
    warn: Warn,
) -> Sequence[Planned]:
    """The chosen points of the working tree, or an InputError with all of their mistakes."""
    points = fitted(root, plan(DiskTree(root), keys, filters, overrides)).checked(warn)
    return added_since(root, since, points) if since else points


def fitted(root: Path, planned: Plan) -> Plan:
    """With each point's fit on its GPUs. This looks outside the tree, for a model's config.json."""
    settings = _settings_of(DiskTree(root))[0]
    shape = cache(lambda model, runner: find_shape(model, settings.fleet_of(runner), root))
    points = (with_fit(p, lambda case: shape(case.model, case.runner)) for p in planned.points)
    return replace(planned, points=tuple(points))
