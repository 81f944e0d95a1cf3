"""One arm of one config at one concurrency: the catalog's share of a point.

Fields at their default are neither stored nor hashed, so a new field with a default changes
no fingerprint. Never change a default.
"""

from typing import Any

from msgspec import Struct

FIXED = "fixed-seq-len"
AGENTIC = "agentic-coding"
CONTEXT_MARGIN = 256


class Value(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The base of everything that is hashed or stored."""


class Pool(Value, frozen=True, kw_only=True):
    """The prefill or the decode workers of a multi-node arm."""

    num_worker: int
    tp: int
    ep: int = 1
    pp: int = 1
    dp_attn: bool = False
    dcp_size: int = 1
    pcp_size: int = 1
    hardware: str | None = None
    additional_settings: tuple[str, ...] = ()

    @property
    def gpus_per_worker(self) -> int:
        return self.tp * self.pp * self.pcp_size

    @property
    def gpus(self) -> int:
        return self.num_worker * self.gpus_per_worker


class Case(Value, frozen=True, kw_only=True):
    image: str
    model: str
    model_prefix: str
    runner: str
    precision: str
    framework: str
    conc: int
    scenario: str = FIXED
    isl: int | None = None
    osl: int | None = None
    tp: int = 0  # 0 for multi-node, where `prefill` and `decode` say it.
    ep: int = 1
    pp: int = 1
    dp_attn: bool = False
    dcp_size: int = 1
    pcp_size: int = 1
    spec_decoding: str = "none"
    multinode: bool = False
    disagg: bool = False
    prefill: Pool | None = None
    decode: Pool | None = None
    router: dict[str, Any] | None = None
    kv_p2p_transfer: str | None = None
    kv_offloading: str = "none"
    kv_offload_backend: dict[str, Any] | None = None
    dram_utilization: float | None = None
    duration: int | None = None  # Seconds, for an agentic scenario.

    @property
    def hw(self) -> str:
        return hardware_of(self.runner)

    @property
    def gpus(self) -> int:
        """The GPUs that per-GPU figures divide by."""
        if self.prefill and self.decode:
            return self.prefill.gpus + self.decode.gpus
        return self.tp * self.pp * self.pcp_size

    @property
    def max_model_len(self) -> int | None:
        if self.isl is None or self.osl is None:
            return None
        return self.isl + self.osl + CONTEXT_MARGIN


class Declared(Value, frozen=True, kw_only=True):
    """A case with what stays out of its fingerprint: its name, its place and its eval mark."""

    config: str
    file: str
    line: int  # The arm's.
    case: Case
    run_eval: bool = False


def hardware_of(runner: str) -> str:
    return runner.removeprefix("cluster:").split("-")[0]
