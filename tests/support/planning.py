"""A workspace of one config, for tests of recipes."""

import textwrap

import yaml

from support.harness import write
from tokendyno.base.tree import DiskTree
from tokendyno.plan.display import shown_launch
from tokendyno.workspace import plan


def declare(root, recipe, arm=None, key="m", lengths=(128, 64), **fields):
    """Write the config `key`, and the text `recipe` as the body of the recipe that serves it."""
    space = [{"conc-list": [4]} | (arm or {"tp": 2})]
    scenario = {"isl": lengths[0], "osl": lengths[1], "search-space": space}
    config = {
        "image": "vllm/vllm-openai:v0.25.0",
        "model": "acme/tiny",
        "model-prefix": "tiny",
        "runner": "b200",
        "precision": "fp8",
        "framework": "vllm",
        "multinode": False,
        "scenarios": {"fixed-seq-len": [scenario]},
    } | {name.replace("_", "-"): value for name, value in fields.items()}
    body = textwrap.indent(textwrap.dedent(recipe).strip("\n"), "  ")
    files = {
        "configs/test-master.yaml": yaml.safe_dump({key: config}, sort_keys=False).encode(),
        "recipes/r.yaml": f"r:\n{body}\n  configs: [{key}]\n".encode(),
    }
    return write(root, files)


def planned(root, *args, **fields):
    (point,) = plan(DiskTree(declare(root, *args, **fields))).checked()
    return point


def shown(root, *args, **fields):
    return shown_launch(planned(root, *args, **fields).point.launch)


def command(root, *args, **fields):
    return " ".join(shown(root, *args, **fields)["argv"]) + " "


def mistakes(root, *args, **fields):
    return [str(p) for p in plan(DiskTree(declare(root, *args, **fields))).all_problems]
