"""Pasted commands, edits of a config, and newer images."""

import pytest
import yaml

from support.containers import running_registry
from support.harness import shared, tokendyno
from support.repository import CHANGELOG, HISTORY, KIMI, OLD_IMAGE
from tokendyno.base.errors import InputError
from tokendyno.gate.edit.outdated import newer_tags
from tokendyno.gate.edit.pasted import read_command


@pytest.mark.parametrize(
    ("text", "engine", "arm", "args", "env"),
    [
        (
            "vllm serve a/m --tensor-parallel-size 8 --mm-encoder-tp-mode data --port 1",
            "vllm",
            {"tp": 8},
            {"mm-encoder-tp-mode": "data"},
            {},
        ),
        (
            "```bash\r\n$ export A=1\r\nB=2 vllm serve a/m \\ \r\n"
            "  -dp 4 —enable-expert-parallel\r\n```",
            "vllm",
            {"tp": 4, "ep": 4, "dp-attn": True},
            {},
            {"A": "1", "B": "2"},
        ),
        (
            "docker run --rm --gpus all -e A=1 -e HF_TOKEN=$HF_TOKEN -v ~/x:/x "
            "vllm/vllm-openai:v1 --model a/m -tp 2",
            "vllm",
            {"tp": 2},
            {},
            {"A": "1"},
        ),
        (
            "python -m sglang.launch_server --model-path a/m --tp 8 --ep 8 --page-size 64",
            "sglang",
            {"tp": 8, "ep": 8},
            {"page-size": "64"},
            {},
        ),
        (
            "cat > o.yml <<E\nenable_attention_dp: true\nE\n"
            "trtllm-serve a/m --tp_size 4 --extra_llm_api_options o.yml",
            "trt",
            {"tp": 4, "dp-attn": True},
            {},
            {},
        ),
    ],
)
def test_a_pasted_command_gives_its_model_sizes_flags_and_variables(text, engine, arm, args, env):
    read = read_command(text)
    assert (read.engine, read.model, read.arm, read.env) == (engine, "a/m", arm, env)
    assert {name: str(value) for name, value in read.args.items()} == args


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("ls", "starts 0 servers"),
        ("vllm serve 'a/m", "Check its quotes"),
        ("vllm serve $MODEL", "leaves <MODEL> open"),
        ("vllm serve a/m -tp 2 -dp 2", "both tensor and data"),
    ],
)
def test_a_command_that_cannot_be_read_is_refused_with_its_cause(text, said):
    with pytest.raises(InputError, match=said):
        read_command(text)


def test_a_config_is_added_from_vllms_recipe(repo):
    recipes, key = shared("data/vllm-recipes"), "kimik2.5-int4-b300-vllm"
    more = "--model", "moonshotai/Kimi-K2.5", "--image", OLD_IMAGE, "--tp", 8, "--conc", 4
    repo.run("config", "add", key, "--from-recipe", "--vllm-recipes", recipes, *more)
    assert "--trust-remote-code" in repo.json("plan", key)[0]["launch"]["argv"]
    assert repo.rules("--vllm-recipes", recipes) == []


def test_any_number_of_edits_leave_one_entry_with_the_words_of_people(every):
    every.run("config", "arm", KIMI, "--tp", 4, "--ep", 4, "--dp-attn", "--conc", "128-512")
    every.run("config", "extend", KIMI, "--tp", 8, "--conc", 128, "-m", "As asked")
    every.run("config", "set", KIMI, "--arg", "kv_cache_dtype=fp8", "--env", "VLLM_A=1")
    every.run("config", "unset", KIMI, "--arg", "trust-remote-code", "--env", "PYTHONNOUSERSITE")
    [entry] = yaml.safe_load(every.text(CHANGELOG).removeprefix(HISTORY))
    assert sorted(entry["description"]) == [
        "Add --kv-cache-dtype fp8",
        "Add TP4 EP4 DPA (8192/1024) at concurrency 128, 256, 512",
        "Add concurrency 128 to TP8 (8192/1024)",
        "As asked",
        "Remove --trust-remote-code",
        "Set VLLM_A=1",
        "Unset PYTHONNOUSERSITE",
    ]
    assert every.rules() == []


@pytest.mark.parametrize(
    ("own", "newer"),
    [
        ("v0.9.2", ["v0.10.0", "v0.10.0.post1"]),
        ("v0.9.2-cu130", ["v0.10.0-cu130"]),
        ("v0.10.0rc1", ["v0.10.0", "v0.10.0.post1", "v0.11.0rc1"]),
        ("v0.5.9-rocm700-mi35x-20260101", ["v0.5.10-rocm700-mi35x-20260301"]),
        ("nightly-3ee2df30337a", []),
    ],
)
def test_newer_tags_are_releases_of_the_same_flavour(own, newer):
    tags = "latest v0.10.0.post1 v0.10.0 v0.9.0 v0.10.0-cu130 v0.11.0rc1 nightly-9ee2df30337a"
    tags += " v0.5.10-rocm700-mi35x-20260301 v0.5.10-rocm720-mi35x-20260301"
    assert newer_tags(own, tags.split()) == newer


def test_outdated_reads_every_page_of_a_registry(repo):
    with running_registry() as registry:
        registry.tags = [f"v0.{minor}.0" for minor in range(18)]
        repo.edit_kimi(OLD_IMAGE, image := f"{registry.address}/engine:v0.15.0")
        [row] = repo.json("config", "outdated", KIMI)
        assert (row["image"], row["newer"]) == (image, ["v0.16.0", "v0.17.0"])
        registry.down = True
        assert (
            "can't be listed"
            in tokendyno("config", "outdated", KIMI, cwd=repo.root, status=1).stderr
        )
