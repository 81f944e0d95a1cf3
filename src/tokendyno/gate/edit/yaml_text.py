"""Sets or removes one value deep in a YAML file, and keeps every other byte."""

import json
import re
from collections.abc import Sequence
from typing import Any

from tokendyno.base.errors import InputError
from tokendyno.base.yaml.spans import Span, column, line_end, line_start, scalar, spans_of
from tokendyno.gate.edit.draft import in_lines_of


def with_value(text: str, path: Sequence[str], value: Any) -> str:
    """Mappings that the path lacks are made."""
    mapping, rest = _deepest(text, path[:-1])
    written = _written(value)
    if not rest and (found := mapping.field(path[-1])) and not found[1].is_alias:
        gap = " " * (text[found[1].start - 1] == ":")
        return text[: found[1].start] + gap + written + text[found[1].end :]
    first, *inner = map(scalar, (*rest, path[-1]))
    if mapping.is_flow:
        field = first + "".join(f": {{{key}" for key in inner) + f": {written}" + "}" * len(inner)
        end = mapping.inner[-1].end if mapping.inner else mapping.end - 1
        return text[:end] + ", " * bool(mapping.inner) + field + text[end:]
    indent = " " * column(text, mapping.inner[0].start)
    lines = "".join(f"\n{indent}{'  ' * depth}{key}:" for depth, key in enumerate([first, *inner]))
    end = line_end(text, mapping.end)
    return text[:end] + in_lines_of(text, f"{lines} {written}") + text[end:]


def without_value(text: str, path: Sequence[str]) -> str:
    mapping, rest = _deepest(text, path[:-1])
    if rest or not (found := mapping.field(path[-1])):
        return text
    if len(mapping.inner) == 2:  # An empty mapping would read as no mapping.
        return without_value(text, path[:-1])
    start, end = found[0].start, found[1].end
    if mapping.is_flow:
        after = re.sub(r"\A\s*,\s*", "", text[end:])
        return (text[:start] if after != text[end:] else text[:start].rstrip(", ")) + after
    return text[: line_start(text, start)] + re.sub(r"\A\r?\n", "", text[line_end(text, end) :])


def _deepest(text: str, path: Sequence[str]) -> tuple[Span, Sequence[str]]:
    """The last mapping on a path that the text has, and the keys that are left."""
    mapping = spans_of(text)
    assert mapping
    for depth, key in enumerate(path):
        if not (found := mapping.field(key)):
            return mapping, path[depth:]
        if found[1].is_alias or not (found[1].inner or found[1].is_flow):
            name = ".".join(path[: depth + 1])
            raise InputError(f'"{name}" is an alias, or is empty. Edit it by hand.')
        mapping = found[1]
    return mapping, ()


def _written(value: Any) -> str:
    if not isinstance(value, str):
        return json.dumps(value)
    return scalar(value, "'" * bool(re.search(r"[,{}\[\]]", value)))
