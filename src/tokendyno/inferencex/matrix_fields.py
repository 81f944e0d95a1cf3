"""A row of the matrix: what one job of InferenceX's workflows measures, and how it is printed."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from tokendyno.catalog.cases import AGENTIC_SECONDS
from tokendyno.catalog.master import Arm, Workers
from tokendyno.catalog.runners import Hardware
from tokendyno.model.case import AGENTIC, Case, Declared

DRAM = "total-cpu-dram-gb"

_MOST_DRAM_MIB = 2_861_022  # 3 TB
_SHORT_LENGTHS = {(1024, 1024): "1k1k", (8192, 1024): "8k1k"}


@dataclass(frozen=True, slots=True)
class MatrixRow:
    origin: Declared  # Its arm, at the row's first concurrency.
    concs: tuple[int, ...]  # One, but for a multi-node row.
    shared: dict[str, Any]  # The printed fields that don't depend on concurrency or evals.
    evals: tuple[int, ...] = ()  # The concurrencies that are marked for an eval.

    @property
    def case(self) -> Case:
        return self.origin.case


def shared_fields(case: Case, arm: Arm, hardware: Hardware | None) -> dict[str, Any]:
    """The printed fields that all rows of an arm have. DRAM is None where it can't be known."""
    fields: dict[str, Any] = {
        "image": case.image,
        "model": case.model,
        "model-prefix": case.model_prefix,
        "precision": case.precision,
        "framework": case.framework,
        "runner": case.runner,
        "spec-decoding": case.spec_decoding,
    }
    if arm.prefill and arm.decode:
        fields |= {"prefill": _role(arm.prefill), "decode": _role(arm.decode)}
    else:
        fields |= {"tp": case.tp, "pp": case.pp, "ep": case.ep, "dp-attn": case.dp_attn}
        fields |= {"dcp-size": case.dcp_size, "pcp-size": case.pcp_size}
    if case.scenario == AGENTIC:
        fields |= {"scenario-type": AGENTIC, "duration": AGENTIC_SECONDS}
        fields |= {"kv-offloading": case.kv_offloading, DRAM: dram_gb(case, hardware)}
    else:
        fields |= {"isl": case.isl, "osl": case.osl, "max-model-len": case.max_model_len}
    if case.multinode or case.scenario != AGENTIC:
        fields["disagg"] = case.disagg
    optional = {
        "kv-offload-backend": case.kv_offload_backend,
        "router": case.router,
        "kv-p2p-transfer": case.kv_p2p_transfer,
    }
    return fields | {name: value for name, value in optional.items() if value}


def exp_name(case: Case) -> str:
    """InferenceX's name for the experiment that a case belongs to."""
    if case.isl and case.osl:
        lengths = _SHORT_LENGTHS.get((case.isl, case.osl), f"{case.isl}_{case.osl}")
        return f"{case.model_prefix}_{lengths}"
    backend = case.kv_offload_backend
    offload = [f"kv{case.kv_offloading}-{backend['name']}"] if backend else []
    if case.prefill and case.decode:
        parts = [
            f"{letter}{pool.num_worker}x{pool.tp}"
            + (f"ep{pool.ep}" if pool.ep > 1 else "")
            + ("dpa" if pool.dp_attn else "")
            for letter, pool in (("p", case.prefill), ("d", case.decode))
        ]
        parts += [f"conc{case.conc}", *offload]
    else:
        parts = [f"tp{case.tp}", f"conc{case.conc}", *(offload or ["kvnone"])]
        parts += [f"spec-{case.spec_decoding}"] if case.spec_decoding != "none" else []
    return "_".join([case.model_prefix, *parts])


def _role(workers: Workers) -> dict[str, Any]:
    written = workers.model_dump(by_alias=True, exclude_unset=True)
    sizes = {"pp": workers.pp, "dcp-size": workers.dcp_size, "pcp-size": workers.pcp_size}
    return written | sizes | {"ep": workers.ep or 1, "dp-attn": bool(workers.dp_attn)}


def dram_gb(case: Case, hardware: Hardware | None) -> int | None:
    """One worker's share of its node's memory, in whole decimal GB."""
    if case.kv_offloading != "dram" or case.dram_utilization is None:
        return 0
    if not (hardware and hardware.available_cpu_dram_mib and hardware.gpus_per_node):
        return None
    gpus = case.prefill.gpus_per_worker if case.prefill else case.gpus
    share = Fraction(min(gpus, hardware.gpus_per_node), hardware.gpus_per_node)
    node_bytes = min(hardware.available_cpu_dram_mib, _MOST_DRAM_MIB) * 2**20
    return int(node_bytes * Fraction(str(case.dram_utilization)) * share / 10**9)
