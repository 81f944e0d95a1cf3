"""Reads the numbers and switches of a recipe once their templates are filled in."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from tokendyno.plan.layers import Key, Layer

_COUNT = Annotated[int, Meta(ge=0)], "a whole number of 0 or more"
_POSITIVE_COUNT = Annotated[int, Meta(ge=1)], "a whole number of 1 or more"
_POSITIVE = Annotated[float, Meta(gt=0, le=1e12)], "a number above 0"
_SWITCH = bool, "true or false"
_TEXT = Annotated[str, Meta(min_length=1)], "text"

_KINDS: dict[str, tuple[Any, str]] = {
    "requests": _POSITIVE_COUNT,
    "warmup": _COUNT,
    "range_ratio": (Annotated[float, Meta(gt=0, le=1)], "a number above 0 and at most 1"),
    "chat_template": _SWITCH,
    "request_rate": _POSITIVE,
    "burstiness": _POSITIVE,
    "prefix_len": _COUNT,
    "seed": _COUNT,
    "extra_body": (dict[str, Any], "a mapping"),
    "trace_speed": _POSITIVE,
    "enabled": _SWITCH,
    "limit": _POSITIVE_COUNT,
    "max_tokens": _POSITIVE_COUNT,
    "pass_mark": (Annotated[float, Meta(ge=0, le=1)], "a number from 0 to 1"),
    "timeout": _POSITIVE,
    "workers": _COUNT,
    "gpus": _COUNT,
}
_WORDS = {"yes": True, "on": True, "no": False, "off": False}


def read_field(layer: Layer, block: object, name: str, *keys: Key) -> Any:
    """A field of a block in its own type, or None where it is unset or a mistake."""
    key = name.replace("_", "-")
    value = layer.render(getattr(block, name), *keys, key)
    if value is None:
        return None
    kind, wanted = _KINDS.get(name, _TEXT)
    if kind is bool:
        value = _WORDS.get(str(value).lower(), value)
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        layer.mistake(f'"{key}" is {value}. Make it {wanted}.', *keys, key)
        return None
