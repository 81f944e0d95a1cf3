"""The gate on what launchers, srt-slurm files and runner labels do."""

import pytest
import yaml

from support.catalogs import config, fixed, roles
from support.harness import shared
from support.repository import CHANGELOG, KIMI, OLD_IMAGE

KEY = "dsr1-fp8-gb200-dynamo-vllm"
SRT = "benchmarks/multi_node/srt-slurm-recipes/vllm/a.yaml"
LAUNCHER = "runners/launch_n1.sh"
SRT_TEXT = f"""\
name: a
model:
  container: "{OLD_IMAGE}"
backend:
  decode_environment:
    A: "1"
  vllm_config:
    prefill:
      max-num-seqs: 4
    decode:
      max-num-seqs: 64  # Tuned.
"""
LAUNCHER_TEXT = """\
if [[ $IS_MULTINODE == true ]]; then
    git clone https://github.com/NVIDIA/srt-slurm.git srt && cd srt
    git checkout v1.0.36
    export MODEL_PATH=/models/dsr1
    srtctl apply -f "$CONFIG_FILE"
else
    srun bash "benchmarks/single_node/fixed_seq_len/${MODEL_PREFIX}_${PRECISION}_b200.sh"
fi
"""


@pytest.fixture
def cluster(scripted):
    space = roles({"additional-settings": ["CONFIG_FILE=recipes/vllm/a.yaml"]}, conc_list=[8])
    fields = {"image": OLD_IMAGE, "model_prefix": "dsr1", "framework": "dynamo-vllm"}
    scripted.append(
        scripted.master, yaml.dump({KEY: config(fixed(space), multinode=True, **fields)})
    )
    scripted.write({SRT: SRT_TEXT, LAUNCHER: LAUNCHER_TEXT})
    scripted.merge()
    return scripted


@pytest.mark.parametrize(
    ("path", "old", "new", "said"),
    [
        (None, "vllm/a.yaml", "vllm/b.yaml", "recipes/vllm/b.yaml is not in"),
        (None, "vllm/a.yaml", "vllm/a.yaml:override_x", 'has no "override_x"'),
        (SRT, "v0.15.1", "v0.16.0", "has the container vllm/vllm-openai:v0.16.0"),
    ],
)
def test_a_config_file_must_exist_and_name_the_configs_image(cluster, path, old, new, said):
    cluster.edit(path or cluster.master, old, new)
    [finding] = (each for each in cluster.gate() if each.rule == "config-file")
    assert (finding.severity, said in finding.message) == ("error", True)


def test_a_label_that_configs_use_cannot_be_removed(cluster):
    cluster.edit("configs/runners.yaml", ", h200: [n3]", "")
    assert cluster.rules() == ["runner-label"]
    cluster.git("checkout", ".")
    cluster.edit("configs/runners.yaml", "b300: [n2], ", "")
    assert cluster.rules() == []


@pytest.mark.parametrize(("length", "rules"), [("2.78", []), ("3.1", ["acceptance-length"])])
def test_a_forced_acceptance_length_is_the_golden_one(scripted, length, rules):
    scripted.write({"golden_al_distribution/kimik2.5_eagle.yaml": "on: {2: 2.3, 3: 2.78}"})
    scripted.merge()
    forced = f'{{"num_speculative_tokens": 3, "synthetic_acceptance_length": {length}}}'
    scripted.add_flag("", f"--speculative-config '{forced}'")
    assert [rule for rule in scripted.rules() if rule.startswith("acc")] == rules


@pytest.mark.parametrize(
    ("old", "new", "said", "rule"),
    [
        ("v1.0.36", "v1.0.53", "Change srt-slurm from v1.0.36 of", "changelog-missing"),
        ("/dsr1", "/dsr1-v2", "Change MODEL_PATH from /models/dsr1 to", "changelog-missing"),
        ("    srtctl", "    mkdir -p logs\n    srtctl", "Run mkdir -p logs", None),
    ],
)
def test_a_launchers_edit_is_told_for_the_configs_that_take_its_branch(
    cluster, old, new, said, rule
):
    cluster.edit(LAUNCHER, old, new)
    [row] = cluster.json("diff")
    assert (row["config"], [c[: len(said)] for c in row["changes"]]) == (KEY, [said])
    assert cluster.rules() == [rule] * bool(rule)


def test_prose_tells_of_a_flag_and_a_claim_must_be_true(scripted):
    scripted.add_flag("", "--kv-cache-dtype fp8")
    scripted.log(KIMI, "Use FP8 KV cache")
    assert scripted.rules() == []
    scripted.edit(CHANGELOG, "KV cache", "KV cache, and set VLLM_USE_DEEP_GEMM=1")
    assert scripted.rules() == ["claim-unset?"]


def test_a_launch_that_leaves_sglangs_cookbook_is_a_warning(scripted):
    cookbook = shared("data/sglang-cookbook")
    script = f"{scripted.folder}/qwen3.5_fp8_b200.sh"
    scripted.edit(script, "--trust-remote-code", "--trust-remote-code --made-up-kernel")
    [drift] = (f for f in scripted.gate("--sglang-cookbook", cookbook) if f.rule == "recipe-drift")
    assert "adds --made-up-kernel" in drift.message


def test_bump_and_set_edit_srt_slurms_files_too(cluster):
    cluster.run("config", "bump", KEY, "--image", "vllm/vllm-openai:v0.16.0")
    cluster.run("config", "set", KEY, "--arg", "max-num-seqs=8", "--env", "B=x")
    cluster.run("config", "unset", KEY, "--env", "A")
    srt = yaml.safe_load(cluster.text(SRT))
    assert srt["model"]["container"] == "vllm/vllm-openai:v0.16.0"
    assert srt["backend"]["vllm_config"]["decode"] == {"max-num-seqs": 8}
    assert srt["backend"]["decode_environment"] == {"B": "x"}
    assert "# Tuned." in cluster.text(SRT)
    assert cluster.text(CHANGELOG).count(KEY) == 1
    assert cluster.rules() == []


def test_a_pasted_command_gets_a_script_that_its_launcher_starts(cluster):
    key, line = "glm5-fp8-b200-vllm", "vllm serve zai/GLM-5 -tp 4 --block-size 16"
    done = cluster.run("config", "add", key, "--command", line, "--image", OLD_IMAGE, "--conc", 4)
    assert "warning" not in done.stderr
    cluster.write({"tokendyno.yaml": 'fleet: {"*": {executor: launcher}}'})
    row = cluster.json("plan", key)[0]
    assert {LAUNCHER, f"{cluster.folder}/glm5_fp8_b200.sh"} <= set(row["sources"])
    assert "--block-size 16" in cluster.text(f"{cluster.folder}/glm5_fp8_b200.sh")
