"""One arm of one config at one concurrency: the catalog's share of a point."""

from typing import Any

import msgspec

from tokendyno.model.coordinates import Coordinates, LoadLevel, Series
from tokendyno.model.hardware import hardware_of
from tokendyno.model.topology import SIZES, Pool, Sizes, Topology
from tokendyno.model.value import Value
from tokendyno.model.workload import DATASET, workload_of

FIXED = "fixed-seq-len"
AGENTIC = "agentic-coding"
SCENARIOS = (FIXED, AGENTIC, DATASET)
CONTEXT_MARGIN = 256


class Case(Sizes, frozen=True, kw_only=True):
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
    context: int | None = None  # The tokens that a request of a data set may take.

    @property
    def hw(self) -> str:
        return hardware_of(self.runner)

    @property
    def gpus(self) -> int:
        """The GPUs that per-GPU figures divide by."""
        if self.prefill and self.decode:
            return self.prefill.gpus + self.decode.gpus
        return self.gpus_per_worker

    @property
    def arm(self) -> bytes:
        """Equal for the cases that differ only in their concurrency."""
        return msgspec.json.encode(msgspec.structs.replace(self, conc=0))

    @property
    def coordinates(self) -> Coordinates:
        """As far as the catalog tells. A recipe can change the workload and the load."""
        topology = Topology(
            **{name: getattr(self, name) for name in SIZES},
            prefill=self.prefill,
            decode=self.decode,
            gpus=self.gpus,
            kv_offloading=self.kv_offloading,
        )
        return Coordinates(
            model=self.model_prefix,
            series=Series(self.hw, self.framework, self.precision, self.spec_decoding),
            workload=workload_of(self.isl, self.osl, self.scenario),
            topology=topology,
            load=LoadLevel(self.conc),
        )

    @property
    def max_model_len(self) -> int | None:
        if self.isl is None or self.osl is None:
            return self.context
        return self.isl + self.osl + CONTEXT_MARGIN


class Declared(Value, frozen=True, kw_only=True):
    """A case with what stays out of its fingerprint: its name, its place and its eval mark."""

    config: str
    file: str
    line: int  # The arm's.
    case: Case
    run_eval: bool = False
    dataset: str | None = None  # The file that its scenario names. Only the content is hashed.
