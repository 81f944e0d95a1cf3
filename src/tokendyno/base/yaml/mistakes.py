"""Words pydantic's errors for the person who wrote the YAML: what is wrong, and a likely fix."""

import json
import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from tokendyno.base.errors import did_you_mean

Keys = tuple[str | int, ...]

_KINDS = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "bool": "true or false",
    "string": "text",
    "list": "a list",
    "tuple": "a list",
    "set": "a list",
    "dict": "a mapping",
    "model": "a mapping",
}
_SYNONYMS = {"begin": "start", "min": "start", "stop": "end", "max": "end"}
_BOUNDS = {
    "greater_than": "above {gt}",
    "greater_than_equal": "{ge} or more",
    "less_than": "below {lt}",
    "less_than_equal": "at most {le}",
    "literal_error": "{expected}",
    "enum": "{expected}",
    "string_pattern_mismatch": "text of the form {pattern}",
}


def wants_text(error: ErrorDetails) -> bool:
    """Whether a number or a boolean stands where text is wanted."""
    return error["type"] == "string_type" and isinstance(error["input"], int | float)


def keys_of(error: ErrorDetails, value: Any) -> Keys:
    """The keys that lead to an error's value. pydantic mixes in the names of a union's members."""
    keys = []
    for part in error["loc"]:
        in_list = isinstance(value, list) and isinstance(part, int) and part < len(value)
        if in_list or (isinstance(value, dict) and part in value):
            value = value[part]
            keys.append(part)
    return tuple(keys)


def explain(errors: list[ErrorDetails], value: Any, kind: Any) -> Iterator[tuple[Keys, str]]:
    """A place and a message for each mistake in a value that should have been of some type."""
    groups: dict[Keys, list[ErrorDetails]] = {}
    for error in errors:
        groups.setdefault(keys_of(error, value), []).append(error)
    around = {keys[:n] for keys in groups for n in range(len(keys))}
    meant = set()
    for keys, group in groups.items():
        if group[0]["type"] == "extra_forbidden":
            fields = list(dict.fromkeys(_fields(kind, keys[:-1])))
            close = _closest(str(keys[-1]), fields)
            meant.add((*keys[:-1], close))
            fix = f'Did you mean "{close}"?' if close else f"The fields are {', '.join(fields)}."
            yield keys, f'unknown field "{keys[-1]}". {fix}'
    for keys, group in groups.items():
        missing = [e["loc"][-1] for e in group if e["type"] == "missing"]
        if missing := [name for name in missing if (*keys, name) not in meant]:
            names = ", ".join(f'"{name}"' for name in missing)
            one = len(missing) == 1
            yield keys, f"{names} is missing. Add it." if one else f"{names} are missing. Add them."
        wrong = [e for e in group if e["type"] not in ("missing", "extra_forbidden")]
        if own := [e for e in wrong if not _expected(e)]:
            yield from ((keys, _own_words(e, keys)) for e in own)
        elif len(wrong) == len(group) and keys not in around:
            # Otherwise one member of a union fits the value's shape, and its errors say more.
            yield keys, _mismatch(wrong, keys)


def _closest(name: str, fields: list[str]) -> str | None:
    words = re.split(r"[-_ ]", name.lower())
    reworded = "-".join(_SYNONYMS.get(word, word) for word in words)
    if reworded in fields:
        return reworded
    return next(iter(get_close_matches("-".join(words), fields, n=1)), None)


def _expected(error: ErrorDetails) -> str | None:
    code = error["type"]
    if code in _BOUNDS:
        return _BOUNDS[code].format(**error["ctx"]).replace("'", '"')
    if code.endswith(("_type", "_parsing", "_parsing_size", "_from_float", "_number")):
        return _KINDS.get(code.split("_")[0])
    return None


def _mismatch(errors: list[ErrorDetails], keys: Keys) -> str:
    expected = " or ".join(dict.fromkeys(str(_expected(error)) for error in errors))
    found = errors[0]["input"]
    if found is None:
        return f"{_name(keys)} is empty. Give it {expected}."
    fix = did_you_mean(str(found).lower(), re.findall(r'"([^"]*)"', expected))
    if errors[0]["loc"][-1:] == ("[key]",):
        return f'unknown name "{found}".{fix or f" It must be {expected}."}'
    if expected == "a list":
        fix = (
            ' Start each item with "- ".' if type(found) is dict else " Put it in square brackets."
        )
    elif expected == "a mapping":
        fix = ' Write "name: value" for each of its parts, with no "- " before it.'
    elif expected == "a number" and re.fullmatch(r"\W?[0-9.,]+ ?\W?", str(found)):
        fix = " Write it with a decimal point, and with no unit or separator."
    elif expected == "text" and isinstance(found, dict):
        fix = ' Quote text that holds ": " or starts with "{".'
    return f"{_name(keys)} must be {expected}, not {_shown(found)}.{fix}"


def _own_words(error: ErrorDetails, keys: Keys) -> str:
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"].endswith("too_short") and not error["input"]:
        return f"{_name(keys)} is empty. Give it a value."
    return f"{_name(keys)}: {error['msg'][0].lower()}{error['msg'][1:].rstrip('.')}."


def _name(keys: Keys) -> str:
    if not keys:
        return "this"
    if isinstance(keys[-1], str):
        return f'"{keys[-1]}"'
    return f"item {keys[-1] + 1}" + (f" of {_name(keys[:-1])}" if keys[:-1] else "")


def _shown(value: object) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 60 else f"{text[:57]}..."


def _fields(kind: Any, keys: Keys) -> Iterator[str]:
    """The fields that a type allows in the mapping that the keys lead to."""
    origin, members = get_origin(kind), get_args(kind)
    if origin is None and isinstance(kind, type) and issubclass(kind, BaseModel):
        fields = {field.alias or name: field for name, field in kind.model_fields.items()}
        if not keys:
            yield from fields
        elif keys[0] in fields:
            yield from _fields(fields[str(keys[0])].annotation, keys[1:])
    elif origin is Annotated:
        yield from _fields(members[0], keys)
    elif origin not in (list, tuple, dict):
        for member in members:
            yield from _fields(member, keys)
    elif keys:
        yield from _fields(members[-1 if origin is dict else 0], keys[1:])
