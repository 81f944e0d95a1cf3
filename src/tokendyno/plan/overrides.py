"""Changes that are tried without editing a file. They make ordinary points."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Overrides:
    image: str | None = None
    args: Mapping[str, Any] = field(default_factory=dict)  # As a recipe's `args`.
    env: Mapping[str, str | None] = field(default_factory=dict)
    conc: int | None = None  # Each arm then gives one point, at this concurrency.
    request_rate: float | None = None
    sizes: Mapping[str, Any] = field(default_factory=dict)  # Of each arm, named as in `Sizes`.
    profile: bool = False
