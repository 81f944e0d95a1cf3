"""Groups items by a key, reaches into nested data, and reads the tables that modules keep."""

import tomllib
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

Key = TypeVar("Key")
Item = TypeVar("Item")


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """The items of each key, both in the order in which they came."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def dig(value: Any, *keys: Any) -> Any:
    """The value deep inside decoded JSON or YAML, or None where the way to it is missing."""
    for key in keys:
        try:
            value = value[key] if isinstance(value, dict | list) else None
        except (LookupError, TypeError):
            return None
    return value


@cache
def table_beside(module_file: str) -> dict[str, Any]:
    """The TOML file that bears a module's name."""
    return tomllib.loads(Path(module_file).with_suffix(".toml").read_text("utf-8"))
