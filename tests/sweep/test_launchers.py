"""Checkouts in InferenceX's layout, whose rows run through their own scripts and launchers."""

import shlex
import sys

import pytest

from support.catalogs import agentic, arm, config, fixed, roles, write_catalog
from support.harness import ROOT, TOKENDYNO, edit, wait_for, write
from support.llama import MODEL, gguf_file, llama_program
from support.workspace import counts

AGGREGATE = ROOT / "tests/fixtures/agentic.json"  # Of AIPerf 0.13 against llama.cpp.
LAUNCHER = "runners/launch_lab.sh"
SINGLE = "benchmarks/single_node"
SCRIPT = f"{SINGLE}/fixed_seq_len/m_fp8_b200.sh"
RESULT = '{"output_throughput": 800, "total_token_throughput": 1600, "max_concurrency": %s}'
WRITES = f"printf '{RESULT}' $CONC > $RESULT_FILENAME.json"
STARTS = 'bash "benchmarks/single_node/${SCENARIO_SUBDIR}m_fp8_b200.sh"'


def checkout(workspace, scenarios, files, runners=("lab_0",), fleet=None, **fields):
    labels = {"labels": {"b200": list(runners)}}
    write_catalog(workspace.root, {"m": config(scenarios, **fields)}, labels)
    write(workspace.root, files)
    return workspace.settings(fleet={"*": {"executor": "launcher"} | (fleet or {})})


def lines_of(path):
    return path.read_text().splitlines() if path.exists() else []


def test_a_launcher_runs_llama_cpp_in_a_slurm_job(workspace, slurm):
    launcher = f"""
        salloc --no-shell --job-name="$RUNNER_NAME" --gres=gpu:$TP
        JOB=$(squeue --name="$RUNNER_NAME" -h -o %A)
        srun --jobid="$JOB" {STARTS}
    """
    script = f"""
        PORT=$((20000 + $$ % 10000))
        {llama_program()} -m {gguf_file()} --port $PORT -t 1 > server.log 2>&1 &
        until curl -sf --noproxy '*' 127.0.0.1:$PORT/health; do sleep 0.2; done
        {shlex.join(TOKENDYNO)} load --port $PORT --model $MODEL --isl $ISL --osl $OSL \\
            --conc $CONC --num-prompts 2 --ignore-eos --save-result \\
            --result-filename $RESULT_FILENAME.json
        kill $!
    """
    scenarios = fixed(arm(tp=1, conc_list=[1]), isl=16, osl=8)
    checkout(workspace, scenarios, {LAUNCHER: launcher, SCRIPT: script}, model=MODEL)
    before = slurm.jobs()
    assert counts(workspace.run()) == {"measured": 1}
    [row] = workspace.valid_rows()
    assert (row["client"], row["total_output_tokens"]) == ("script", 16)
    assert len(slurm.jobs()) == len(before) + 1
    wait_for(lambda: not slurm.going())  # The launcher itself leaves its allocation.
    assert counts(workspace.run()) == {"reused": 1}
    assert not list(workspace.root.glob("*.json"))


def test_cancel_ends_a_launchers_job_and_no_other(workspace, slurm):
    launcher = 'echo submitting; sbatch --wait -J "$RUNNER_NAME" -o /dev/null --wrap "sleep 600"'
    scenarios = fixed(arm(tp=1, conc_list=[1]))
    checkout(workspace, scenarios, {LAUNCHER: launcher}, runners=("lab_0", "lab_1"))
    other = slurm.call(
        "sbatch", "--parsable", "-J", "lab_0", "-o", "/dev/null", "--wrap", "sleep 600"
    )
    workspace.run("--detach")
    wait_for(lambda: len(slurm.going()) == 2)
    assert slurm.call("squeue", "-h", "-S", "i", "-o", "%j").split() == ["lab_0", "lab_1"]
    assert workspace.json("status")[0]["state"] == "running"
    assert "submitting" in workspace("logs").stdout
    workspace("cancel")
    wait_for(lambda: list(slurm.going()) == [other.strip()], seconds=20)
    wait_for(lambda: not workspace.processes(), seconds=10)


def test_each_of_this_machines_runners_takes_one_job_at_a_time(workspace, tmp_path):
    launcher = f"""
        mkdir {tmp_path}/$RUNNER_NAME || exit 1
        echo $RUNNER_NAME >> {tmp_path}/used
        sleep 0.5; {WRITES}
        rmdir {tmp_path}/$RUNNER_NAME
    """
    scenarios, runners = fixed(arm(tp=8, conc_list=[1, 2, 3, 4])), ("lab_0", "lab_1", "lab_20")
    checkout(workspace, scenarios, {LAUNCHER: launcher}, runners, {"runners": ["lab_?"]})
    assert counts(workspace.run("--no-canary")) == {"measured": 4}
    assert set(lines_of(tmp_path / "used")) == {"lab_0", "lab_1"}
    assert {row["tput_per_gpu"] for row in workspace.valid_rows()} == {200}
    edit(workspace.root / LAUNCHER, "sleep 0.5;", "[ $CONC = 4 ] && export MORE=1; sleep 0.5;")
    assert [row["measured"] for row in workspace.json("plan")] == [True, True, True, False]


def test_a_multi_node_row_boots_once_for_its_missing_concurrencies(workspace, tmp_path):
    launcher = f"""
        echo "$CONC_LIST|$PREFILL_TP|$CONFIG_FILE" >> {tmp_path}/boots
        for conc in $CONC_LIST; do
            [ $conc = 8 -a ! -e {tmp_path}/mended ] && exit 1
            name=${{RESULT_FILENAME}}_concurrency_${{conc}}_gpus_16_ctx_8_gen_8
            printf '{RESULT}' $conc > $name.json
        done
    """
    srt = "benchmarks/multi_node/srt-slurm-recipes/a.yaml"
    scenarios = fixed(
        roles({"additional-settings": ["CONFIG_FILE=recipes/a.yaml"]}, conc_list=[2, 4, 8])
    )
    checkout(workspace, scenarios, {LAUNCHER: launcher, srt: "nodes: 2"}, multinode=True)
    assert counts(workspace.run(status=1)) == {"measured": 2, "failed": 1}
    (tmp_path / "mended").touch()
    assert counts(workspace.run()) == {"measured": 1, "reused": 2}
    assert lines_of(tmp_path / "boots") == ["2 4 8|8|recipes/a.yaml", "8|8|recipes/a.yaml"]
    assert {row["tput_per_gpu"] for row in workspace.valid_rows()} == {100}
    edit(workspace.root / srt, "2", "3")
    assert not any(row["measured"] for row in workspace.json("plan"))


@pytest.mark.parametrize("text", ["true", "echo '{' > $RESULT_FILENAME.json"])
def test_a_script_that_leaves_no_result_is_explained(workspace, text):
    scenarios = fixed(arm(tp=1, conc_list=[1]))
    write_catalog(workspace.root, {"m": config(scenarios, runner="cpu", image="host")})
    write(workspace.root, {f"{SINGLE}/m_fp8_cpu.sh": text})
    assert "wrote no result.json" in workspace("run", status=1).stderr


def test_a_scripts_eval_is_stored_and_judged_by_the_checkouts_thresholds(workspace):
    task = """
        task: gsm8k
        dataset_path: json
        dataset_kwargs: {data_files: utils/evals/questions.jsonl}
        test_split: train
        output_type: generate_until
        doc_to_text: question
        doc_to_target: answer
        metric_list: [{metric: exact_match}]
        filter_list: [{name: strict-match, filter: [{function: take_first}]}]
    """
    script = f"""
        [ "$RUN_EVAL $EVAL_ONLY" = "true true" ] || exit 1
        HF_HOME=$PWD/hub {sys.executable} -m lm_eval --model dummy --tasks utils/evals/gsm8k.yaml \\
            --log_samples --output_path out
        mv out/*/* .
    """
    questions = '{"question": "a", "answer": "lol"}\n{"question": "b", "answer": "2"}\n'
    files = {LAUNCHER: STARTS, SCRIPT: script, "utils/evals/gsm8k.yaml": task}
    files |= {"utils/evals/questions.jsonl": questions}
    files |= {"utils/evals/thresholds.yaml": "default: {gsm8k: 0.1}\nmodels: {m: {gsm8k: 0.6}}"}
    checkout(workspace, fixed(arm(tp=8, conc_list=[16])), files)
    workspace("run", "--evals-only", status=1)
    [row] = workspace.valid_rows()
    assert (row["kind"], row["task"], row["score"]) == ("eval", "gsm8k", 0.5)
    [samples] = workspace.root.glob(".tokendyno/results/measurements/*/*/samples.jsonl")
    assert len(lines_of(samples)) == 2
    edit(workspace.root / "utils/evals/thresholds.yaml", "0.6", "0.4")
    assert counts(workspace.run("--evals-only")) == {"reused": 1}


def test_an_agentic_script_uses_staged_weights_and_is_stored_judged_and_compared(workspace):
    script = f"""
        [ -e "$MODEL/tokenizer.json" -a "$IS_AGENTIC $DURATION" = "1 3600" ] || exit 1
        sed "s/successful.: 17/successful\\": $((18 - CONC))/" {AGGREGATE} > $RESULT_FILENAME.json
    """
    scenarios = agentic(arm(tp=1, conc_list=[1, 2], kv_offloading="none"))
    write_catalog(workspace.root, {"m": config(scenarios, runner="cpu", image="host")})
    write(workspace.root, {f"{SINGLE}/agentic/m_fp8_cpu.sh": script})
    workspace.settings(fleet={"cpu": {"models": {"org/Model": str(workspace.model)}}})
    first = workspace("run", "--json", status=1)
    assert "2 of its 18 requests failed" in first.stderr
    [row] = workspace.valid_rows()
    assert (row["p90_e2e_norm_intvty"], row["tput_per_gpu"]) == (2.30102, 75.75713)
    assert row["workload"] == "agentic-coding"
    second = workspace.run("--force", "--conc", 1)["run"]
    assert "normalized" in workspace("compare", row["run"], second).stdout


def test_an_agentic_aggregate_is_imported_with_its_figures(workspace):
    workspace("import", AGGREGATE)
    [row] = workspace.valid_rows()
    assert (row["workload"], row["conc"], row["median_ttft"]) == ("agentic-coding", 2, 1.38361)
    assert (row["p90_e2e_norm_intvty"], row["tput_per_gpu"]) == (2.30102, 75.75713)


def test_plan_and_doctor_count_what_cannot_run_and_an_empty_submodule_is_a_warning(workspace):
    files = {LAUNCHER: STARTS, SCRIPT: "pip install -e utils/aiperf"}
    files |= {".gitmodules": '[submodule "a"]\npath = utils/aiperf\n'}
    scenarios = fixed(arm(tp=8, conc_list=[1, 2]))
    checkout(workspace, scenarios, files)
    configs = {"m": config(scenarios), "n": config(scenarios, runner="h200")}
    write_catalog(workspace.root, configs, {"labels": {"b200": ["lab_0"], "h200": ["far_0"]}})
    assert [row["skip"] is None for row in workspace.json("plan")] == [True, True, False, False]
    assert "utils/aiperf, which is empty" in workspace("plan").stderr
    for command in ("plan", "doctor"):
        assert "2 skipped: no runner" in workspace(command, status=None).stdout.splitlines()[-1]
