"""Takes a new config's settings from vLLM's official recipe for its model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tokendyno.base.errors import InputError
from tokendyno.gate.edit.pasted import Serving, serving_of
from tokendyno.gate.official.vllm import VllmRecipes
from tokendyno.model.case import Case


def official_serving(folder: Path, fields: Mapping[str, str], arm: Mapping[str, Any]) -> Serving:
    """`fields` and `arm` are by their names in the catalog."""
    if fields["framework"] != "vllm":
        raise InputError("--from-recipe reads vLLM's recipes. For another engine, give --command.")
    named: dict[str, Any] = {name.replace("-", "_"): value for name, value in fields.items()}
    case = Case(**named, conc=1, ep=arm.get("ep", 1), dp_attn=arm.get("dp-attn", False))
    if not (recipe := VllmRecipes(folder).of(case)):
        raise InputError(f"{folder} has no recipe for {case.model}. Give --command instead.")
    flags = {name: value for name, value in recipe.required.items() if name.startswith("-")}
    words = [word for name, value in flags.items() for word in filter(None, (name, value))]
    env = {name: value for name, value in recipe.required.items() if name not in flags}
    return serving_of("vllm", words, env)
