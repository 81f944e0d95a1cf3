"""Reads the numbers and switches of a recipe once their templates are filled in."""

from contextlib import suppress
from typing import Any

import msgspec

from tokendyno.base.flags import Flag, FlaggedField
from tokendyno.model.workload import RECIPE_FIELDS
from tokendyno.plan.layers import Key, Layer


def _field(kind: type, **limits: Any) -> FlaggedField:
    return FlaggedField(kind, Flag(None, "", **limits))


_FIELDS = RECIPE_FIELDS | {
    "enabled": _field(bool),
    "limit": _field(int, least=1),
    "max_tokens": _field(int, least=1),
    "pass_mark": _field(float, least=0, most=1),
    "timeout": _field(float, positive=True),
    "workers": _field(int, least=0),
    "gpus": _field(int, least=0),
}
_WORDS = {"yes": True, "on": True, "no": False, "off": False}


def read_field(layer: Layer, block: object, name: str, *keys: Key) -> Any:
    """A field of a block in its own type, or None where it is unset or a mistake."""
    key = name.replace("_", "-")
    value = layer.render(getattr(block, name), *keys, key)
    if value is None:
        return None
    field = _FIELDS.get(name) or _field(str)
    if field.kind is bool:
        value = _WORDS.get(str(value).lower(), value)
    with suppress(msgspec.ValidationError):
        converted = msgspec.convert(value, field.kind, strict=False)
        if converted != "" and field.flag.allows(converted):
            return converted
    layer.mistake(f'"{key}" is {value}. Make it {field.wanted}.', *keys, key)
    return None
