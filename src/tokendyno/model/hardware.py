"""Known hardware, from hardware.toml: which names are CPUs or GPUs, their limits and prices."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Literal, NamedTuple

from tokendyno.base.data import table_beside

NVIDIA, AMD, CPU = "nvidia", "amd", "cpu"

Basis = Literal["hyperscale", "neocloud", "rent"]


class PricedGpu(NamedTuple):
    vendor: str
    kw: float
    prices: Mapping[Basis, float]


@cache
def priced_gpus() -> Mapping[str, PricedGpu]:
    return {hw: PricedGpu(**facts) for hw, facts in table_beside(__file__)["gpus"].items()}


def prices(basis: Basis, own: Mapping[str, float]) -> dict[str, float]:
    """Dollars per GPU-hour for each `hw`. A workspace's own prices come before the assumptions."""
    return {hw: gpu.prices[basis] for hw, gpu in priced_gpus().items()} | dict(own)


def hardware_of(runner: str) -> str:
    """The `hw` that a runner label names."""
    return runner.removeprefix("cluster:").split("-")[0]


def family_of(hw: str) -> str | None:
    """CPU, the vendor of a known GPU, or None for a name that says neither."""
    if gpu := priced_gpus().get(hw.lower()):
        return gpu.vendor
    families = table_beside(__file__)["families"].items()
    return next((name for name, pattern in families if re.fullmatch(pattern, hw.lower())), None)


def needs_gpus(hw: str) -> bool:
    return family_of(hw) != CPU


def is_known_gpu(hw: str) -> bool:
    return family_of(hw) not in (CPU, None)


class GpuLimits(NamedTuple):
    memory: float  # Bytes.
    bandwidth: float  # Bytes a second.
    flops: Mapping[int, float]  # By the bits of a number.

    def peak_flops(self, bits: float) -> float:
        """With the narrowest numbers that it has and that hold so many bits."""
        return max(flops for width, flops in self.flops.items() if width >= min(bits, 16))


def limits_of(hw: str) -> GpuLimits | None:
    if not (facts := table_beside(__file__)["limits"].get(hw.lower())):
        return None
    flops = {int(bits): tera * 1e12 for bits, tera in facts["tflops"].items()}
    return GpuLimits(facts["memory"] * 1e9, facts["bandwidth"] * 1e12, flops)
