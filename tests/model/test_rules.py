"""The rules that have one home, and the tables that must agree with them."""

import ast
from collections import Counter
from typing import get_args

import pytest

from support.harness import ROOT
from support.workspace import counts
from tokendyno.base.secrets import is_secret
from tokendyno.catalog.fleet import Fleet
from tokendyno.model.hardware import needs_gpus
from tokendyno.sweep.executors.registry import EXECUTORS


@pytest.mark.parametrize(
    ("hw", "needs"),
    [("l20", True), ("h100", True), ("mybox", True), ("cpu", False), ("epyc9", False)],
)
def test_hardware_that_names_no_cpu_needs_gpus(hw, needs):
    assert needs_gpus(hw) is needs


def test_a_config_for_an_unlisted_gpu_is_skipped_on_a_machine_with_none(workspace):
    workspace.add(runner="l20", arms=[{"tp": 8}], conc=[1])
    assert counts(workspace.run(env={"CUDA_VISIBLE_DEVICES": ""})) == {"skipped": 1}
    assert not workspace.starts()


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("api-key", "abc", True),
        ("HF_TOKEN", "hf_abc", True),
        ("WANDB_TOKEN", "0123456789abcdef", True),
        ("max-num-batched-tokens", 8192, False),
        ("eos-token", "</s>", False),
        ("pard-token", 128020, False),
    ],
)
def test_a_secret_is_told_from_a_models_token(name, value, secret):
    assert is_secret(name, value) is secret


def test_a_fleet_can_name_every_executor():
    assert set(get_args(Fleet.model_fields["executor"].annotation)) == set(EXECUTORS)


def test_no_two_public_classes_share_a_name():
    modules = (ast.parse(file.read_text()) for file in (ROOT / "src").rglob("*.py"))
    names = Counter(n.name for m in modules for n in m.body if isinstance(n, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and name[0] != "_"] == []
