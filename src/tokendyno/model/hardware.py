"""The GPUs that tokendyno knows, with their power and prices, read from hardware.toml."""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

Basis = Literal["hyperscale", "neocloud", "rent"]


class Gpu(NamedTuple):
    vendor: str
    kw: float
    prices: Mapping[Basis, float]


@cache
def known_gpus() -> Mapping[str, Gpu]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    return {hw: Gpu(**facts) for hw, facts in table.items()}


def prices(basis: Basis, own: Mapping[str, float]) -> dict[str, float]:
    """Dollars per GPU-hour for each `hw`. A workspace's own prices come before the assumptions."""
    return {hw: gpu.prices[basis] for hw, gpu in known_gpus().items()} | dict(own)
