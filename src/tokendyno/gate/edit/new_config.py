"""Turns the flags of `config add` into a config, taking what they leave out from its key."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tokendyno.base.errors import InputError
from tokendyno.catalog.filters import length_mistakes, lengths_named
from tokendyno.catalog.master import steps
from tokendyno.engines import engine_named
from tokendyno.model.case import FIXED
from tokendyno.model.hardware import hardware_of
from tokendyno.model.images import is_endpoint
from tokendyno.model.workload import DATASET

_KEY = re.compile(
    r"(?P<model_prefix>.+?)-(?P<precision>(?:[a-z]*fp|int|bf|f|q)\d\w*)-(?P<runner>[^-]+)"
    r"-(?P<framework>[^-]+)(?:-.*)?"
)
_USUAL_LENGTHS, _USUAL_OUTPUT = ("1k1k", "8k1k"), 1024
_FIELDS = ("image", "model", "model_prefix", "runner", "precision", "framework")


@dataclass(frozen=True)
class NewConfig:
    """A single-node config with the same arms in each scenario."""

    fields: dict[str, str]  # By their names in the catalog, from `image` to `framework`.
    kind: str  # Of its scenarios.
    scenarios: Sequence[dict[str, object]]  # Each less its search space.
    arms: Sequence[dict[str, object]]


def key_and_fields(
    key: str | None, given: Mapping[str, str | None], engine: str = ""
) -> tuple[str, dict[str, str]]:
    """A key is `<model-prefix>-<precision>-<hw>-<framework>`, so either gives the other."""
    if is_endpoint(given["image"] or ""):
        return _of_endpoint(key, given)
    named = found.groupdict() if (found := _KEY.fullmatch(key or "")) else {}
    framework = given["framework"] or named.setdefault("framework", engine)
    if engine and engine_named(framework) != engine:
        raise InputError(f"--command starts {engine}, and the config is for {framework}. Fix one.")
    fields = {n.replace("_", "-"): (given[n] or named.get(n, "")).strip() for n in _FIELDS}
    if missing := [f"--{name}" for name, value in fields.items() if not value]:
        form = (
            "A key of the form PREFIX-PRECISION-HW-FRAMEWORK, as in qwen3-fp8-h100-vllm, sets them."
        )
        raise InputError(f"The config needs {', '.join(missing)}.", *([] if found else [form]))
    parts = (fields["model-prefix"], fields["precision"], hardware_of(fields["runner"]))
    return key or "-".join([*parts, fields["framework"]]), fields


def _of_endpoint(key: str | None, given: Mapping[str, str | None]) -> tuple[str, dict[str, str]]:
    if not (key and given["model"]):
        raise InputError("An endpoint's config needs a key, and the --model that it serves.")
    named = {**given, "model_prefix": given["model_prefix"] or given["model"].rpartition("/")[2]}
    return key, {name.replace("_", "-"): value for name in _FIELDS if (value := named[name])}


def scenarios_from(
    lengths: Sequence[str] | None, dataset: str | None, osl: int | None, context: int | None
) -> tuple[str, list[dict[str, object]]]:
    if (dataset and lengths) or (osl and not dataset):
        raise InputError("Give either --seq-lens, or --dataset with any --osl.")
    if not dataset:
        return FIXED, [{"isl": i, "osl": o} for i, o in lengths_from(lengths or _USUAL_LENGTHS)]
    fields = {"file": dataset, "osl": osl or _USUAL_OUTPUT, "max-model-len": context}
    return DATASET, [{name: value for name, value in fields.items() if value}]


def lengths_from(names: Sequence[str]) -> list[tuple[int, int]]:
    if mistakes := length_mistakes(_items(names)):
        raise InputError(*mistakes)
    return list(dict.fromkeys(filter(None, map(lengths_named, _items(names)))))


def concurrency_from(
    values: Sequence[str], start: int | None, end: int | None
) -> dict[str, object]:
    """An arm's fields for a list of concurrencies, or for a range such as 4-64."""
    items = _items(values)
    if bool(items) == bool(start or end) or bool(start) != bool(end):
        raise InputError(
            "Give --conc as a range such as 4-64 or a list, or --conc-start and --conc-end."
        )
    if len(items) == 1 and (found := re.fullmatch(r"(\d+)(?:-|\.\.|:)(\d+)", items[0])):
        start, end = int(found[1]), int(found[2])
        if not 0 < start <= end:
            raise InputError(f"--conc: {items[0]} must rise, from 1 or more. Write 4-64.")
    elif items:
        if wrong := [item for item in items if not item.isdecimal()]:
            raise InputError(f'--conc: "{wrong[0]}" is not a number. Write 4-64, or 4 8 16.')
        return {"conc-list": list(dict.fromkeys(map(int, items)))}
    return {"conc-start": start, "conc-end": end}


def _items(values: Sequence[str]) -> list[str]:
    return [item for value in values for item in re.split(r"[,\s]+", value) if item]


def concurrencies_in(values: Sequence[str]) -> list[int]:
    fields: dict[str, Any] = concurrency_from(values, None, None)
    return list(fields.get("conc-list") or steps(fields["conc-start"], fields["conc-end"], 2))
