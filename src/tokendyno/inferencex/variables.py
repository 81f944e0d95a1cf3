"""The variables that InferenceX's workflows give a launcher, and through it a script."""

import json
import re
import shlex
from contextlib import suppress
from functools import cache

from tokendyno.base.data import dig
from tokendyno.base.errors import InputError
from tokendyno.base.tree import Tree
from tokendyno.base.yaml.document import read_yaml
from tokendyno.catalog.cases import AGENTIC_SECONDS
from tokendyno.catalog.runners import Hardware
from tokendyno.inferencex.matrix_fields import dram_gb, exp_name
from tokendyno.model.case import AGENTIC, Case
from tokendyno.model.point import RANGE_RATIO_VARIABLE
from tokendyno.model.topology import Pool
from tokendyno.plan.options import word

Variables = dict[str, str]

_WORKFLOWS = {False: "benchmark-tmpl.yml", True: "benchmark-multinode-tmpl.yml"}
_CONSTANTS = {
    RANGE_RATIO_VARIABLE: "0.8",
    "RUN_EVAL": "false",
    "EVAL_ONLY": "false",
    "REQUIRE_POWER": "0",
    "AIPERF_EXPERIMENTAL_FAST": "0",
    **dict.fromkeys(("EVAL_LIMIT", "SWEBENCH_GEN_MODE"), ""),
}
_ON_ONE_NODE = {"AIPERF_FAILED_REQUEST_THRESHOLD": "0.10", "RESULT_DIR": "/workspace/results"}
_DRAM_GB_OF_SEVERAL_NODES = 600  # What that workflow says where a row does not.


def variables_of(case: Case, hardware: Hardware | None) -> Variables:
    """What follows from an arm. What differs between two launches is added at each."""
    is_agentic, backend = case.scenario == AGENTIC, case.kv_offload_backend
    values: dict[str, object] = {
        "MODEL": case.model,
        "MODEL_PREFIX": case.model_prefix,
        "IMAGE": case.image,
        "FRAMEWORK": case.framework,
        "PRECISION": case.precision,
        "RUNNER_TYPE": case.runner,
        "ISL": case.isl or 0,
        "OSL": case.osl or 0,
        "MAX_MODEL_LEN": case.max_model_len or 0,
        "SPEC_DECODING": case.spec_decoding,
        "DISAGG": case.disagg,
        "SCENARIO_TYPE": case.scenario,
        "SCENARIO_SUBDIR": "agentic/" if is_agentic else "fixed_seq_len/",
        "IS_AGENTIC": int(is_agentic),
        "DURATION": case.duration or AGENTIC_SECONDS,
        "KV_OFFLOADING": case.kv_offloading if is_agentic else "",
        "KV_OFFLOAD_BACKEND": backend["name"] if backend else "",
        "KV_OFFLOAD_BACKEND_METADATA": json.dumps(backend) if backend else "",
        "ROUTER_METADATA": json.dumps(case.router) if case.router else "",
        "KV_P2P_TRANSFER": case.kv_p2p_transfer or "",
        "TOTAL_CPU_DRAM_GB": dram_gb(case, hardware) or 0,
    }
    if case.prefill and case.decode:
        values |= {"IS_MULTINODE": True, "CONC": "", "EVAL_CONC": "", "POWER_PRODUCER_SHA": ""}
        values |= _of_role("PREFILL", case.prefill) | _of_role("DECODE", case.decode)
        values |= {} if is_agentic else {"TOTAL_CPU_DRAM_GB": _DRAM_GB_OF_SEVERAL_NODES}
    else:
        values |= _ON_ONE_NODE | {
            "TP": case.tp,
            "PP_SIZE": case.pp,
            "DCP_SIZE": case.dcp_size,
            "PCP_SIZE": case.pcp_size,
            "EP_SIZE": case.ep,
            "DP_ATTENTION": case.dp_attn,
            "GPU_COUNT": case.gpus,
        }
    texts = {n: str(v).lower() if isinstance(v, bool) else str(v) for n, v in values.items()}
    return _CONSTANTS | texts


def of_concurrency(case: Case) -> Variables:
    """Those in which the cases of one arm differ. Several nodes get fixed lengths as CONC_LIST."""
    shares_a_boot = case.multinode and case.scenario != AGENTIC
    return {"EXP_NAME": exp_name(case), "CONC": "" if shares_a_boot else str(case.conc)}


def for_eval(case: Case) -> Variables:
    """An eval is a launch of its own, which times nothing."""
    asked = {"RUN_EVAL": "true", "EVAL_ONLY": "true"}
    return asked | {"EVAL_CONC": str(case.conc)} if case.multinode else asked


def for_weights(path: str) -> Variables:
    """Few scripts read MODEL_PATH, so launchers put staged weights in MODEL too."""
    return {"MODEL": path, "MODEL_PATH": path}


def settings_of(case: Case) -> list[tuple[str, str]]:
    """The roles' additional settings, which the workflow hands to `export`."""
    items = (
        item for pool in (case.prefill, case.decode) if pool for item in pool.additional_settings
    )
    parts = (word.partition("=") for item in items for word in _words(item))
    return [(name, value) for name, equals, value in parts if equals]


def workflow_constants(tree: Tree, *, multinode: bool) -> Variables:
    """What a checkout's own workflow sets alike for every row."""
    path = f".github/workflows/{_WORKFLOWS[multinode]}"
    with suppress(InputError):  # Judging that file is GitHub's job.
        env = dig(read_yaml(tree, path).data, "env") if tree.size(path) else None
        if isinstance(env, dict):
            return {name: word(value) for name, value in env.items() if "${{" not in word(value)}
    return {}


def _of_role(role: str, pool: Pool) -> dict[str, object]:
    values = {
        "NUM_WORKERS": pool.num_worker,
        "TP": pool.tp,
        "PP_SIZE": pool.pp,
        "DCP_SIZE": pool.dcp_size,
        "PCP_SIZE": pool.pcp_size,
        "EP": pool.ep,
        "DP_ATTN": pool.dp_attn,
        "HARDWARE": pool.hardware or "",
    }
    return {f"{role}_{name}": value for name, value in values.items()}


@cache
def _words(item: str) -> list[str]:
    item = re.sub(r"^\s*(\w+)\s*=\s*", r"\1=", item)
    try:
        return shlex.split(item)
    except ValueError:  # A quote that is never closed.
        return [item]
