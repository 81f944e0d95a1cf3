"""Recipes as a source of launches: a case's servers, its workload and its eval."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from tokendyno.base.errors import InputError, Problem
from tokendyno.catalog.settings import Settings
from tokendyno.model.case import AGENTIC, Case, Declared
from tokendyno.model.images import ENDPOINT, HOST, is_endpoint
from tokendyno.model.passmark import PassMarks
from tokendyno.model.point import Launch, Point, Server
from tokendyno.plan import checks
from tokendyno.plan.inputs import Inputs
from tokendyno.plan.launch_files import LaunchFiles
from tokendyno.plan.named import texts_in
from tokendyno.plan.names import case_names
from tokendyno.plan.overrides import Overrides
from tokendyno.plan.planned import Planned
from tokendyno.plan.recipes import Recipe, Recipes
from tokendyno.plan.roles import Builder
from tokendyno.plan.server import ServerDraft
from tokendyno.plan.sources import launch_for, planned_for, point_for
from tokendyno.plan.workload import asks_for_eval, eval_of, workload_settings


@dataclass(frozen=True)
class RecipeSource:
    recipes: Recipes
    inputs: Inputs
    files: LaunchFiles
    settings: Settings
    pass_marks: PassMarks

    def planned(
        self, declared: Declared, overrides: Overrides, gpus_per_node: int | None
    ) -> Planned | None:
        case, recipe = declared.case, self._recipe_for(declared.config)
        base = [self.recipes.by_name[ENDPOINT]] * is_endpoint(case.image)
        lineage = [*base, *(self.recipes.lineage(recipe) if recipe else ())]
        if not lineage or self.settings.fleet_for(case).uses_launchers:
            return None
        recipe = lineage[-1]
        builder = Builder(case, lineage, self.recipes, self.inputs, overrides, gpus_per_node)
        names = case_names(case, for_eval=False, profile=overrides.profile)
        layers = builder.layers(names)
        workload = workload_settings(declared, layers, self.inputs, overrides.request_rate)
        if workload.trace:
            builder.problems += self.inputs.trace_problems(
                workload.trace, workload.trace_block_size
            )
        builder.problems += checks.conflicts(case, workload, recipe)
        built = builder.servers(names)
        builder.warnings += checks.bare_speculation(case, workload, recipe)
        for server, draft in built:
            builder.problems += checks.short_context(declared, workload, draft, recipe)
            builder.problems += checks.too_many_gpus(
                declared, checks.gpus_taken(draft, recipe), gpus_per_node
            )
            builder.problems += checks.unjoined_nodes(declared, server, recipe)
            builder.warnings += checks.other_gpu_count(declared, server, draft, recipe)
            builder.warnings += checks.contradictions(draft, recipe)
        launch = self._launch(case, built, workload.tokenizer)
        builder.warnings += checks.other_speculation(declared, launch.servers, recipe)
        skip = None
        if case.scenario == AGENTIC and not workload.data:
            skip = "its recipe names no trace to replay; add workload: {trace: FILE}"
        evaluated = not skip and asks_for_eval(layers, declared.run_eval)
        return planned_for(
            declared,
            point_for(case, launch=launch, workload=workload),
            eval=self._eval_point(declared, builder, workload.tokenizer) if evaluated else None,
            recipe=recipe.name,
            recipe_files=tuple(sorted(builder.used)),
            skip=skip,
            problems=tuple(builder.problems),
            warnings=tuple(builder.warnings),
        )

    def _eval_point(
        self, declared: Declared, builder: Builder, tokenizer: str | None
    ) -> Point | None:
        case = builder.case
        names = case_names(case, for_eval=True)
        layers = builder.layers(names)
        if not asks_for_eval(layers, marked=True):
            return None
        settings = eval_of(layers, self.inputs, case.model_prefix, self.pass_marks)
        built = builder.servers(names)
        for _, draft in built:
            builder.warnings += checks.short_eval_context(declared, draft, builder.lineage[-1])
        context = checks.context_of((draft for _, draft in built), builder.lineage[-1])
        settings = replace(settings, context=context)
        return point_for(case, launch=self._launch(case, built, tokenizer), eval=settings)

    def _launch(
        self, case: Case, built: list[tuple[Server, ServerDraft]], tokenizer: str | None
    ) -> Launch:
        mounts = self.settings.fleet_of(case.runner).mounts
        servers = []
        for server, _ in built:
            names = filter(None, (case.model, server.image or case.image, tokenizer))
            # Weights are staged by an absolute path, which must mean the same in every clone.
            paths = (name for name in names if name != HOST and not name.startswith(("/", "~")))
            sources = self.files.named_by(texts_in(server), paths, mounts)
            servers.append(replace(server, sources=sources))
        return launch_for(case, servers=tuple(servers))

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


def passed_over(
    recipes: Recipes, settings: Settings, points: Iterable[Planned]
) -> Iterator[Problem]:
    """A launcher starts a config's script, and knows nothing of its recipe."""
    for key, case in {planned.config: planned.point.case for planned in points}.items():
        if settings.fleet_for(case).uses_launchers:
            runner = case.runner
            message = f'it is not used for {key}, since the fleet of "{runner}" runs its script.'
            yield from (recipe.problem(message, "configs") for recipe in recipes.serving(key))
