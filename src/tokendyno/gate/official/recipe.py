"""What an engine's own recipe says of one case."""

from dataclasses import dataclass
from typing import Any

from tokendyno.base.data import dig


@dataclass(frozen=True)
class OfficialRecipe:
    """Flags and variables by name."""

    file: str
    required: dict[str, str]
    optional: dict[str, set[str]]  # Those of its features, with the values that they may take.
    guide: str


def mapping_at(value: Any, *keys: str) -> dict[str, Any]:
    """The mapping below some keys, or an empty one."""
    return found if isinstance(found := dig(value, *keys), dict) else {}
