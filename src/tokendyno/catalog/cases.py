"""Expands a catalog's configs into cases: one arm at one concurrency."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from tokendyno.catalog.evalmarks import marked_for_eval
from tokendyno.catalog.filters import Filters
from tokendyno.catalog.keys import select
from tokendyno.catalog.load import Catalog
from tokendyno.catalog.master import (
    AgenticArm,
    AgenticScenario,
    Arm,
    Config,
    DatasetScenario,
    Scenario,
    Workers,
)
from tokendyno.model.case import AGENTIC, Case, Declared
from tokendyno.model.topology import Pool
from tokendyno.model.workload import DATASET

AGENTIC_SECONDS = 3600
_EARLIER_SECONDS = 1800  # The default while arms still had `offloading`.


def cases(
    catalog: Catalog, keys: Sequence[str] = (), filters: Filters | None = None
) -> list[Declared]:
    """The cases of the configs that keys or globs name, or of all, with their eval marks.

    A node filter only picks configs here: a point belongs to its label, not to one node.
    """
    filters = filters or Filters()
    text = filters.runner_node_filter
    found = [
        declared
        for key in selected(catalog, keys, filters)
        if not text or nodes_of(catalog, key, text)
        for _, own in arm_cases(catalog, key, filters)
        for declared in own
    ]
    marked = marked_for_eval([declared.case for declared in found], filters)
    return [
        replace(declared, run_eval=True) if n in marked else declared
        for n, declared in enumerate(found)
        if n in marked or not filters.wants_only_evals
    ]


def selected(catalog: Catalog, keys: Sequence[str], filters: Filters) -> list[str]:
    """The keys of the good configs that the globs and the filters keep."""
    filters.check_labels(catalog)
    named = select(keys, catalog.documents) if keys else catalog.configs
    return [
        k for k in named if k in catalog.configs and filters.keeps_config(k, catalog.configs[k])
    ]


def nodes_of(catalog: Catalog, key: str, text: str) -> list[str]:
    """The nodes of a config's runner label whose names hold some text."""
    nodes = catalog.runners.labels.get(catalog.configs[key].runner, ())
    return [node for node in nodes if text in node]


def arm_cases(catalog: Catalog, key: str, filters: Filters) -> Iterator[tuple[Arm, list[Declared]]]:
    """Each arm of a config that the filters keep, with its cases."""
    config = catalog.configs[key]
    for keys, scenario, arm in config.arms():
        if concs := filters.concurrencies(scenario, arm):
            file, line = catalog.place(key, *keys)
            first = _case(config, scenario, arm, concs[0], filters.ep(scenario, arm))
            own = (replace(first, conc=conc) for conc in concs)
            dataset = scenario.file if isinstance(scenario, DatasetScenario) else None
            shared = Declared(config=key, file=file, line=line, case=first, dataset=dataset)
            yield arm, [replace(shared, case=case) for case in own]


def _case(config: Config, scenario: Scenario, arm: Arm, conc: int, ep: int) -> Case:
    router = arm.router or config.router
    fields: dict[str, Any] = {}
    if arm.prefill and arm.decode:
        fields |= {"prefill": _pool(arm.prefill), "decode": _pool(arm.decode)}
    else:
        fields |= _sizes(arm) | {"ep": ep}
    if isinstance(scenario, AgenticScenario):
        assert isinstance(arm, AgenticArm)
        fields |= _agentic(scenario, arm)
    elif isinstance(scenario, DatasetScenario):
        fields |= {"scenario": DATASET, "osl": scenario.osl, "context": scenario.max_model_len}
    else:
        fields |= {"isl": scenario.isl, "osl": scenario.osl}
    return Case(
        image=config.image,
        model=config.model,
        model_prefix=config.model_prefix,
        runner=config.runner,
        precision=config.precision,
        framework=config.framework,
        conc=conc,
        spec_decoding=arm.spec_decoding,
        multinode=config.multinode,
        disagg=config.disagg,
        router=router.model_dump(exclude_none=True) if router else None,
        kv_p2p_transfer=arm.kv_p2p_transfer or config.kv_p2p_transfer,
        **fields,
    )


def _sizes(sizes: Arm | Workers) -> dict[str, Any]:
    return {
        "tp": sizes.tp or 0,
        "ep": sizes.ep or 1,
        "pp": sizes.pp,
        "dp_attn": bool(sizes.dp_attn),
        "dcp_size": sizes.dcp_size,
        "pcp_size": sizes.pcp_size,
    }


def _pool(workers: Workers) -> Pool:
    return Pool(
        num_worker=workers.num_worker,
        hardware=workers.hardware,
        additional_settings=tuple(workers.additional_settings or ()),
        **_sizes(workers),
    )


def _agentic(scenario: AgenticScenario, arm: AgenticArm) -> dict[str, Any]:
    earlier = any(other.offloading for other in scenario.search_space)
    offloading: str = arm.kv_offloading or "none"
    backend = arm.kv_offload_backend and arm.kv_offload_backend.model_dump(exclude_none=True)
    if arm.offloading not in (None, "none"):
        offloading, backend = "ssd" if arm.offloading == "ssd" else "dram", {"name": arm.offloading}
    return {
        "scenario": AGENTIC,
        "kv_offloading": offloading,
        "kv_offload_backend": backend,
        "dram_utilization": scenario.dram_utilization,
        "duration": scenario.duration or (_EARLIER_SECONDS if earlier else AGENTIC_SECONDS),
    }
