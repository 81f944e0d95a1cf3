"""Builds a launch: one server, or a server for each role of a multi-node recipe."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tokendyno.base.errors import InputError, Problem
from tokendyno.model.case import Case
from tokendyno.model.images import is_endpoint
from tokendyno.model.point import SERVER, Server
from tokendyno.model.topology import Pool
from tokendyno.plan.fields import read_field
from tokendyno.plan.inputs import Inputs
from tokendyno.plan.layers import Layer, layers_of
from tokendyno.plan.names import pool_names, role_names, version_of
from tokendyno.plan.overrides import Overrides
from tokendyno.plan.recipes import Recipe, Recipes
from tokendyno.plan.server import ServerDraft, draft_of

ROUTER = "router"


@dataclass(frozen=True)
class Shape:
    """A role's size."""

    role: str
    workers: int
    gpus: int
    pool: Pool | None = None
    image: str | None = None


@dataclass
class Builder:
    """Builds the servers of one case, and collects the mistakes and the recipes that it meets."""

    case: Case
    lineage: list[Recipe]
    recipes: Recipes
    inputs: Inputs
    overrides: Overrides
    gpus_per_node: int | None
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    used: set[str] = field(default_factory=set)

    def layers(self, names: Mapping[str, Any], lineage: list[Recipe] | None = None) -> list[Layer]:
        lineage = lineage or self.lineage
        self.used |= {recipe.file for recipe in lineage if not recipe.built_in}
        return layers_of(lineage, names, self.problems)

    def servers(self, names: Mapping[str, Any]) -> list[tuple[Server, ServerDraft]]:
        if is_endpoint(self.case.image):
            return [self._elsewhere(names)]
        shapes = self._shapes(self.layers(names))
        names = {**names, **role_names({shape.role: shape.workers for shape in shapes})}
        return [self._server(shape, names) for shape in shapes if shape.workers]

    def _elsewhere(self, names: Mapping[str, Any]) -> tuple[Server, ServerDraft]:
        """Nothing is started, so only the name of its key is kept."""
        if self.overrides.args or self.overrides.env:
            raise InputError("An endpoint is started by its owner, so it takes no --arg or --env.")
        secrets = tuple(draft_of(self.layers(names), self.inputs).secrets)
        if len(secrets) > 1:
            self._mistake("an endpoint has one key. Name only its variable.", "secrets")
        return Server(argv=(), command=(), secrets=secrets), draft_of([], self.inputs)

    def _server(self, shape: Shape, names: Mapping[str, Any]) -> tuple[Server, ServerDraft]:
        nodes = -(-shape.gpus // self.gpus_per_node) if shape.pool and self.gpus_per_node else 1
        own = {"role": shape.role, "gpus": shape.gpus, "nodes": nodes}
        version = version_of(shape.image or self.case.image)
        layers = self.layers({**names, **pool_names(shape.pool), **own, "version": version})
        if shape.role != SERVER:
            layers = self._role_layers(shape, layers)
        draft = draft_of(layers, self.inputs)
        if shape.gpus:
            draft.override(self.overrides)
        if not draft.command and not self.problems:
            subject = "it" if shape.role == SERVER else f'its role "{shape.role}"'
            self._mistake(f"{subject} starts nothing. Give it extends: vllm, or a command.")
        return draft.server(workers=shape.workers, image=shape.image, **own), draft

    def _role_layers(self, shape: Shape, tops: list[Layer]) -> list[Layer]:
        """What the role extends; then, recipe by recipe, what is shared and what is its own."""
        layers: list[Layer] = []
        base: list[Layer] = []
        for top in tops:
            if shape.gpus:
                layers.append(top)
            if role := top.block.roles.get(shape.role):
                inner = top.inner(role, "roles", shape.role)
                layers += inner.applied()
                if role.extends:
                    base = self.layers(top.names, self._lineage_of(role.extends, inner))
        return base + layers

    def _lineage_of(self, name: str, layer: Layer) -> list[Recipe]:
        if name not in self.recipes.by_name:
            raise InputError(layer.problem(self.recipes.unknown(name), "extends"))
        return self.recipes.lineage(self.recipes.by_name[name])

    def _shapes(self, layers: list[Layer]) -> list[Shape]:
        case = self.case
        pools = {"prefill": case.prefill, "decode": case.decode}
        staffed = {name: pool for name, pool in pools.items() if pool and pool.num_worker}
        roles = _roles_in(layers)
        if not roles:
            if sum(pool.num_worker for pool in staffed.values()) > 1:
                self._mistake("its arm has several workers. Give it roles, or extend vllm-pd.")
            return [Shape(SERVER, 1, case.gpus, next(iter(staffed.values()), None))]
        shapes = [self._shape(name, own, pools.get(name)) for name, own in roles.items()]
        if missing := [name for name in staffed if name not in roles]:
            self._mistake(
                f'its arm has {missing[0]} workers. Add the role "{missing[0]}".', "roles"
            )
        elif (taken := sum(shape.workers * shape.gpus for shape in shapes)) != case.gpus:
            self._mistake(
                f"its roles take {taken} GPUs, but figures would be divided by the arm's "
                f"{case.gpus}. Give the arm prefill and decode, or the roles workers and gpus.",
                "roles",
            )
        return sorted(shapes, key=lambda shape: shape.role == ROUTER)

    def _shape(self, name: str, layers: list[Layer], pool: Pool | None) -> Shape:
        size: dict[str, Any] = {"workers": 1, "gpus": 0}
        if pool:
            size = {"workers": pool.num_worker, "gpus": pool.gpus_per_worker}
        for layer in layers:
            if name == SERVER or not re.fullmatch(r"[A-Za-z][\w-]*", name):
                layer.mistake(f'a role cannot be named "{name}". Use a word such as "decode".')
            size |= _sizes_in(layer)
        return Shape(name, pool=pool, **size)

    def _mistake(self, message: str, *keys: str) -> None:
        self.problems.append(self.lineage[-1].problem(message, *keys))


def _roles_in(layers: list[Layer]) -> dict[str, list[Layer]]:
    roles: dict[str, list[Layer]] = {}
    for layer in layers:
        for name, role in layer.block.roles.items():
            if role is None:
                roles.pop(name, None)
            else:
                roles.setdefault(name, []).append(layer.inner(role, "roles", name))
    return roles


def _sizes_in(layer: Layer) -> dict[str, Any]:
    fields = {name: read_field(layer, layer.block, name) for name in ("workers", "gpus", "image")}
    return {name: value for name, value in fields.items() if value is not None}
