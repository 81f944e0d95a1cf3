"""The shape of a master file's config, in each form that InferenceX has used.

Rules that span several fields are in `catalog.rules`.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from tokendyno.base.yaml.schema import Schema
from tokendyno.model.case import AGENTIC, FIXED
from tokendyno.model.images import ENDPOINT, host_of, is_endpoint
from tokendyno.model.workload import DATASET, UNKNOWN

EARLIER_FIXED = "seq-len-configs"


def _no_boolean(value: Any) -> Any:
    # pydantic would read true as 1. As text it is refused.
    return str(value).lower() if isinstance(value, bool) else value


def _named(value: Any) -> Any:
    if isinstance(value, str):
        return None if value in ("", "none") else {"name": value}
    return value


Count = Annotated[int, Field(gt=0, lt=2**31), BeforeValidator(_no_boolean)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Component(Schema):
    name: Name
    version: Name | None = None


class Parallelism(Schema):
    ep: Count | None = Field(None, description="Expert parallel size; above 1 turns it on.")
    pp: Count = Field(1, description="Pipeline parallel size.")
    dp_attn: bool | None = Field(None, description="Data parallel attention over tp GPUs.")
    dcp_size: Count = Field(1, description="Decode context parallel size; it divides tp.")
    pcp_size: Count = Field(1, description="Prefill context parallel size.")


class Workers(Parallelism):
    num_worker: Annotated[int, Field(ge=0, lt=2**31), BeforeValidator(_no_boolean)]
    tp: Count = Field(description="Tensor parallel size of one worker.")
    hardware: Name | None = Field(None, description="Set it on both roles or on neither.")
    additional_settings: list[str] | None = Field(None, description="NAME=VALUE items.")


class Arm(Parallelism):
    tp: Count | None = Field(None, description="Tensor parallel size, for a single node.")
    prefill: Workers | None = None
    decode: Workers | None = None
    spec_decoding: Literal["none", "mtp", "draft_model", "ngram"] = "none"
    conc_list: list[Count] | None = Field(None, description="Concurrencies, in order.")
    conc_start: Count | None = Field(None, description="The start of a range that doubles.")
    conc_end: Count | None = Field(None, description="The range's last concurrency.")
    router: Component | None = None
    kv_p2p_transfer: Name | None = None

    def concurrencies(self, step: int = 2) -> list[int]:
        if self.conc_start and self.conc_end:
            return steps(self.conc_start, self.conc_end, step)
        return list(self.conc_list or ())


class AgenticArm(Arm):
    kv_offloading: Literal["none", "dram"] | None = None
    kv_offload_backend: Annotated[
        Component | None, BeforeValidator(_named, json_schema_input_type=Component | str | None)
    ] = None
    offloading: Literal["none", "cpu", "ssd", "lmcache", "lmcache-mp", "hicache"] | None = Field(
        None, description="The earlier form of kv-offloading and its backend."
    )


class FixedScenario(Schema):
    isl: Count = Field(description="Tokens in a prompt.")
    osl: Count = Field(description="Tokens in a reply.")
    search_space: list[Arm]


class AgenticScenario(Schema):
    dram_utilization: Annotated[float, Field(gt=0, le=1), BeforeValidator(_no_boolean)] | None = (
        Field(None, description="The share of a node's memory for offloaded KV cache.")
    )
    duration: Count | None = Field(None, description="Seconds.")
    search_space: list[AgenticArm]


class DatasetScenario(Schema):
    file: Name = Field(description="A data set: a path from the workspace's root, or hf://.")
    osl: Count = Field(description="The most tokens in a reply that has no cap of its own.")
    max_model_len: Count | None = Field(None, description="By default, the engine's own.")
    search_space: list[Arm]


Scenario = FixedScenario | AgenticScenario | DatasetScenario


class Scenarios(Schema):
    fixed_seq_len: list[FixedScenario] | None = None
    agentic_coding: list[AgenticScenario] | None = None
    dataset: list[DatasetScenario] | None = None


class Config(Schema):
    image: Name = Field(
        description="A container image, conda:SPEC, pip:REQUIREMENT, endpoint:URL or host."
    )
    model: Name
    model_prefix: Name = Field(description="The model's short name.")
    runner: Name = Field(description="A runner label. It starts with the hardware's name.")
    precision: Name
    framework: Name
    multinode: bool = False
    disagg: bool = False
    router: Component | None = None
    kv_p2p_transfer: Name | None = None
    scenarios: Scenarios | None = None
    seq_len_configs: list[FixedScenario] | None = Field(
        None, description="The earlier form of scenarios.fixed-seq-len."
    )

    @model_validator(mode="before")
    @classmethod
    def _needs_no_hardware(cls, written: Any) -> Any:
        """What an endpoint runs on is its owner's business, so its host names its series."""
        image = written.get("image") if isinstance(written, dict) else None
        if not (isinstance(image, str) and is_endpoint(image)):
            return written
        unknown = {"runner": ENDPOINT, "precision": UNKNOWN, "framework": host_of(image) or UNKNOWN}
        return unknown | written

    def arms(self) -> Iterator[tuple[tuple[str | int, ...], Scenario, Arm]]:
        """Each arm with the keys that lead to it and its scenario; fixed lengths come first."""
        scenarios = self.scenarios or Scenarios()
        lists: dict[tuple[str, ...], Sequence[Scenario] | None] = {
            (EARLIER_FIXED,): self.seq_len_configs,
            ("scenarios", FIXED): scenarios.fixed_seq_len,
            ("scenarios", AGENTIC): scenarios.agentic_coding,
            ("scenarios", DATASET): scenarios.dataset,
        }
        for keys, listed in lists.items():
            for n, scenario in enumerate(listed or ()):
                for m, arm in enumerate(scenario.search_space):
                    yield (*keys, n, "search-space", m), scenario, arm


def steps(start: int, end: int, step: int) -> list[int]:
    """A range that multiplies by `step`, and always ends on `end`."""
    values = []
    while start < end:
        values.append(start)
        start *= step
    return [*values, end]
