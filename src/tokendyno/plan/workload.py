"""Builds what is sent to a server, the timed load and the eval, from the layers of a recipe."""

from typing import Any

from tokendyno.model.case import Declared
from tokendyno.model.passmark import PassMarks
from tokendyno.model.point import Eval
from tokendyno.model.workload import WorkloadSettings
from tokendyno.plan.fields import read_field
from tokendyno.plan.inputs import Inputs
from tokendyno.plan.layers import Layer
from tokendyno.plan.options import overlay

REQUESTS_PER_STREAM = 10
WARMUPS_PER_STREAM = 2


def workload_settings(
    declared: Declared, layers: list[Layer], inputs: Inputs, request_rate: float | None
) -> WorkloadSettings:
    """Raises InputError for a data set's mistakes."""
    case, found = declared.case, _merged(layers, "workload", ("trace", "dataset"), inputs)
    if declared.dataset:
        found["dataset"] = inputs.named_at(declared.dataset, declared.file, declared.line)
    if trace := found.get("trace"):
        found["trace_sha256"] = inputs.digest(trace)
    if dataset := found.get("dataset"):
        found["dataset_sha256"] = inputs.dataset_digest(dataset)
    found.setdefault("requests", case.conc * REQUESTS_PER_STREAM)
    found.setdefault("warmup", case.conc * WARMUPS_PER_STREAM)
    for layer in layers:
        if tokenizer := read_field(layer, layer.block, "tokenizer"):
            found["tokenizer"] = None if tokenizer == case.model else tokenizer
    if request_rate is not None:
        found["request_rate"] = float(request_rate)
    return WorkloadSettings(**found)


def asks_for_eval(layers: list[Layer], marked: bool) -> bool:
    """Whether a point gets an eval: as its recipe says, or else as the catalog marks it."""
    said = [read_field(x, x.block.eval, "enabled", "eval") for x in layers if x.block.eval]
    return bool(said[-1]) if said else marked


def eval_of(layers: list[Layer], inputs: Inputs, model: str, marks: PassMarks) -> Eval:
    found = _merged(layers, "eval", ("data",), inputs)
    if data := found.get("data"):
        found["data_sha256"] = inputs.digest(data)
    found.pop("enabled", None)
    if found.get("pass_mark") is None:
        found["pass_mark"] = marks.of_recipe(model, found.get("task", Eval().task))
    return Eval(**found)


def _merged(
    layers: list[Layer], section: str, file_fields: tuple[str, ...], inputs: Inputs
) -> dict[str, Any]:
    """One section's fields over all layers. Some name a file."""
    merged: dict[str, Any] = {}
    for layer in layers:
        block = getattr(layer.block, section)
        for name in sorted(block.model_fields_set) if block else ():
            value = read_field(layer, block, name, section)
            if value and name in file_fields:
                value = inputs.find(value, layer, section, name)
            merged = overlay(merged, {name: value})
    return merged
