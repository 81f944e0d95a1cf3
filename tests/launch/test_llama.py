"""Real llama.cpp from conda-forge, with a real model that is converted here."""

import json
import os
import sys

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from support import llama
from support.harness import program, tokendyno, tokendyno_json, write
from support.launches import ask
from support.slurm import slurm, slurm_cluster  # noqa: F401
from support.workspace import counts

pytestmark = pytest.mark.alone

CONFIG = {
    "image": llama.IMAGE,
    "model": llama.MODEL,
    "model-prefix": "smol",
    "precision": llama.PRECISION,
    "framework": "llama.cpp",
}
LIBRARY = """
    GPU_METRICS_CSV="/workspace/gpu_metrics.csv"
    check_env_vars() { for name; do [[ -n "${!name}" ]] || { echo "no $name"; exit 1; }; done; }
    wait_for_server_ready() {
        until grep -q "server is listening" "$1"; do kill -0 "$2" || exit 1; sleep 0.1; done
    }
"""
SCRIPT = """
    #!/usr/bin/env bash
    source "$(dirname "$0")/../../benchmark_lib.sh"
    check_env_vars MODEL TP CONC ISL OSL MAX_MODEL_LEN RANDOM_RANGE_RATIO RESULT_FILENAME PORT
    SERVER_LOG=/workspace/server.log
    set -x
    llama-server --model "$GGUF" --port "$PORT" --parallel "$CONC" --threads 1 \\
        --ctx-size $((CONC * MAX_MODEL_LEN)) > $SERVER_LOG 2>&1 &
    wait_for_server_ready "$SERVER_LOG" $!
    "$PYTHON" -m tokendyno load --model "$MODEL" --base-url "http://127.0.0.1:$PORT" \\
        --random-input-len "$ISL" --random-output-len "$OSL" --ignore-eos \\
        --random-range-ratio "$RANDOM_RANGE_RATIO" --num-prompts "$CONC" \\
        --max-concurrency "$CONC" --save-result \\
        --result-dir /workspace/ --result-filename "$RESULT_FILENAME.json"
"""
NGINX = """\
daemon off;
pid {{ files }}/nginx.pid;
events {}
http {
  log_format hops "$request_method went to $upstream_addr";
  access_log /dev/stdout hops;
  {% for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"] %}
  {{ kind }}_temp_path {{ files }}/{{ kind }};
  {% endfor %}
  upstream workers {
    zone turns 64k;
    {% for address in roles.prefill.addresses + roles.decode.addresses %}
    server {{ address }};
    {% endfor %}
  }
  server {
    listen {{ host }}:{{ port }};
    location / { proxy_pass http://workers; proxy_buffering off; proxy_http_version 1.1; }
  }
}
"""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with llama.llama_server(tmp_path_factory.mktemp("llama"), "-c", 512, "-t", 1) as url:
        yield url


def catalog(arm, **fields):
    scenarios = {"fixed-seq-len": [{"isl": 16, "osl": 8, "search-space": [arm]}]}
    return json.dumps({"smol": CONFIG | fields | {"scenarios": scenarios}}, indent=1)


def test_the_converted_model_answers_sensibly_through_its_chat_template(url):
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    reply = ask(url, "/v1/chat/completions", messages=messages, temperature=0, max_tokens=8)
    assert reply["choices"][0]["message"]["content"].startswith("The capital of France is Paris")
    prompt = ask(url, "/apply-template", messages=messages)["prompt"]
    assert prompt.endswith("France?<|im_end|>\n<|im_start|>assistant\n")


@pytest.mark.parametrize(
    "text",
    [
        "In 2024, they'd sold 1234567 units (3.5%)...",
        "def f(x):\n\treturn  x**2   # square\r\n\n\n",
        " naïve café, 你好，世界 🙂 Привет",
        "<|im_start|>user\nHello<|im_end|>\n",
    ],
)
def test_the_converted_model_tokenizes_as_its_own_tokenizer_does(url, text):
    own = Tokenizer.from_file(hf_hub_download(llama.MODEL, "tokenizer.json")).compile()
    assert ask(url, "/tokenize", content=text, add_special=True)["tokens"] == own.encode(text).ids


def test_two_builds_are_installed_side_by_side_and_told_apart():
    engines = [llama.prepared(image).resolved.engine for image in (llama.IMAGE, llama.OLD_IMAGE)]
    assert [engine.split("-")[1] for engine in engines] == ["9222", "8646"]
    assert llama.llama_program().read_bytes() != llama.llama_program(llama.OLD_IMAGE).read_bytes()


def test_what_was_fetched_once_resolves_offline(tmp_path):
    llama.gguf_file()
    arm = {"tp": 1, "conc-list": [1]}
    recipe = {"configs": ["smol"], "extends": "llama.cpp", "args": {"no-such-flag": True}}
    files = {"configs/a-master.yaml": catalog(arm, runner="cpu", multinode=False)}
    write(tmp_path, files | {"recipes/a.yaml": json.dumps({"smol": recipe})})
    done = tokendyno("run", cwd=tmp_path, env={"HF_HUB_OFFLINE": "1"}, status=1)
    said = done.stdout + done.stderr
    assert "an unknown flag, --no-such-flag" in said
    assert not any(word in said for word in ("Solving", "Installing", "Downloading", "Converting"))


def test_an_inferencex_script_is_run_as_it_is_and_its_result_is_stored(tmp_path):
    files = {
        "configs/a-master.yaml": catalog(
            {"tp": 1, "conc-list": [2]}, runner="cpu", multinode=False
        ),
        "benchmarks/benchmark_lib.sh": LIBRARY,
        "benchmarks/single_node/fixed_seq_len/smol_q8_0_cpu.sh": SCRIPT,
    }
    write(tmp_path, files)
    env = {"GGUF": str(llama.gguf_file()), "PYTHON": sys.executable}
    assert counts(tokendyno_json("run", cwd=tmp_path, env=env)) == {"measured": 1}
    (row,) = json.loads(tokendyno("export", cwd=tmp_path).stdout)
    assert (row["client"], row["conc"], row["valid"]) == ("script", 2, True)
    assert row["tput_per_gpu"] > 0
    assert "server is listening" in tokendyno("logs", row["run"], cwd=tmp_path).stdout
    assert sorted(os.listdir(tmp_path)) == [".tokendyno", "benchmarks", "configs"]


def test_workers_on_two_slurm_nodes_are_measured_behind_nginx(tmp_path, slurm):  # noqa: F811
    pool = {"num-worker": 1, "tp": 8, "ep": 1, "dp-attn": False}
    arm = {"prefill": pool, "decode": pool, "conc-list": [2]}
    worker = {"extends": "llama.cpp", "args": {"threads": 1}}
    router = {
        "image": "host",
        "command": [program("nginx"), "-e", "stderr", "-c", "{{ files }}/nginx.conf"],
        "files": {"nginx.conf": NGINX},
    }
    recipe = {
        "configs": ["smol"],
        "setup": [
            ["sh", "-c", "echo {{ role }} is on $SLURMD_NODENAME with $CUDA_VISIBLE_DEVICES"]
        ],
        "roles": {"prefill": worker, "decode": worker, "router": router},
        "workload": {"requests": 4, "warmup": 0},
    }
    fields = {"runner": "b200", "multinode": True, "disagg": True, "kv-p2p-transfer": "nixl"}
    files = {"configs/a-master.yaml": catalog(arm, **fields)}
    files["tokendyno.yaml"] = "fleet: {b200: {executor: slurm, gpus-per-node: 8}}"
    write(tmp_path, files | {"recipes/a.yaml": json.dumps({"smol": recipe})})
    summary = tokendyno_json("run", cwd=tmp_path)
    assert counts(summary) == {"measured": 1}
    logs = tokendyno("logs", summary["run"], cwd=tmp_path).stdout
    assert "prefill is on n1 with 0,1,2,3,4,5,6,7" in logs
    assert "decode is on n2 with 0,1,2,3,4,5,6,7" in logs
    assert len({line for line in logs.splitlines() if "POST went to" in line}) == 2
    assert not slurm.going()
