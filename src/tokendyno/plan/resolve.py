"""From the files of one revision to its points."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from tokendyno.base.errors import InputError, Problem, did_you_mean
from tokendyno.base.git import merge_base
from tokendyno.base.gittree import GitTree
from tokendyno.base.tree import Tree
from tokendyno.catalog.cases import cases
from tokendyno.catalog.filters import Filters
from tokendyno.catalog.load import Catalog, read_catalog, survey_catalog
from tokendyno.catalog.settings import Settings, read_settings
from tokendyno.inferencex.scripts import Scripts
from tokendyno.model.case import AGENTIC, Case, Declared
from tokendyno.model.point import METHOD, Launch, Point
from tokendyno.plan import checks
from tokendyno.plan.inputs import Inputs
from tokendyno.plan.names import case_names
from tokendyno.plan.overrides import Overrides
from tokendyno.plan.planned import Plan, Planned
from tokendyno.plan.recipes import Recipe, Recipes, base_for, read_recipes
from tokendyno.plan.roles import Builder
from tokendyno.plan.workload import asks_for_eval, eval_of, workload_of

__all__ = ["Overrides", "added_since", "current_configs", "plan"]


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
    overrides, scripts = overrides or Overrides(), scripts or Scripts(tree)
    planner = _Planner(catalog, recipes, settings, overrides, Inputs(tree), scripts)
    filters = filters or Filters()
    points = []
    for declared in _overridden(_marked(catalog, keys, filters), overrides):
        planned = planner.planned(declared)
        if filters.no_evals:
            points.append(replace(planned, eval=None))
        elif planned.eval or declared.run_eval or not (filters.evals_only or filters.all_evals):
            points.append(planned)
    return Plan(tuple(points), tuple(problems), tuple(_idle_globs(recipes, catalog)))


def current_configs(tree: Tree) -> dict[str, str]:
    """`Plan.current` of a revision whose mistakes are passed over."""
    return plan(tree, catalog=survey_catalog(tree)).current


def added_since(tree: Tree, ref: str, points: Iterable[Planned]) -> tuple[Planned, ...]:
    """The points that, or whose evals, are not at the merge base with `ref`."""
    known = current_configs(GitTree(tree.root, merge_base(tree.root, ref)))
    return tuple(p for p in points if any(each not in known for each in p.fingerprints))


def _marked(catalog: Catalog, keys: Sequence[str], filters: Filters) -> list[Declared]:
    """The chosen cases, unmarked ones too, since a recipe may still ask for their evals.

    Marks come from the whole catalog, so that `run KEY` makes the evals that `promote` asks for.
    """
    timed = replace(filters, evals_only=False, all_evals=False)
    chosen = cases(catalog, keys, timed)
    if not keys and timed == filters:
        return chosen
    marks = {_identity(each) for each in cases(catalog, (), filters) if each.run_eval}
    return [msgspec.structs.replace(each, run_eval=_identity(each) in marks) for each in chosen]


def _identity(declared: Declared) -> tuple[str, bytes]:
    return declared.config, msgspec.json.encode(declared.case)


def _overridden(declared: list[Declared], overrides: Overrides) -> list[Declared]:
    fields = {"image": overrides.image, "conc": overrides.conc}
    changes = {name: value for name, value in fields.items() if value is not None}
    if not changes:
        return declared
    change = msgspec.structs.replace
    changed = [change(each, case=change(each.case, **changes)) for each in declared]
    if overrides.conc is None:
        return changed
    arms = {_identity(each): each for each in changed}
    return [change(each, run_eval=False) for each in arms.values()]


def _idle_globs(recipes: Recipes, catalog: Catalog) -> Iterator[Problem]:
    for recipe in recipes.by_name.values():
        for index, glob in enumerate(recipe.configs):
            if not any(fnmatchcase(key, glob) for key in catalog.documents):
                fix = did_you_mean(glob, catalog.documents) or " Remove it, or add the config."
                yield recipe.problem(f'"{glob}" matches no config.{fix}', "configs", index)


@dataclass(frozen=True)
class _Planner:
    catalog: Catalog
    recipes: Recipes
    settings: Settings
    overrides: Overrides
    inputs: Inputs
    scripts: Scripts

    def planned(self, declared: Declared) -> Planned:
        case = declared.case
        try:
            recipe = self._recipe_for(declared.config)
            planned = self._by_recipe(declared, recipe) if recipe else self._by_script(declared)
        except InputError as error:
            planned = _planned(declared, Point(case=case, method=METHOD), problems=error.problems)
        crowded = checks.too_many_gpus(declared, case.gpus, self._gpus_per_node(case))
        return replace(planned, problems=tuple(dict.fromkeys((*planned.problems, *crowded))))

    def _recipe_for(self, key: str) -> Recipe | None:
        serving = self.recipes.serving(key)
        if len(serving) > 1:
            first, second = serving[:2]
            message = (
                f'two recipes serve the config {key}: this one, and "{first.name}" at '
                f"{first.file}:{first.line}. Narrow the configs of one."
            )
            raise InputError(second.problem(message, "configs"))
        return serving[0] if serving else None

    def _gpus_per_node(self, case: Case) -> int | None:
        fleet = self.settings.fleet.get(case.runner)
        return (fleet and fleet.gpus_per_node) or self.catalog.gpus_per_node(case.runner)

    def _by_recipe(self, declared: Declared, recipe: Recipe) -> Planned:
        case, per_node = declared.case, self._gpus_per_node(declared.case)
        lineage = self.recipes.lineage(recipe)
        builder = Builder(case, lineage, self.recipes, self.inputs, self.overrides, per_node)
        names = case_names(case, for_eval=False)
        layers = builder.layers(names)
        workload = workload_of(case, layers, self.inputs, self.overrides.request_rate)
        if workload.trace:
            builder.problems += self.inputs.trace_problems(workload.trace)
        built = builder.servers(names)
        builder.warnings += checks.bare_speculation(case, workload, recipe)
        for server, draft in built:
            builder.problems += checks.short_context(declared, workload, draft, recipe)
            builder.problems += checks.too_many_gpus(
                declared, checks.gpus_taken(draft, recipe), per_node
            )
            builder.warnings += checks.other_gpu_count(declared, server, draft, recipe)
            builder.warnings += checks.contradictions(draft, recipe)
        launch = _launch(case, servers=tuple(server for server, _ in built))
        builder.warnings += checks.other_speculation(declared, launch.servers, recipe)
        skip = None
        if case.scenario == AGENTIC and not workload.trace:
            skip = "its recipe names no trace to replay; add workload: {trace: FILE}"
        evaluated = not skip and asks_for_eval(layers, declared.run_eval)
        return _planned(
            declared,
            Point(case=case, method=METHOD, launch=launch, workload=workload),
            eval=self._eval_point(declared, builder) if evaluated else None,
            recipe=recipe.name,
            recipe_files=tuple(sorted(builder.used)),
            skip=skip,
            problems=tuple(builder.problems),
            warnings=tuple(builder.warnings),
        )

    def _eval_point(self, declared: Declared, builder: Builder) -> Point | None:
        case = builder.case
        names = case_names(case, for_eval=True)
        layers = builder.layers(names)
        if not asks_for_eval(layers, marked=True):
            return None
        settings = eval_of(layers, self.inputs, self.settings.pass_marks.get(case.model_prefix))
        built = builder.servers(names)
        for _, draft in built:
            builder.warnings += checks.short_eval_context(declared, draft, builder.lineage[-1])
        launch = _launch(case, servers=tuple(server for server, _ in built))
        return Point(case=case, method=METHOD, launch=launch, eval=settings)

    def _by_script(self, declared: Declared) -> Planned:
        case, found = declared.case, self.scripts.of(declared.case)
        launch = None
        if script := found.script:
            if self.overrides.args or self.overrides.request_rate:
                message = f"{script.path} sets its own flags and load. Edit it, or write a recipe."
                raise InputError(checks.at_arm(declared, message))
            env = {k: v for k, v in {**script.env, **self.overrides.env}.items() if v is not None}
            launch = _launch(case, script=msgspec.structs.replace(script, env=env))
        point = Point(case=case, method=METHOD, launch=launch, sources=dict(found.sources))
        return _planned(declared, point, skip=found.skip and found.skip + _recipe_hint(case))


def _launch(case: Case, **fields: Any) -> Launch:
    return Launch(image=case.image, model=case.model, runner=case.runner, gpus=case.gpus, **fields)


def _planned(declared: Declared, point: Point, **fields: Any) -> Planned:
    place = declared.config, declared.file, declared.line
    return Planned(*place, point, point.fingerprint, **fields)


def _recipe_hint(case: Case) -> str:
    base = base_for(case.framework, case.disagg)
    return f"; under recipes/, add one {f'that extends {base}' if base else 'with a command'}"
