"""Plans a workspace: it reads one revision's files, and puts the sources of a launch together."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from tokendyno.base.errors import InputError, Warn
from tokendyno.base.git import merge_base
from tokendyno.base.gittree import GitTree
from tokendyno.base.tree import DiskTree, Tree
from tokendyno.base.versioned import Versioned
from tokendyno.catalog.filters import Filters
from tokendyno.catalog.load import Catalog, read_catalog, survey_catalog
from tokendyno.catalog.settings import Settings, idle_fleets, read_settings
from tokendyno.inferencex.scripts import Scripts
from tokendyno.plan.changes import beyond, fingerprints_of
from tokendyno.plan.from_recipes import RecipeSource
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
    recipes = read_recipes(tree)
    problems = list(recipes.problems)
    try:
        settings = read_settings(tree)
    except InputError as error:
        settings = Settings()
        problems += error.problems
    try:
        catalog = catalog or read_catalog(tree)
    except InputError as error:
        good = plan(tree, catalog=survey_catalog(tree))
        raise InputError(*error.problems, *good.all_problems) from None
    if catalog.configs and not catalog.problems:
        problems += idle_fleets(tree, settings, catalog.labels)
    sources: list[LaunchSource] = [
        RecipeSource(recipes, Inputs(tree), LaunchFiles(Versioned(tree)), settings),
        scripts or Scripts(tree),
    ]
    points = resolve(
        catalog, settings, sources, keys, filters or Filters(), overrides or Overrides()
    )
    return Plan(tuple(points), tuple(problems), tuple(recipes.idle_globs(catalog.documents)))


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
    points = plan(DiskTree(root), keys, filters, overrides).checked(warn)
    return added_since(root, since, points) if since else points
