"""From a catalog and the sources of its launches to its points."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from tokendyno.base.data import grouped
from tokendyno.base.errors import InputError
from tokendyno.catalog.cases import cases
from tokendyno.catalog.filters import Filters
from tokendyno.catalog.load import Catalog
from tokendyno.catalog.settings import Settings
from tokendyno.model.case import Case, Declared
from tokendyno.plan import checks
from tokendyno.plan.overrides import Overrides
from tokendyno.plan.planned import Planned
from tokendyno.plan.sources import LaunchSource, planned_for, point_for


def resolve(
    catalog: Catalog,
    settings: Settings,
    sources: Sequence[LaunchSource],
    keys: Sequence[str],
    filters: Filters,
    overrides: Overrides,
) -> Iterator[Planned]:
    """The chosen points, each with its own mistakes. The first source that knows a case wins."""
    for declared in _overridden(_marked(catalog, keys, filters), overrides):
        runner = declared.case.runner
        gpus_per_node = settings.fleet_of(runner).gpus_per_node or catalog.gpus_per_node(runner)
        planned = _from_sources(sources, declared, overrides, gpus_per_node)
        crowded = checks.too_many_gpus(declared, declared.case.gpus, gpus_per_node)
        problems = (*planned.problems, *crowded, *checks.credentials(declared))
        problems += (*checks.unknown_images(declared, planned.point.launch),)
        planned = replace(planned, problems=tuple(dict.fromkeys(problems)))
        if filters.no_evals:
            yield replace(planned, eval=None)
        elif planned.eval or declared.run_eval or not filters.wants_only_evals:
            yield planned


def _from_sources(
    sources: Sequence[LaunchSource],
    declared: Declared,
    overrides: Overrides,
    gpus_per_node: int | None,
) -> Planned:
    try:
        for source in sources:
            if planned := source.planned(declared, overrides, gpus_per_node):
                return planned
    except InputError as error:
        return planned_for(declared, point_for(declared.case), problems=error.problems)
    return planned_for(declared, point_for(declared.case), skip="it needs a recipe to run")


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
    return declared.config, msgspec.json.encode((declared.case, declared.dataset))


def _overridden(declared: list[Declared], overrides: Overrides) -> list[Declared]:
    fields = {"image": overrides.image, "conc": overrides.conc}
    changes = {name: value for name, value in fields.items() if value is not None}
    if not (changes or overrides.sizes):
        return declared
    change = msgspec.structs.replace
    changed = [
        change(each, case=_resized(change(each.case, **changes), overrides.sizes))
        for each in declared
    ]
    if overrides.conc is None and not overrides.sizes:
        return changed
    return [
        change(same[-1], run_eval=overrides.conc is None and any(each.run_eval for each in same))
        for same in grouped(changed, _identity).values()
    ]


def _resized(case: Case, sizes: Mapping[str, Any]) -> Case:
    """Experts that were spread over all of an arm's GPUs stay so."""
    follows = {"ep": sizes["tp"]} if "tp" in sizes and 1 < case.ep == case.tp else {}
    return msgspec.structs.replace(case, **follows | dict(sizes))
