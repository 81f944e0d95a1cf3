"""Sets a stored result against what its GPUs could do at best."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tokendyno.analysis.limits import shares_of
from tokendyno.base.tree import DiskTree
from tokendyno.catalog.settings import read_settings
from tokendyno.catalog.weights import find_shape
from tokendyno.model.hardware import limits_of
from tokendyno.model.result import Result

_UNTOLD = {"kv-cache-dtype": "fp8"}  # The least that a cache takes, where a row won't say.


def limits_reached(root: Path, result: Result, row: Mapping[str, Any]) -> dict[str, Any] | None:
    """Its shares of bandwidth and compute, and which binds. None where something is unknown."""
    series = result.at.series
    if not (result.valid and (gpu := limits_of(series.hw)) and row.get("model")):
        return None
    fleet = read_settings(DiskTree(root)).fleet_of(row.get("runner") or series.hw)
    if not (shape := find_shape(str(row["model"]), fleet, root)):
        return None
    told = row.get("settings") if row.get("client") == "tokendyno" else None
    shares = shares_of(shape.served(series.precision, told or _UNTOLD), gpu, result)
    return {**shares._asdict(), "binds": shares.binding} if shares else None
