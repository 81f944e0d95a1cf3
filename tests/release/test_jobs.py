"""The README's commands, run in bash as they are written, with the fake server as the engine."""

import json
import shutil
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import pytest

from support import llama
from support.docs import as_a_reader, example
from support.fake_server import write_tokenizer
from support.harness import ROOT, commit, edit, shared, tokendyno, tokendyno_json, write
from support.loads import serving
from support.workspace import FAKE_SERVER
from tokendyno import api


def follow(heading, folder, instead=()):
    return as_a_reader(example("README.md", heading, "sh"), folder, instead)


def test_a_model_is_added_and_waits_for_its_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    said = follow("Add your own model", tmp_path)
    assert "vllm serve Qwen/Qwen3-8B" in said
    assert "5 skipped" in said
    recipe = example("README.md", "Add your own model", "yaml")
    write(tmp_path, {"recipes/qwen3-bf16-h100-vllm.yaml": recipe})
    assert api.plan(tmp_path, "qwen3-*")[-1]["launch"]["argv"][-2:] == ["--max-num-seqs", "64"]


def test_a_pasted_command_is_tuned_on_own_prompts_and_merged(tmp_path):
    """The engine is the fake server, which the flag that is tried makes quicker."""
    root = tmp_path / "workspace"
    tokendyno("init", "-C", root)
    server = f'exec {sys.executable} -S {FAKE_SERVER} --ttft-ms 150 --finish-ms 40 "$@"'
    write(tmp_path, {"bin/vllm": f"#!/bin/sh\n{server}"}).joinpath("bin/vllm").chmod(0o755)
    commit(write(root, {"prompts.jsonl": '{"messages": [{"role": "user", "content": "t1"}]}'}))
    instead = {
        "git switch -c": f"PATH={tmp_path}/bin:$PATH; git switch -c",
        "h100": "cpu",
        "vllm/vllm-openai:v0.25.0": "host",
        "--conc 8-64": "--conc 1 --osl 2",
        "Qwen/Qwen3-8B": f"{write_tokenizer(tmp_path / 'model')} --tpot-ms 150",
        "max-num-batched-tokens=2048,8192,16384": "tpot-ms=40",
    }
    assert "Proof: better" in follow("Tune it on your own prompts", root, instead)
    (row,) = api.rows(root, official=True)
    assert (row["settings"]["--tpot-ms"], row["settings"]["--max-model-len"]) == ("40", "16384")


def test_an_endpoint_is_added_and_measured_with_its_key(tmp_path, monkeypatch):
    monkeypatch.setenv("HOSTED_KEY", "made-up-key")
    with serving("--ttft-ms", 150, "--tpot-ms", 50, "--require-key", "made-up-key") as server:
        instead = {
            "https://api.example.com": server.url,
            "Qwen/Qwen3-8B": write_tokenizer(tmp_path / "model"),
            "1 8 --seq-lens 1k1k": "1 --seq-lens 16/3",
        }
        tokendyno("init", cwd=tmp_path)
        assert "1 measured" in follow("Track a deployed endpoint", tmp_path, instead)


@pytest.mark.alone
def test_a_running_server_is_measured_and_its_report_has_the_lengths(tmp_path):
    model = write_tokenizer(tmp_path / "model")
    with serving("--ttft-ms", 150, "--tpot-ms", 50) as server:
        instead = {"http://127.0.0.1:8000": server.url, "Qwen/Qwen3-8B": str(model)}
        shorter = {"4 16 64": "1 2", "--osl 128": "--osl 4", "conc * 10": "conc * 2"}
        follow("Benchmark a running server", tmp_path, instead | shorter)
    rows = api.rows(tmp_path, valid=True)
    assert [(r["hw"], r["isl"], r["osl"], r["conc"]) for r in rows] == [
        ("h100", 1024, 4, 1),
        ("h100", 1024, 4, 2),
    ]
    assert all(row["id"] in (tmp_path / "report.html").read_text() for row in rows)


def test_a_build_is_changed_reviewed_measured_merged_and_promoted(starter):
    follow("Change an engine's build", starter.root)
    official = api.rows(starter.root, official=True)
    assert [row["image"].split("=")[1] for row in official] == ["9222"] * 2 + ["8646"] * 2
    assert api.run(starter.root, official=True)["reused"] == 2
    assert "8646" in (starter.root / "perf-changelog.yaml").read_text()


def test_the_demos_workload_gets_whole_outputs_from_a_build_that_ignores_ignore_eos(tmp_path):
    [point] = api.plan(ROOT, "smollm2-*", conc=[1])
    prompt = "<|im_start|>user\nWhat is 2+2? Answer briefly.<|im_end|>\n<|im_start|>assistant\n"
    body = {"prompt": prompt, "max_tokens": 16, "temperature": 0, "ignore_eos": True}
    data = json.dumps(body | point["workload"]["extra_body"]).encode()
    with llama.llama_server(tmp_path, "-t", 1, "-c", 256, image=llama.OLD_IMAGE) as url:
        reply = build_opener(ProxyHandler({})).open(f"{url}/v1/completions", data)
        assert json.load(reply)["usage"]["completion_tokens"] == 16


def test_the_cheapest_hardware_is_found_in_a_checkout_of_inferencex(tmp_path):
    root = tmp_path / "checkout"
    for source, place in (("catalog-2026-08/configs", "configs"), ("results/api", "results")):
        shutil.copytree(shared(f"data/{source}"), root / place, copy_function=shutil.copyfile)
    root.chmod(0o755)
    said = follow("Take over from InferenceX", root).split("dsr1, 8192/1024, at 50")[1]
    assert said.splitlines()[3].startswith("GB300 · dynamo-trt · FP4 · MTP")


def test_the_demo_sweeps_prints_its_table_and_writes_its_report_once(starter):
    edit(starter.root / "configs/cpu-master.yaml", "conda:llama.cpp=9222=cpu*", "host")
    said = starter("demo").stdout
    assert "tok/s/user" in said
    assert "2 measured" in said
    assert api.rows(starter.root)[0]["id"] in (starter.root / "report.html").read_text()
    assert "2 reused" in tokendyno("demo", "-C", starter.root).stdout


def test_cost_counts_a_series_that_is_always_faster_and_names_one_that_never_is(tmp_path):
    curves = {"h100": {40: 2000, 60: 1000}, "b200": {80: 4000, 90: 3000}, "h200": {20: 9000}}
    fixed = {"model": "m", "tp": 1, "isl": 8, "osl": 8}
    rows = [
        fixed | {"hw": hw, "conc": rate, "median_intvty": speed, "tput_per_gpu": rate}
        for hw, curve in curves.items()
        for speed, rate in curve.items()
    ]
    write(
        tmp_path, {"a.json": json.dumps(rows), "tokendyno.yaml": "prices: {h100: 2.7, b200: 3.6}"}
    )
    assert "no results" in tokendyno("cost", "--interactivity", 50, cwd=tmp_path, status=1).stderr
    tokendyno("import", "a.json", cwd=tmp_path)
    ranked = tokendyno_json("cost", "--interactivity", 50, cwd=tmp_path)
    assert [(r["series"]["hw"], r["interactivity"], r["usd_per_mtok"]) for r in ranked] == [
        ("b200", 80, pytest.approx(0.25)),
        ("h100", 50, pytest.approx(0.5)),
        ("h200", 20, None),
    ]
    said = tokendyno("cost", "--interactivity", 50, "--workload", "8_8", cwd=tmp_path).stdout
    assert said.splitlines()[4].split()[-3:] == ["40,", "60", "-"]
    assert "H200 reaches only 20." in said
    wrong = tokendyno("cost", "--interactivity", 50, "--model", "n", cwd=tmp_path, status=2)
    assert "--model m --workload 8/8" in wrong.stderr


def test_cost_names_an_imported_day_that_was_far_better_than_the_last(tmp_path):
    days = {"h100": (1000, 2000, 500), "h200": (1000, 1050, 1000), "b200": (1000, 1000, 9000)}
    fixed = {"model": "m", "tp": 1, "isl": 8, "osl": 8, "conc": 1}
    rows = [
        fixed
        | {"hw": hw, "date": f"2026-03-{day}0", "tput_per_gpu": rate}
        | {"median_intvty": 10 if rate == 9000 else 60}
        for hw, rates in days.items()
        for day, rate in enumerate(rates, 1)
    ]
    write(tmp_path, {"a.json": json.dumps(rows), "tokendyno.yaml": "prices: {h100: 3.6}"})
    tokendyno("import", "a.json", cwd=tmp_path)
    cost = ("cost", "--interactivity", 50)

    def ranked(*flags):
        return {
            row["series"]["hw"]: (row["tput_per_gpu"], (row["earlier"] or {}).get("date"))
            for row in tokendyno_json(*cost, *flags, cwd=tmp_path)
        }

    better = "2026-03-20"
    assert ranked() == {"h100": (500, better), "h200": (1000, None), "b200": (None, better)}
    assert ranked("--date", "2026-03-10") == dict.fromkeys(days, (1000, None))
    said = tokendyno(*cost, cwd=tmp_path).stdout
    assert f"H100 did better by --date {better}: 2,000 tok/s/GPU, or $0.5/M tokens." in said
    assert "later day" in tokendyno(*cost, "--date", "2026-01-01", cwd=tmp_path, status=2).stderr


def test_the_gpu_check_plans_and_fails_where_the_probes_give_nothing(workspace):
    folder = ROOT / "examples/gpu-check"
    engines = {point["launch"]["argv"][0] for point in api.plan(folder, "*-nvidia-*")}
    assert engines == {"vllm", "python3"}
    assert api.plan(folder, "*-amd-*")
    check = shutil.copy(folder / "check.py", workspace.add("a-nvidia-b", conc=(1,)).root)
    done = subprocess.run([sys.executable, check, "nvidia"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "has no total_gpu_energy_j" in done.stdout
    assert "has no server_output_tokens" not in done.stdout
