"""Probes as a user meets them: in `run`, and then in `show`, `export` and `promote`."""

import json
import os

import pytest

from support import llama
from support.harness import commit, shared, write
from support.slurm import slurm, slurm_cluster  # noqa: F401
from support.workspace import counts, workspace  # noqa: F401

# ruff: noqa: F811

# The fake server never marks an answer, so it scores 0.
QUESTION = json.dumps({"question": "What is 1 + 1?", "answer": "#### 2"})


def with_eval(workspace, pass_mark, **recipe):
    write(workspace.root, {"questions.jsonl": QUESTION})
    settings = {"data": "questions.jsonl", "max-tokens": 2, "pass-mark": pass_mark}
    return workspace.add(conc=(1,), recipe={"eval": settings} | recipe)


def kinds(workspace):
    return [row["kind"] for row in workspace.rows()]


@pytest.mark.alone
def test_real_llama_cpp_is_scored_on_gsm8k_and_its_counters_agree_with_the_client(workspace):
    data = str(shared("data/gsm8k/test.jsonl"))
    workspace.add(conc=(1,), image=llama.IMAGE, model=llama.MODEL, precision=llama.PRECISION)
    workspace.recipes["fake"] = {
        "configs": ["fake"],
        "extends": "llama.cpp",
        "args": {"ctx-size": 1024},
        "workload": {"requests": 2, "warmup": 1},
        "eval": {"data": data, "limit": 2, "max-tokens": 24, "pass-mark": 0},
    }
    workspace.save().run()
    timed, scored = workspace.rows()
    assert timed["server_output_tokens"] == timed["total_output_tokens"]
    assert not {"token-counts", "prefix-hits", "queueing"} & set(timed["warnings"])
    assert timed["energy_reason"] == "This launch has no GPU."
    assert (scored["task"], scored["n_eff"], scored["boot"]) == ("gsm8k", 2, timed["boot"])
    [samples] = workspace.root.glob(".tokendyno/**/samples.jsonl")
    first, second = map(json.loads, samples.read_text().splitlines())
    assert "ducks" in first["question"]
    assert "####" in first["response"] + second["response"]
    assert scored["score"] == (first["score"] + second["score"]) / 2


def test_a_low_score_fails_the_run_and_stops_promotion_until_the_mark_is_met(workspace):
    commit(with_eval(workspace, 0.9).root)
    failed = workspace("run", "--json", status=1)
    assert "gsm8k scored 0.000 on 1 question" in failed.stderr
    refused = workspace("promote", json.loads(failed.stdout)["run"], status=1)
    assert "need a passing eval" in refused.stderr
    workspace.run(status=1)

    commit(with_eval(workspace, 0).root)
    passed = workspace.run()
    assert (counts(passed), len(workspace.starts())) == ({"reused": 1}, 1)
    assert workspace.json("promote", passed["run"])["promoted"]
    assert kinds(workspace) == ["load", "eval"]


def test_evals_can_be_left_out_or_run_alone_and_on_a_server_of_their_own(workspace):
    with_eval(workspace, 0, when=[{"if": "eval", "args": {"log-requests": "asked.log"}}])
    workspace.run("--no-evals")
    assert kinds(workspace) == ["load"]
    workspace.run("--evals-only", "--force")
    assert kinds(workspace) == ["load", "eval"]
    assert "What is 1 + 1?" in (workspace.root / "asked.log").read_text()


def test_broken_questions_are_named_before_any_server_starts(workspace):
    write(with_eval(workspace, 0).root, {"questions.jsonl": f"{QUESTION}\n{{"})
    assert "questions.jsonl:2: " in workspace("run", status=2).stderr
    assert not workspace.starts()


def test_a_queue_is_a_warning_and_warm_ups_stay_out_of_the_servers_counts(workspace):
    workload = {"requests": 4, "warmup": 2}
    workspace.add(conc=(3,), args={"slots": 1}, recipe={"workload": workload})
    assert "ran at most 1 of the 3" in workspace("run").stderr
    [row] = workspace.rows()
    assert (row["server_queue_max"], row["server_running_max"]) == (2, 1)
    assert row["server_prompt_tokens"] == row["total_input_tokens"]
    assert "token-counts" not in row["warnings"]
    assert "no GPU" in workspace("show", row["id"]).stdout


ROLES = "prefill", "decode"
NVIDIA_SMI = """
    #!/bin/sh
    for n in 0 1 2 3; do
        case "$1" in
            *uuid*) echo "$n, GPU-${n}0aa-bbcc, NVIDIA B200, 183359, 580.1" ;;
            *) echo "$n, 0, 0" ;;
        esac
    done
"""


def test_energy_and_counters_come_from_both_nodes_of_a_slurm_job(
    workspace, slurm, nvidia, tmp_path
):
    write(tmp_path, {"bin/nvidia-smi": NVIDIA_SMI})
    (tmp_path / "bin/nvidia-smi").chmod(0o755)
    pools = {role: {"num-worker": 1, "tp": 2, "ep": 1, "dp-attn": False} for role in ROLES}
    fields = {"runner": "b200", "multinode": True, "disagg": True}
    workspace.add(conc=(2,), arms=(pools,), **fields)
    whole = workspace.recipes["fake"]
    workspace.recipes["role"] = {name: whole.pop(name) for name in ("command", "args")}
    whole["roles"] = dict.fromkeys(ROLES, "role")
    workspace.save().settings(fleet={"b200": {"executor": "slurm", "gpus-per-node": 2}})
    workspace.run(env={"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"})
    [row] = workspace.rows()
    assert row["avg_total_gpu_power_w"] == pytest.approx(2 * (100 + 200))
    assert row["joules_per_output_token"] == pytest.approx(600 / row["output_throughput"], rel=0.01)
    assert row["server_output_tokens"] == row["total_output_tokens"]
    [readings] = workspace.root.glob(".tokendyno/**/power.csv")
    assert all(f",{gpu}," in readings.read_text() for gpu in ("n1:0", "n1:1", "n2:0", "n2:1"))
