"""Reads a workspace's pass marks: its own, and those that InferenceX keeps beside its evals."""

from typing import Annotated

from pydantic import ConfigDict, Field

from tokendyno.base.tree import Tree
from tokendyno.base.yaml.document import read_yaml
from tokendyno.base.yaml.schema import Schema
from tokendyno.catalog.settings import Settings
from tokendyno.model.passmark import PassMarks

_FILES = ("utils/evals/thresholds.yaml", "utils/evals/thresholds.json")

_ByTask = dict[str, Annotated[float, Field(ge=0, le=1)]]


class _Thresholds(Schema):
    model_config = ConfigDict(extra="ignore")

    default: _ByTask = {}
    models: dict[str, _ByTask] = {}


def read_pass_marks(tree: Tree, settings: Settings) -> PassMarks:
    """InferenceX's file has marks by model, or in its earlier form, one for each task."""
    if not (file := next(filter(tree.size, _FILES), None)):
        return PassMarks(settings.pass_marks)
    document = read_yaml(tree, file)
    if isinstance(data := document.data, dict) and not data.keys() & _Thresholds.model_fields:
        return PassMarks(settings.pass_marks, document.validate(_ByTask))
    thresholds = document.validate(_Thresholds)
    return PassMarks(settings.pass_marks, thresholds.default, thresholds.models)
