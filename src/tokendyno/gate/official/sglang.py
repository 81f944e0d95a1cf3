"""Reads a local copy of sgl-project/sgl-cookbook, and says how it would serve a case."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from tokendyno.base.data import dig
from tokendyno.base.errors import InputError
from tokendyno.base.tree import DiskTree
from tokendyno.base.yaml.document import parse_yaml
from tokendyno.gate.official.recipe import OfficialRecipe, mapping_at
from tokendyno.model.case import Case
from tokendyno.plan.options import parse_flags, word
from tokendyno.plan.recipes import dialect_of
from tokendyno.plan.traits import flags_of

_MODELS = "data/models/generated"


class SglangCookbook:
    def __init__(self, folder: Path) -> None:
        self._tree = DiskTree(folder)
        paths = [path for path in self._tree.paths(_MODELS) if path.endswith(".yaml")]
        if not paths:
            raise InputError(
                f"{folder} holds no {_MODELS}/*/*.yaml. Name a copy of sgl-project/sgl-cookbook as "
                'sglang-cookbook, or set "recipe-drift: off".'
            )
        # Its folders are named for releases, and the latest counts.
        paths.sort(key=lambda path: [int(n) for n in re.findall(r"\d+", path.split("/")[-2])])
        self._contents = {path: self._tree.read(path) or b"" for path in reversed(paths)}
        self._data = cache(lambda path: parse_yaml(self._contents[path], str(folder / path)).data)

    def of(self, case: Case) -> OfficialRecipe | None:
        """What all of a model's settings on its hardware share is required, the rest offered."""
        for path, content in self._contents.items():
            is_named = case.model.lower().encode() in content.lower()
            if engines := _engines_for(case, self._data(path)) if is_named else []:
                each = list(map(_settings, engines))
                optional: dict[str, set[str]] = {}
                for name, value in (item for settings in each for item in settings.items()):
                    optional.setdefault(name, set()).add(value)
                shared = {n: v for n, v in each[0].items() if all(s.get(n) == v for s in each)}
                return OfficialRecipe(path, shared, optional, _parsers(self._data(path)))
        return None


def _engines_for(case: Case, data: Any) -> list[dict[str, Any]]:
    """Those for one node. Only a case that speculates is held to the ones that do."""
    models = (m for family in dig(data, "families") or () for m in dig(family, "models") or ())
    engines = [
        mapping_at(each, "engine")
        for model in models
        for each in dig(model, "hardware", case.hw.upper(), "configurations") or ()
        if mapping_at(each, "engine") and _weights(each, model) == case.model.lower()
    ]
    speculating = [each for each in engines if "--speculative" in str(each.get("extra_args"))]
    return speculating if speculating and case.spec_decoding != "none" else engines


def _weights(configuration: Any, model: Any) -> str:
    return str(dig(configuration, "quantized_model_path") or dig(model, "model_path")).lower()


def _settings(engine: dict[str, Any]) -> dict[str, str]:
    # SGLang's parser completes this flag, which the cookbook cuts short.
    whole = {"--speculative-algo": "--speculative-algorithm"}
    words = (whole.get(each, each) for each in map(word, engine.get("extra_args") or ()))
    variables = {name: word(value) for name, value in mapping_at(engine, "env_vars").items()}
    return flags_of(parse_flags(words, dialect_of("sglang"))) | variables


def _parsers(data: Any) -> str:
    """The flags that its pages offer for a model's attributes."""
    offered = {"tool_parser": "--tool-call-parser", "reasoning_parser": "--reasoning-parser"}
    offered |= {"chat_template": "--chat-template"}
    return " ".join(flag for name, flag in offered.items() if name in str(data))
