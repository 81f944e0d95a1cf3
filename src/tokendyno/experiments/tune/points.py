"""Plans the points of each setting, and finds the space that a request and a recipe give."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from tokendyno.base.data import grouped
from tokendyno.base.errors import InputError, Warn
from tokendyno.base.tree import Snapshot
from tokendyno.catalog.load import read_catalog
from tokendyno.catalog.master import steps
from tokendyno.experiments.tune.aims import Rung
from tokendyno.experiments.tune.space import AS_TODAY, Knob, Setting, Space, knob_of, overrides_for
from tokendyno.model.images import is_endpoint
from tokendyno.model.topology import Sizes
from tokendyno.plan.planned import Planned
from tokendyno.plan.recipes import Recipe, read_recipes
from tokendyno.sweep.control.order import arm_of
from tokendyno.workspace import fitted, plan


class SettingPlanner:
    """It plans one snapshot of the files, so that an edit can't put two servers into one answer."""

    def __init__(
        self,
        root: Path,
        key: str,
        knobs: Sequence[Knob],
        *,
        ladders: bool,
        max_conc: int | None,
        warn: Warn,
    ) -> None:
        self._root, self._tree = root, Snapshot(root)
        self._catalog = read_catalog(self._tree)
        self._ladders, self._max_conc = ladders, max_conc
        self.todays = plan(self._tree, [key], None, None, self._catalog).checked(warn)
        self.config = _only_config(self.todays, key)
        self.space = self._space_of(knobs)
        self.points = cache(self._points)
        self.own = cache(lambda setting: self.planned(self.space.values(setting)))

    def planned(self, values: Mapping[str, Any], conc: int | None = None) -> Sequence[Planned]:
        """Raises InputError for values that certainly can't run."""
        overrides = replace(overrides_for(values), conc=conc)
        found = plan(self._tree, [self.config], None, overrides, self._catalog)
        points = fitted(self._root, found).checked()
        for case in (each.point.case for each in points if overrides.sizes):
            if case.tp % case.ep or case.tp % case.dcp_size:
                raise InputError(f"{case.coordinates.arm}: ep and dcp-size must divide tp.")
        return points

    def _points(self, setting: Setting) -> dict[Rung, Planned]:
        own = self.own(setting)
        if not self._ladders:
            return {
                Rung((self._kind(p), p.point.case.conc), arm_of(p), p.point.case.conc): p
                for p in own
            }
        at = cache(
            lambda conc: {arm_of(p): p for p in self.planned(self.space.values(setting), conc)}
        )
        return {
            Rung(points[0].point.coordinates.workload.name, arm, conc): at(conc)[arm]
            for arm, points in grouped(own, arm_of).items()
            for conc in _ladder([each.point.case.conc for each in points], self._max_conc)
        }

    def _kind(self, planned: Planned) -> Hashable:
        """Equal for an arm in all settings, and for arms that differ only in what is tried."""
        tried = {knob.size: getattr(Sizes(), knob.size) for knob in self.space.knobs if knob.size}
        tried |= {"ep": 1} if "tp" in tried else {}
        case = msgspec.structs.replace(planned.point.case, image="", **tried)
        return planned.point.coordinates.workload.name, case.arm

    def _space_of(self, asked: Sequence[Knob]) -> Space:
        knobs, today = [], []
        for knob in asked or self._suggested():
            if knob.size and self.todays[0].point.case.multinode:
                raise InputError(
                    f"--try {knob.name}: a multi-node arm has its sizes by role. Add arms."
                )
            same = self._places_of_today(knob)
            keeps_today = not same and (not asked or len(knob.values) == 1)
            knobs.append(knob._replace(values=(*knob.values, *[AS_TODAY] * keeps_today)))
            today.append(same[0] if same else len(knob.values) if keeps_today else -1)
        return Space(tuple(knobs), tuple(today))

    def _places_of_today(self, knob: Knob) -> list[int]:
        """It also refuses a knob of which no value can run, as when its name is wrong."""
        same, errors = [], []
        for place, value in enumerate(knob.values):
            overrides = overrides_for({knob.name: value})
            try:
                own = plan(self._tree, [self.config], None, overrides, self._catalog).checked()
            except InputError as error:
                errors.append(error)
                continue
            if [p.fingerprint for p in own] == [p.fingerprint for p in self.todays]:
                same.append(place)
        if len(errors) == len(knob.values):
            raise InputError(str(errors[0]).replace("--arg ", "--try "))
        return same

    def _suggested(self) -> list[Knob]:
        """The `try` of the nearest recipe that has one."""
        recipes, first = read_recipes(self._tree), self.todays[0]
        engines = [each.engine for each in first.point.launch.servers] if first.point.launch else []
        for name in filter(None, [first.recipe, *engines]):
            for recipe in reversed(recipes.lineage(recipes.by_name[name])):
                if knobs := [_knob_in(recipe, *each) for each in recipe.block.try_.items()]:
                    return knobs
        raise InputError(f"Nothing suggests what to try on {self.config}. Give --try NAME=A,B.")


def _knob_in(recipe: Recipe, name: str, values: Sequence[Any]) -> Knob:
    try:
        return knob_of(name, values)
    except ValueError as error:
        raise InputError(recipe.problem(f'"{name}": {error}', "try", name)) from None


def _only_config(points: Sequence[Planned], key: str) -> str:
    configs = {planned.config for planned in points}
    if len(configs) != 1:
        raise InputError(f'"{key}" matches {len(configs)} configs that have points. Name one.')
    if skip := next(filter(None, (planned.skip for planned in points)), None):
        raise InputError(f"{key} cannot run: {skip}")
    if is_endpoint(points[0].point.case.image):
        raise InputError(f'{key} is an endpoint, which its owner starts. Try "tokendyno search".')
    return configs.pop()


def _ladder(concs: Sequence[int], highest: int | None) -> list[int]:
    """An arm's own concurrencies, doubled up to the highest, and one between each two."""
    top = highest or max(concs)
    rungs = sorted({*(conc for conc in concs if conc < top), *steps(min(max(concs), top), top, 2)})
    return sorted({*rungs, *(round(math.sqrt(low * high)) for low, high in pairwise(rungs))})
