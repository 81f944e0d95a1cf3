import json
import subprocess

import pytest
import yaml

from support.harness import tokendyno_json, write
from support.planning import command, declare, mistakes, planned, shown

PATCH = "--- a/x.py\n+++ b/x.py\n@@ -1 +1 @@\n-old\n+new\n"


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("trust-remote-code: true", "--trust-remote-code "),
        ("trust-remote-code: yes", "--trust-remote-code "),
        ('a-switch: "true"', "--a-switch true "),
        ("a-mode: on", "--a-mode on "),
        ("enable-prefix-caching: false", "--no-enable-prefix-caching "),
        ("no-enable-prefix-caching: true", "--no-enable-prefix-caching "),
        ("max_num_seqs: '{{ conc * 2 }}'", "--max-num-seqs 8 "),
        ("max-num-seqs: '{{ conc / 2 }}'", "--max-num-seqs 2 "),
        ("revision: 1.10", "--revision 1.10 "),
        ("cudagraph-capture-sizes: [1, 2, '{{ conc }}']", "--cudagraph-capture-sizes 1 2 4 "),
        ("middleware: [[a], [b]]", "--middleware a --middleware b "),
        ("kv-config: {size: '{{ conc }}', on: true}", '--kv-config {"on":true,"size":4} '),
        ("kv-config: {port: '{{ ports.kv }}'}", '--kv-config {"port":8100} '),
        ("enforce-eager: '{{ conc > 2 }}'", "--enforce-eager "),
        ("hf-overrides: '{\"rope_scaling\": null}'", '--hf-overrides {"rope_scaling":null} '),
        ("hf-overrides.rope_scaling: 'null'", "--hf-overrides.rope_scaling null "),
        ("dpl: 2", "--data-parallel-size-local 2 "),
        ("label: 'dp={{ dp_attn }}'", "--label dp=false "),
    ],
)
def test_each_kind_of_value_becomes_its_words(tmp_path, written, words):
    assert command(tmp_path, f"extends: vllm\nargs: {{{written}}}").endswith(f" {words}")


def test_null_removes_what_a_base_set(tmp_path):
    assert "--max-model-len" not in command(tmp_path, "extends: vllm\nargs: {max_model_len: null}")


def test_dotted_and_json_spellings_merge_into_one_option(tmp_path):
    recipe = """
        extends: vllm
        args: {compilation-config: {mode: 3, pass_config: {a: true, b: true}}}
        when:
          - if: conc > 2
            args: {cc.pass_config.b: null, compilation_config.pass_config.c: "1"}
    """
    *_, flag, value = shown(tmp_path, recipe)["argv"]
    assert flag == "--compilation-config"
    assert json.loads(value) == {"mode": 3, "pass_config": {"a": True, "c": 1}}


def test_a_null_that_removes_nothing_is_not_dropped_in_silence(tmp_path):
    (mistake,) = mistakes(tmp_path, "extends: vllm\nargs: {hf-overrides: {a: {b: null}}}")
    assert mistake.startswith('recipes/r.yaml:3: r: "b" is null')
    recipe = "extends: vllm\nargs: {c: {a: 1, b: 2}}\nwhen: [{if: tp, args: {c: {b: null}}}]"
    assert command(tmp_path, recipe).endswith(' --c {"a":1} ')


def test_the_last_of_enable_and_disable_is_the_only_one_passed(tmp_path):
    recipe = """
        extends: vllm
        args: {enable-prefix-caching: true}
        when:
          - {if: tp, args: {disable-prefix-caching: true}}
          - {if: tp > 2, args: {enable-prefix-caching: true}}
    """
    lines = [shown(tmp_path, recipe, {"tp": tp})["argv"] for tp in (2, 4)]
    assert [[word for word in argv if "prefix" in word] for argv in lines] == [
        ["--disable-prefix-caching"],
        ["--enable-prefix-caching"],
    ]


def test_a_child_wins_over_its_parent_and_the_parents_conditions(tmp_path):
    parent = """
        p:
          extends: vllm
          env: {A: 1, B: 1, C: 3.10}
          setup: [[echo, parent]]
          when: [{if: tp == 2, args: {x: parent, y: parent}}]
    """
    write(tmp_path, {"recipes/deep/p.yaml": parent})
    recipe = "extends: p\nargs: {x: child}\nenv: {A: 2, B: null}\nsetup: [[echo, '{{ tp }}']]"
    launch = shown(tmp_path, recipe)
    assert launch["argv"][-4:] == ["--x", "child", "--y", "parent"]
    assert launch["env"] == {"A": "2", "C": "3.10"}
    assert launch["setup"] == [["echo", "parent"], ["echo", "2"]]


def test_a_command_keeps_its_own_spellings(tmp_path):
    recipe = "command: [serve, --port, '{{ port }}']\nargs: {a_b: 1, c.d: 2, t: 3, -np: 4}"
    assert command(tmp_path, recipe) == "serve --port 8000 --a_b 1 --c.d 2 -t 3 -np 4 "


def test_the_default_workload_is_inferencexs(tmp_path):
    workload = planned(tmp_path, "extends: vllm").point.workload
    assert (workload.requests, workload.warmup, workload.range_ratio) == (40, 8, 0.8)


DEP = {"tp": 4, "ep": 4, "dp-attn": True}


@pytest.mark.parametrize(
    ("base", "image", "parts"),
    [
        ("vllm", "i:1", ["--tensor-parallel-size 1", "--data-parallel-size 4", "--enable-expert"]),
        ("sglang", "s:v0.5.16-cu130", ["--data-parallel-size 4 --enable-dp-attention", "-size 4"]),
        ("sglang", "s:v1.0.1", ["--tensor-parallel-size 4", "--attn-dp-size 4", "--ep-size 4"]),
        ("trt", "i:1", ["trtllm-serve acme/tiny", "--tp_size 4 --ep_size 4 --max_seq_len 448"]),
        ("llama.cpp", "host", ["--model tiny-fp8.gguf", "--parallel 4 --ctx-size 1792"]),
    ],
)
def test_each_base_maps_an_arm_to_its_engines_flags(tmp_path, base, image, parts):
    line = command(tmp_path, f"extends: {base}", DEP, image=image)
    assert [part for part in parts if part not in line] == []


def test_trt_takes_its_options_in_a_file_that_recipes_add_to(tmp_path):
    recipe = """
        extends: trt
        args: {max-batch-size: 8}
        files: {options.yaml: {cuda_graph_config: {max_batch_size: "{{ conc }}"}}}
    """
    launch = shown(tmp_path, recipe, DEP, image="trt:1.3.0rc24")
    assert launch["argv"][-4:] == [
        *("--extra_llm_api_options", "./options.yaml"),
        *("--max_batch_size", "8"),
    ]
    assert yaml.safe_load(launch["files"]["options.yaml"]) == {
        "enable_attention_dp": True,
        "cuda_graph_config": {"max_batch_size": 4},
    }


def test_a_null_in_a_file_is_written_there(tmp_path):
    recipe = "extends: trt\nfiles: {options.yaml: {cuda_graph_config: null}}"
    assert "cuda_graph_config: null" in shown(tmp_path, recipe)["files"]["options.yaml"]
    assert shown(tmp_path, "extends: trt\nfiles: {options.yaml: null}")["files"] == {}


def test_trt_has_room_for_a_whole_prompt_beside_a_full_batch(tmp_path):
    assert "--max_num_tokens 10240 " in command(tmp_path, "extends: trt", lengths=(8192, 1024))
    assert "--max_num_tokens" not in command(tmp_path, "extends: trt", lengths=(1024, 1024))
    scenarios = {"agentic-coding": [{"search-space": [{"tp": 2, "conc-list": [4]}]}]}
    options = shown(tmp_path, "extends: trt", scenarios=scenarios)["files"]["options.yaml"]
    assert yaml.safe_load(options)["enable_chunked_prefill"] is True


def test_trt_gets_the_library_path_that_its_image_gives_to_bash(tmp_path):
    argv = shown(tmp_path, "extends: trt\nargs: {generation_config: auto}")["argv"]
    mpirun = '#!/bin/sh\necho "$LD_LIBRARY_PATH" "$@"\n'
    write(tmp_path, {"mpirun": mpirun, "rc": "export LD_LIBRARY_PATH=/trt"})
    (tmp_path / "mpirun").chmod(0o755)
    env = {"PATH": f"{tmp_path}:/usr/bin:/bin", "BASH_ENV": str(tmp_path / "rc")}
    said = subprocess.check_output(argv, env=env, stdin=subprocess.DEVNULL, text=True)
    assert said.startswith("/trt -n 1 ")
    assert said.endswith(" --generation-config auto\n")
    assert shown(tmp_path, "extends: trt", image="host")["argv"][0] == "mpirun"


def warnings(*args, **fields):
    return " ".join(problem.message for problem in planned(*args, **fields).warnings)


def test_a_file_that_contradicts_an_option_is_warned_of(tmp_path):
    recipe = "extends: trt\nfiles: {options.yaml: {tensor_parallel_size: %d}}"
    assert '"tp_size" is 2 as an option and 4 in options.yaml' in warnings(tmp_path, recipe % 4)
    assert not warnings(tmp_path, recipe % 2)
    cache = "env: {CACHE_CONFIG: '{{ files }}/cache.yaml'}\nfiles: {cache.yaml: {port: 6379}}"
    assert not warnings(tmp_path, f"extends: vllm\n{cache}")


def test_speculation_in_only_the_arm_or_only_the_options_is_warned_of(tmp_path):
    arm = {"tp": 2, "spec-decoding": "mtp"}
    write(tmp_path, {"prompts.jsonl": '{"prompt": "Hello."}'})
    recipe = "extends: vllm\nworkload: {dataset: prompts.jsonl}"
    assert "no option turns it on" in warnings(tmp_path, recipe, arm)
    assert not warnings(tmp_path, f"{recipe}\nargs: {{sc: {{method: mtp}}}}", arm)
    always = "extends: trt\nfiles: {options.yaml: {speculative_config: {decoding_type: MTP}}}"
    assert '"spec-decoding: none", but an option turns it on' in warnings(tmp_path, always)
    assert not warnings(tmp_path, always.replace("{decoding_type: MTP}", "null"))


def test_a_role_with_its_own_image_gets_the_flags_of_that_version(tmp_path):
    recipe = "roles: {one: {extends: sglang, gpus: 2, image: 'sglang:v0.5.9'}}"
    line = command(tmp_path, recipe, {"tp": 2, "dp-attn": True}, image="sglang:v1.0.1")
    assert "--enable-dp-attention" in line


def test_sglang_splits_prompts_among_its_context_groups(tmp_path):
    line = command(tmp_path, "extends: sglang", {"tp": 2, "pcp-size": 2})
    assert "--tensor-parallel-size 4 " in line
    assert line.endswith("--attn-cp-size 2 --enable-prefill-cp --cp-strategy zigzag ")


def test_a_patch_is_held_by_content_whatever_its_line_ends(tmp_path):
    recipe = "extends: vllm\npatches: [{file: p.patch, dir: /opt}]"
    write(tmp_path, {"p.patch": PATCH.replace("\n", "\r\n").encode("utf-8-sig")})
    assert planned(tmp_path, recipe).point.launch.servers[0].patches[0].content == PATCH


def test_an_eval_gets_its_own_launch_only_where_a_condition_changes_it(tmp_path):
    same = planned(tmp_path, "extends: vllm\neval: {limit: 5}")
    assert (same.eval.launch.id, same.eval.eval.limit) == (same.point.launch.id, 5)
    recipe = "extends: vllm\neval: gsm8k\nwhen: [{if: eval, args: {max-model-len: 4096}}]"
    other = planned(tmp_path, recipe)
    assert other.fingerprint == same.fingerprint
    assert other.eval.launch.servers[0].options["max-model-len"] == "4096"


def test_a_marked_point_takes_its_models_pass_mark_unless_its_recipe_declines(tmp_path):
    write(tmp_path, {"tokendyno.yaml": "pass-marks: {tiny: 0.5}"})
    marked = {"arm": {"tp": 2, "conc-list": [16]}, "lengths": (8192, 1024)}
    assert planned(tmp_path, "extends: vllm", **marked).eval.eval.pass_mark == 0.5
    assert planned(tmp_path, "extends: vllm\neval: false", **marked).eval is None


def test_an_agentic_point_is_skipped_until_its_recipe_names_a_trace(tmp_path):
    scenarios = {"agentic-coding": [{"search-space": [{"tp": 2, "conc-list": [4]}]}]}
    assert "names no trace" in planned(tmp_path, "extends: vllm", scenarios=scenarios).skip


SPLIT = {
    "arm": {
        "prefill": {"num-worker": 2, "tp": 4, "ep": 1, "dp-attn": False},
        "decode": {"num-worker": 1, "tp": 16, "ep": 16, "dp-attn": True},
    },
    "multinode": True,
    "disagg": True,
}


def test_roles_take_their_sizes_from_the_arm_and_name_each_others_addresses(tmp_path):
    write(tmp_path, {"tokendyno.yaml": "fleet: {b200: {gpus-per-node: 8}}"})
    recipe = "extends: vllm-pd\nargs: {block-size: 64}\nroles: {decode: {args: {block-size: 128}}}"
    prefill, decode, router = planned(tmp_path, recipe, **SPLIT).point.launch.servers
    assert [(s.workers, s.gpus, s.nodes) for s in (prefill, decode, router)] == [
        (2, 4, 1),
        (1, 16, 2),
        (1, 0, 1),
    ]
    assert [s.options.get("block-size") for s in (prefill, decode, router)] == ["64", "128", None]
    assert prefill.options["kv-transfer-config"]["kv_role"] == "kv_producer"
    assert (decode.options["data-parallel-size"], decode.follower_args) == ("16", ("--headless",))
    assert (
        "--prefill http://@{prefill.0.address}:@{prefill.0.port} "
        "--prefill http://@{prefill.1.address}:@{prefill.1.port} "
        "--decode http://@{decode.0.address}:@{decode.0.port}"
    ) in " ".join(router.argv)


def test_sglangs_router_gets_each_prefill_workers_bootstrap_port(tmp_path):
    prefill, _, router = (
        " ".join(r["argv"]) for r in shown(tmp_path, "extends: sglang-pd", **SPLIT)["roles"]
    )
    assert "--port 8000 " in prefill
    assert prefill.endswith("--disaggregation-mode prefill --disaggregation-bootstrap-port 8100")
    assert "--prefill http://127.0.0.1:8000 8100 --prefill" in router


def test_sglangs_router_is_ready_only_once_it_knows_workers(tmp_path):
    router = planned(tmp_path, "extends: sglang-pd", **SPLIT).point.launch.servers[-1]
    assert router.ready_path == "/readiness"


def test_sglangs_router_ejects_no_busy_worker(tmp_path):
    router = planned(tmp_path, "extends: sglang-pd", **SPLIT).point.launch.servers[-1]
    assert {"--disable-health-check", "--disable-circuit-breaker"} <= set(router.argv)


def test_trt_over_several_nodes_is_refused(tmp_path):
    write(tmp_path, {"tokendyno.yaml": "fleet: {b200: {gpus-per-node: 8}}"})
    arm = {"prefill": {"num-worker": 1, "tp": 16}, "decode": {"num-worker": 0, "tp": 16}}
    (told,) = mistakes(tmp_path, "extends: trt", arm, multinode=True)
    assert "each would start a trt server of its own" in told


def test_an_eval_knows_the_context_that_trt_is_started_with(tmp_path):
    point = planned(tmp_path, "extends: trt\neval: gsm8k", lengths=(16384, 1024))
    assert point.eval.eval.context == 16384 + 1024 + 256


def test_roles_must_cover_the_arms_workers(tmp_path):
    assert "several workers" in mistakes(tmp_path, "extends: vllm", **SPLIT)[0]
    assert 'Add the role "decode"' in mistakes(tmp_path, "roles: {prefill: vllm}", **SPLIT)[0]
    assert "take 0 GPUs" in mistakes(tmp_path, "roles: {a: {command: [x]}}")[0]


def test_the_eval_flags_see_the_points_that_a_recipe_marks(tmp_path):
    recipe = "extends: vllm\nwhen: [{if: conc == 8, eval: true}]"
    declare(tmp_path, recipe, {"tp": 2, "conc-list": [4, 8]})
    only = tokendyno_json("plan", "--evals-only", cwd=tmp_path)
    assert [(row["conc"], row["eval"]["task"]) for row in only] == [(8, "gsm8k")]
    assert [row["eval"] for row in tokendyno_json("plan", "--no-evals", cwd=tmp_path)] == [None] * 2


def test_a_trace_is_checked_and_held_by_content(tmp_path):
    line = '{"timestamp": 0, "input_length": 9, "output_length": 4, "hash_ids": [1]}\n'
    write(tmp_path, {"a.jsonl": line, "b/b.jsonl": line, "c.jsonl": line * 2, "d": line + "{"})
    a, b, c = (
        planned(tmp_path, f"extends: vllm\nworkload: {{trace: {name}}}").fingerprint
        for name in ("a.jsonl", "b", "c.jsonl")
    )
    assert a == b != c
    assert mistakes(tmp_path, "extends: vllm\nworkload: {trace: d}")[0].startswith("d:2: ")
