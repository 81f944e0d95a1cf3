"""Builds small catalogs for tests, from Python values."""

import yaml

from support.harness import write

MASTER = "configs/nvidia-master.yaml"
RUNNERS = "configs/runners.yaml"


def arm(**fields):
    """A mapping with dashes for underscores. A field that is None is left out."""
    return {name.replace("_", "-"): value for name, value in fields.items() if value is not None}


def roles(prefill=None, decode=None, **fields):
    """A multi-node arm."""
    workers = arm(num_worker=1, tp=8, ep=1, dp_attn=False)
    return arm(prefill=workers | (prefill or {}), decode=workers | (decode or {}), **fields)


def fixed(*arms, isl=8192, osl=1024):
    return {"fixed-seq-len": [arm(isl=isl, osl=osl, search_space=list(arms))]}


def agentic(*arms, **fields):
    return {"agentic-coding": [arm(search_space=list(arms), **fields)]}


def config(scenarios, **fields):
    usual = {
        "image": "engine:v1",
        "model": "org/Model",
        "model_prefix": "m",
        "runner": "b200",
        "precision": "fp8",
        "framework": "vllm",
        "multinode": False,
    }
    return arm(**usual | fields, scenarios=scenarios)


def write_catalog(root, configs, runners=None):
    files = {MASTER: configs} | ({RUNNERS: runners} if runners else {})
    return write(root, {name: yaml.dump(data, sort_keys=False) for name, data in files.items()})
