"""Names a config's arms, as in "TP4 EP4 DPA (8192/1024)", so that two revisions' can be paired."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec.structs import asdict

from tokendyno.base.data import dig
from tokendyno.model.case import Case
from tokendyno.plan.options import word
from tokendyno.plan.planned import Planned

# What all arms of a config have alike.
CONFIG_FIELDS = ("image", "model", "model_prefix", "runner", "precision", "framework", "disagg")
# What changes about an arm while it stays the same arm.
_DETAILS = ("router", "kv_p2p_transfer", "kv_offload_backend", "dram_utilization", "duration")

ArmName = tuple[str, str]  # Its topology and its workload.


def arm_name(case: Case) -> ArmName:
    at = case.coordinates
    method = case.spec_decoding if case.spec_decoding != "none" else None
    parts = at.topology.name, dig(case.kv_offload_backend, "name"), method
    return " ".join(filter(None, parts)), at.workload.name


def by_arm(points: Iterable[Planned]) -> dict[ArmName, dict[int, list[Planned]]]:
    """Points by arm and concurrency. Arms that differ only in their details share a name."""
    arms: dict[ArmName, dict[int, list[Planned]]] = {}
    for planned in points:
        case = planned.point.case
        arms.setdefault(arm_name(case), {}).setdefault(case.conc, []).append(planned)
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


def named(arms: Sequence[ArmName]) -> str:
    """Several arms in few words: "TP4, TP8 (1024/1024, 8192/1024)"."""
    by_topology: dict[str, list[str]] = {}
    for topology, workload in arms:
        by_topology.setdefault(topology, []).append(workload)
    topologies: dict[str, list[str]] = {}
    for topology, workloads in by_topology.items():
        topologies.setdefault(", ".join(workloads), []).append(topology)
    return "; ".join(f"{', '.join(each)} ({workloads})" for workloads, each in topologies.items())
