import pytest

from support.repository import CHANGELOG, KIMI, KIMI_H200, OLD_IMAGE, QWEN
from tokendyno.gate.diff.images import is_meant, is_told, named_in

NIGHTLY = "vllm/vllm-openai:nightly-5e35a6f4f9bbc217c599692157ca985c894373f7"
APPEND_ONLY = "append-only: true"


def test_an_entry_may_spell_a_flag_as_the_engine_allows(both):
    both.add_flag(
        "max-num-batched-tokens: 8192, attention-config: {backend: FLASHINFER}, block-size: 16",
        "--max-num-batched-tokens=8192 --attention-config.backend FLASHINFER --block-size 16",
    )
    both.log(KIMI, "Set max_num_batched_tokens, the attention-config and --mamba-block-size")
    found = {finding.rule: finding.message for finding in both.gate()}
    assert "leaves out --block-size." in found.pop("changelog-thin")
    assert "names --mamba-block-size, which its configs never set" in found.pop("claim-unset")
    assert not found


def test_a_value_that_reaches_a_flag_through_a_variable_is_a_changed_flag(scripted):
    scripted.add_arm("tp: 4, dp-attn: true, conc-list: [4]")
    scripted.merge()
    scripted.edit(scripted.launch, "fi\n", "    MEMORY=0.8\n    PARALLEL+=(--enable-eplb)\nfi\n")
    scripted.edit(scripted.launch, "export PYTHONNOUSERSITE=1\n", "")
    scripted.log(KIMI, "Tune")
    (thin,) = scripted.gate()
    assert "PYTHONNOUSERSITE, --enable-eplb, --gpu-memory-utilization." in thin.message


@pytest.mark.parametrize(
    "line",
    [
        "unset NCCL_ALGO",
        'tmp=1; unset -v tmp "NCCL_ALGO"',
        "export -n NCCL_ALGO",
        "env -u NCCL_ALGO \\",
        "env --unset=NCCL_ALGO \\",
    ],
)
def test_a_variable_that_a_script_takes_away_is_an_edit(scripted, line):
    scripted.edit(scripted.launch, "set -x\n", f"set -x\n{line}\n")
    assert scripted.json("diff")[0]["changes"] == ["Unset NCCL_ALGO"]
    scripted.log(KIMI, "Tune")
    (thin,) = scripted.gate()
    assert "leaves out NCCL_ALGO." in thin.message
    scripted.merge()
    scripted.edit(scripted.launch, f"{line}\n", "")
    assert scripted.json("diff")[0]["changes"] == ["Stop unsetting NCCL_ALGO"]


def test_a_multi_node_setting_is_a_variable(scripted):
    pool = "{num-worker: 1, tp: 8, additional-settings: [DECODE_MTP_SIZE=1]}"
    config = scripted.config("dsr1-fp8-mi355x-sglang", arm=f"prefill: {pool}, decode: {pool}")
    scripted.append(scripted.master, config.replace("false", "true"))
    scripted.merge()
    scripted.edit(scripted.master, "SIZE=1]}, conc", "SIZE=3]}, conc")
    scripted.log("dsr1*", "Tune")
    (thin,) = scripted.gate()
    assert "leaves out decode DECODE_MTP_SIZE." in thin.message


def test_an_entry_may_name_the_image_of_either_side_and_no_other(repo):
    repo.edit_kimi("v0.15.1", "v0.16.0")
    repo.log(KIMI, "Update the image from v0.15.1 to 0.16.0", "It uses vllm/vllm-openai:v0.16.1")
    (finding,) = repo.gate()
    assert (finding.rule, finding.line) == ("claim-mismatch", repo.line(CHANGELOG, "v0.16.1"))


def test_a_body_is_held_against_the_changed_configs_only(repo):
    assert repo.rules(body="The docs now show the image v9.9.9") == []
    repo.run("config", "bump", KIMI, QWEN, "--image", "acme/engine:v1.2.0")
    assert repo.rules(body="Was lmsysorg/sglang:v0.5.9 <!-- as in image v0.1.0 -->") == []
    assert repo.rules(body="将镜像更新为 v1.3.0") == ["claim-mismatch"]


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("Update vLLM image from v0.15.1 to v0.16.0.", ["v0.15.1", "v0.16.0"]),
        ("**Image:** `v0.15.1`", ["v0.15.1"]),
        ("| image | v0.15.1 |", ["v0.15.1"]),
        ("Image v3, on the v1 engine", ["v3"]),
        ("Reuses the v0.15.1 image", ["v0.15.1"]),
        ("The image is still v0.15.1.", ["v0.15.1"]),
        ("Same v0.15.1 image for B300", ["v0.15.1"]),
        ("Runs vllm-openai:v0.15.1", ["v0.15.1"]),
        ("Upgrade vLLM to 0.11.0", ["0.11.0"]),
        ("Runs (vllm/vllm-openai:kimi-k3).", ["vllm/vllm-openai:kimi-k3"]),
        ("Image nvcr.io#nvidia/trt/release:1.2.0rc6", ["nvcr.io#nvidia/trt/release:1.2.0rc6"]),
        ("A new image, which has FlashInfer v0.6.1", []),
        ("Use the ROCm 7.2.1 image and bump transformers to 5.0.0", []),
        ("The image is 1.5x faster; see https://example.com/a/b:c", []),
        ("The image is set in benchmarks/run.sh:12 and recipes/a.yaml:base", []),
        ("Raise --limit-mm-per-prompt.image-count to 1.0.0", []),
    ],
)
def test_only_what_prose_calls_an_image_is_a_claim(line, names):
    assert list(named_in(line, {"vllm/vllm-openai"})) == names


@pytest.mark.parametrize(
    ("name", "image", "meant"),
    [
        ("v0.19.0", "vllm/vllm-openai:v0.19.0-cu130", True),
        ("v0.19.0-cu129", "vllm/vllm-openai:v0.19.0-cu130", False),
        ("v0.15.1", "vllm/vllm-openai:v0.15.10", False),
        ("nightly-5e35a6f", NIGHTLY, True),
        (OLD_IMAGE, f"docker.io/{OLD_IMAGE}@sha256:ab12", True),
        (OLD_IMAGE, "vllm/vllm-openai-rocm:v0.15.1", False),
        ("nvcr.io/nvidia/trt:1.2", "nvcr.io#nvidia/trt:1.2", True),
        ("conda:llama.cpp=8646", "conda:llama.cpp=9222=cpu*", False),
    ],
)
def test_a_name_stands_for_an_image_in_any_fair_spelling(name, image, meant):
    assert is_meant(name, image) == meant


def test_a_tag_is_told_by_its_version_or_its_short_hash():
    assert is_told(NIGHTLY, "Move to nightly-5e35a6f4f")
    assert is_told("conda:llama.cpp=9222=cpu*", "Build 9222")
    assert not is_told(OLD_IMAGE, "Move to v0.15.12")


def test_append_only_allows_new_concurrencies_and_arms(both):
    both.edit_kimi("conc-end: 64", "conc-end: 128")
    both.add_arm("tp: 4, conc-list: [4]")
    both.run("changelog", "add", "--append-only")
    assert APPEND_ONLY in both.text(CHANGELOG)
    assert both.rules() == []
    both.either("env: {A: 1}", "export A=1")
    assert both.rules() == ["append-only", "changelog-thin?"]


def test_append_only_allows_a_flag_for_only_the_new_points(repo):
    repo.edit_kimi("conc-end: 64", "conc-end: 128")
    repo.append(repo.launch, "  when: [{if: conc > 64, args: {stream-interval: 8}}]\n")
    repo.log("kimi*", "Add concurrency 128", more=APPEND_ONLY)
    assert repo.rules() == ["changelog-thin?"]
    repo.edit(CHANGELOG, "128", "128, with --stream-interval 8")
    assert repo.rules() == []


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("conc-start: 4, conc-end: 64", "conc-start: 8, conc-end: 128", "1 old point altered"),
        ("v0.15.1", "v0.16.0", "5 old points altered"),
        (
            "    - isl",
            "    - {isl: 8, osl: 8, search-space: [{tp: 8, conc-list: [4]}]}\n    - isl",
            "new curve",
        ),
        (KIMI_H200, f"{KIMI_H200} ", "adds no point"),
    ],
)
def test_append_only_must_extend_a_curve_and_keep_its_points(repo, old, new, cause):
    repo.edit_kimi(old, new)
    repo.log(KIMI, "More points at 0.16.0", more=APPEND_ONLY)
    (finding,) = repo.gate()
    assert (finding.rule, finding.line) == ("append-only", repo.line(CHANGELOG, APPEND_ONLY))
    assert cause in finding.message


def test_an_entry_must_name_the_options_of_a_here_document(scripted):
    options = "kv_cache_config:\n  dtype: fp8\nsizes:\n- 1\n- 2\nstream_interval: 10\n"
    scripted.either("", f"cat > options.yml <<E\n{options}E\ncat > a.py <<E\nn: int = 1\nE")
    scripted.merge()
    for old, new in {"fp8": "auto", "- 2": "- 4", "l: 10": "l: 20", "= 1": "= 2"}.items():
        scripted.edit(scripted.launch, old, new)
    scripted.log(KIMI, "Raise stream-interval")
    (finding,) = scripted.gate()
    assert "leaves out kv_cache_config.dtype, sizes. " in finding.message
    scripted.run("changelog", "add")
    assert scripted.rules() == []


def test_an_entry_must_name_the_server_options_of_an_srt_slurm_file(scripted):
    key, path = "dsr1-fp8-b200-dynamo", "benchmarks/multi_node/srt-slurm-recipes/a.yaml"
    pool = "{num-worker: 1, tp: 8, additional-settings: [CONFIG_FILE=recipes/a.yaml]}"
    config = scripted.config(key, arm=f"prefill: {pool}, decode: {pool}")
    scripted.append(scripted.master, config.replace("false", "true"))
    text = "name: a1\nslurm:\n  time_limit: 1\nbackend:\n  decode:\n    page-size: 1\n"
    scripted.write({path: text})
    scripted.merge()
    scripted.write({path: text.replace("1", "2")})
    scripted.log(key, "Tune the decode backend")
    (finding,) = scripted.gate()
    assert "leaves out backend.decode.page-size. " in finding.message


def test_a_new_configs_entry_may_compare_its_image_with_anothers(repo):
    key = "kimik2.5-int4-b300-vllm"
    repo.run("config", "clone", KIMI, key, "--runner", "b300", "--image", "acme/engine:v0.19.0")
    repo.log(key, "The image is v0.19.0, where the B200 has the image v0.15.1")
    assert repo.rules() == ["claim-mismatch?"]
