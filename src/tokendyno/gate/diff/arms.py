"""Tells a config's arms apart, and names them as changelogs do: "DEP4 (8k1k)"."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec.structs import asdict

from tokendyno.model.case import Case, Pool
from tokendyno.plan.options import word
from tokendyno.plan.planned import Planned

# What all arms of a config have alike.
CONFIG_FIELDS = ("image", "model", "model_prefix", "runner", "precision", "framework", "disagg")
# What changes about an arm while it stays the same arm.
_DETAILS = ("router", "kv_p2p_transfer", "kv_offload_backend", "dram_utilization", "duration")

Arm = tuple[str, str]  # Its topology and its workload.


def arm_of(case: Case) -> Arm:
    if case.prefill and case.decode:
        pools = (("P", case.prefill), ("D", case.decode))
        topology = " + ".join(f"{p.num_worker}{role} {_topology(p)}" for role, p in pools)
    else:
        topology = _topology(case)
    if case.spec_decoding != "none":
        topology += f" {case.spec_decoding}"
    if case.kv_offloading != "none":
        topology += f" {(case.kv_offload_backend or {}).get('name', case.kv_offloading)}-offload"
    return topology, workload_name(case)


def workload_name(case: Case) -> str:
    if case.isl is None or case.osl is None:
        return case.scenario
    if case.isl % 1024 or case.osl % 1024:
        return f"{case.isl}/{case.osl}"
    return f"{case.isl // 1024}k{case.osl // 1024}k"


def by_arm(points: Iterable[Planned]) -> dict[Arm, dict[int, list[Planned]]]:
    """Points by arm and concurrency. Arms that differ only in their details share a name."""
    arms: dict[Arm, dict[int, list[Planned]]] = {}
    for planned in points:
        case = planned.point.case
        arms.setdefault(arm_of(case), {}).setdefault(case.conc, []).append(planned)
    return arms


def details_of(case: Case) -> dict[str, str]:
    """The fields of an arm that its name leaves out, by their names in the catalog."""
    fields: dict[str, Any] = {name: getattr(case, name) for name in _DETAILS}
    for role, pool in (("prefill", case.prefill), ("decode", case.decode)):
        if pool:
            fields[f"{role} hardware"] = pool.hardware
            settings = (setting.partition("=") for setting in pool.additional_settings)
            fields |= {f"{role} {name}": value for name, _, value in settings}
    return {
        name.replace("_", "-") if name in _DETAILS else name: word(msgspec.to_builtins(value))
        for name, value in fields.items()
        if value is not None
    }


def config_fields(case: Case) -> dict[str, str]:
    fields = asdict(case)
    return {name.replace("_", "-"): word(fields[name]) for name in CONFIG_FIELDS}


def named(arms: Sequence[Arm]) -> str:
    """Several arms in few words: "TP4, TP8 (1k1k, 8k1k)"."""
    by_topology: dict[str, list[str]] = {}
    for topology, workload in arms:
        by_topology.setdefault(topology, []).append(workload)
    topologies: dict[str, list[str]] = {}
    for topology, workloads in by_topology.items():
        topologies.setdefault(", ".join(workloads), []).append(topology)
    return "; ".join(f"{', '.join(each)} ({workloads})" for workloads, each in topologies.items())


def _topology(part: Case | Pool) -> str:
    if part.ep == part.tp > 1:
        name = f"{'D' if part.dp_attn else 'T'}EP{part.tp}"
    else:
        name = f"{'DP' if part.dp_attn else 'TP'}{part.tp}" + f"/EP{part.ep}" * (part.ep > 1)
    sizes = (("PP", part.pp), ("DCP", part.dcp_size), ("PCP", part.pcp_size))
    return name + "".join(f"/{label}{size}" for label, size in sizes if size > 1)
