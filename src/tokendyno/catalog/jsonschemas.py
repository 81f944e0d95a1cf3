"""JSON Schemas of the master and runners files, so that editors check them."""

from typing import Any

from pydantic import TypeAdapter

from tokendyno.catalog.master import Config
from tokendyno.catalog.runners import Labels, Runners

_DRAFT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def master_schema() -> dict[str, Any]:
    keys = {"propertyNames": {"pattern": r"^[^*]+$"}, "patternProperties": {r"^\.": {}}}
    return _DRAFT | TypeAdapter(dict[str, Config]).json_schema() | keys


def runners_schema() -> dict[str, Any]:
    return _DRAFT | TypeAdapter(Runners | Labels).json_schema()
