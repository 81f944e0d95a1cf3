"""Reads a local copy of vllm-project/recipes, and says how it would serve a case."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokendyno.base.errors import InputError
from tokendyno.base.tree import DiskTree
from tokendyno.base.yaml.document import parse_yaml
from tokendyno.gate.official.recipe import OfficialRecipe, mapping_at
from tokendyno.model.case import Case
from tokendyno.plan.options import parse_flags, word
from tokendyno.plan.recipes import dialect_of
from tokendyno.plan.traits import flags_of


class VllmRecipes:
    def __init__(self, folder: Path) -> None:
        self._tree = DiskTree(folder)
        paths = [path for path in self._tree.paths("models") if path.endswith(".yaml")]
        if not paths:
            raise InputError(
                f"{folder} holds no models/*/*.yaml. Name a copy of vllm-project/recipes as "
                'vllm-recipes, or set "recipe-drift: off".'
            )
        self._contents = {path: self._tree.read(path) or b"" for path in paths}
        self._parsed: dict[str, Any] = {}

    def of(self, case: Case) -> OfficialRecipe | None:
        """The recipe that has a variant for a case's model, on its hardware and topology."""
        model = case.model.lower()
        for path, content in self._contents.items():
            recipe = self._read(path) if model.encode() in content.lower() else {}
            default = mapping_at(recipe, "model").get("model_id")
            variants = mapping_at(recipe, "variants") or {"default": {}}
            for variant in (mapping_at(variants, name) for name in variants):
                if str(variant.get("model_id") or default).lower() == model:
                    return self._official(path, recipe, variant, case)
        return None

    def _official(self, path: str, recipe: Any, variant: Any, case: Case) -> OfficialRecipe:
        profile = mapping_at(self._read("taxonomy.yaml"), "hardware_profiles", case.hw)
        # The most general first, so that the GPU's own override wins.
        hardware = [str(profile.get("brand")).lower(), str(profile.get("generation")), case.hw]
        name = f"single_node_{'dep' if case.dp_attn else 'tep' if case.ep > 1 else 'tp'}"
        blocks = [mapping_at(recipe, "model"), self._read(f"strategies/{name}.yaml")]
        for block in (recipe, variant, mapping_at(recipe, "strategy_overrides", name)):
            blocks += _with_overrides(block, hardware)
        optional: dict[str, set[str]] = {}
        for feature in _features(recipe):
            for block in _with_overrides(feature, hardware):
                for key, value in _settings(block).items():
                    optional.setdefault(key, set()).add(value)
        required = {key: value for block in blocks for key, value in _settings(block).items()}
        return OfficialRecipe(path, required, optional, str(recipe.get("guide") or ""))

    def _read(self, path: str) -> Any:
        if path not in self._parsed:
            document = parse_yaml(self._tree.read(path) or b"", str(self._tree.root / path))
            self._parsed[path] = mapping_at(document.data)
        return self._parsed[path]


def _with_overrides(block: Any, hardware: list[str]) -> list[dict[str, Any]]:
    return [block, *(mapping_at(block, "hardware_overrides", name) for name in hardware)]


def _features(recipe: Any) -> Iterator[dict[str, Any]]:
    for name in mapping_at(recipe, "features"):
        yield (feature := mapping_at(recipe, "features", name))
        yield from (mapping_at(feature, "modes", mode) for mode in mapping_at(feature, "modes"))


def _settings(block: dict[str, Any]) -> dict[str, str]:
    settings: dict[str, str] = {}
    for key, value in block.items():
        if re.fullmatch(r"(\w+_)?args", key) and isinstance(value, list):
            settings |= flags_of(parse_flags(map(word, value), dialect_of("vllm")))
        elif re.fullmatch(r"(\w+_)?env", key):
            settings |= {name: word(text) for name, text in mapping_at(value).items()}
    return settings
