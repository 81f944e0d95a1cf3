"""Points that are not a fixed length for the load client: traces and scripts."""

import gzip
import json
import sys

import pytest
from dashboard.driver import ask, serving

from support.harness import edit, wait_for, write
from support.workspace import FAKE_SERVER, counts, held_at
from tokendyno.sweep.worker.scripted import script_verdict

TURNS = [{"t": 0, "in": 32, "out": 2, "hash_ids": [1, 2]}, {"t": 0, "in": 48, "out": 3}]
CONVERSATION = json.dumps({"block_size": 16, "requests": TURNS})
SCRIPT = f"""
    set -e
    {sys.executable} -S {FAKE_SERVER} --port "$PORT" > /workspace/server.log &
    echo '{{"completed": '$CONC', "num_prompts": '$CONC', "output_throughput": 10,
      "total_token_throughput": 90, "median_tpot_ms": 20, "itls": [[1]]}}' \\
      > "/workspace/$RESULT_FILENAME.json"
"""


def with_trace(workspace):
    write(workspace.root, {"talk.json": CONVERSATION})
    arms = [{"tp": 1, "conc-list": [2]}]
    scenarios = {"agentic-coding": [{"duration": 1, "search-space": arms}]}
    return workspace.add(recipe={"workload": {"trace": "talk.json"}}, scenarios=scenarios)


def test_an_agentic_point_replays_its_trace_for_its_duration(workspace):
    assert counts(with_trace(workspace).run()) == {"measured": 1}
    [row] = workspace.valid_rows()
    assert row["duration"] >= 0.9
    assert row["completed"] > len(TURNS)
    assert row["by_turn"]


def test_a_trace_that_is_edited_during_the_run_is_not_measured_as_the_old_one(workspace):
    running = with_trace(workspace).behind(held_at("go")).start("run")
    wait_for(workspace.waiting)
    edit(workspace.root / "talk.json", "48", "64")
    (workspace.root / "go").touch()
    assert "talk.json has changed" in running.communicate()[1]
    assert not workspace.valid_rows()


def test_a_scripts_result_is_stored_as_its_own_clients(workspace):
    workspace.add().recipes.clear()
    script = "benchmarks/single_node/fixed_seq_len/fake_fp8_cpu.sh"
    write(workspace.save().root, {script: SCRIPT})
    assert counts(workspace.run()) == {"measured": 2}
    rows = workspace.rows()
    assert [(r["client"], r["completed"], r["median_intvty"]) for r in rows] == [
        ("script", 1, 50),
        ("script", 2, 50),
    ]
    assert "itls" not in rows[0]
    assert not workspace.processes()

    edit(workspace.root / script, "set -e", "echo no GPU; exit 4")
    done = workspace("run", status=1)
    assert "1 failed, 1 skipped" in done.stdout
    assert "| no GPU" in done.stderr


@pytest.mark.parametrize(
    ("changes", "valid"),
    [
        ({}, True),
        ({"completed": 95}, True),
        ({"completed": 94}, False),
        ({"completed": 0, "num_prompts": None}, False),
        ({"completed": None, "num_prompts": None}, True),
        ({"output_throughput": None}, False),
        ({"output_throughput": 0}, False),
        ({"valid": False}, False),
    ],
)
def test_a_scripts_result_is_judged(changes, valid):
    rates = {"output_throughput": 1, "total_token_throughput": 2}
    verdict = script_verdict({"completed": 100, "num_prompts": 100} | rates | changes)
    assert (not verdict.reasons) == valid


def test_ab_spends_nothing_on_timed_loads_when_only_evals_are_asked_for(workspace):
    write(workspace.root, {"questions.jsonl": json.dumps({"question": "1?", "answer": "#### 1"})})
    recipe = {"command": ["false"], "eval": {"data": "questions.jsonl"}}
    for key in "ab":
        workspace.add(key, conc=(1,), recipe=recipe, model_prefix="m")
    workspace("ab", "a", "b", "--evals-only", "--repeats", 1, status=None)
    assert [row["kind"] for row in workspace.rows()] == ["eval"] * 2


def with_dataset(workspace, **more):
    write(workspace.root, {"talks.jsonl": '{"turns": ["SECRET one", "SECRET two"]}\n'})
    scenario = {"file": "talks.jsonl", "osl": 3, "search-space": [{"tp": 1, "conc-list": [1]}]}
    return workspace.add(scenarios={"dataset": [scenario]}, **more)


def kept_bytes(workspace):
    files = (file for file in (workspace.root / ".tokendyno").rglob("*") if file.is_file())
    return b"".join(
        gzip.decompress(f.read_bytes()) if f.suffix == ".gz" else f.read_bytes() for f in files
    )


def test_a_data_set_is_known_by_its_content_and_leaves_no_text_behind(workspace):
    assert counts(with_dataset(workspace, args={"echo": True}).run()) == {"measured": 1}
    [row] = workspace.valid_rows()
    assert (row["workload"], row["completed"]) == (f"dataset {row['dataset_sha256'][:7]} osl 3", 4)
    assert b"SECRET" not in kept_bytes(workspace)

    (workspace.root / "talks.jsonl").rename(workspace.root / "moved.jsonl")
    edit(workspace.root / "configs/test-master.yaml", "talks.jsonl", "moved.jsonl")
    assert workspace.json("plan")[0]["measured"]
    edit(workspace.root / "moved.jsonl", "two", "three")
    assert not workspace.json("plan")[0]["measured"]
    edit(workspace.root / "moved.jsonl", "turns", "tunes")
    assert "moved.jsonl:1: " in workspace("run", status=2).stderr
    assert len(workspace.starts()) == 1


def test_a_log_keeps_prompts_when_that_is_asked_for(workspace):
    recipe = {"workload": {"keep-text": True, "requests": 1, "warmup": 0}}
    with_dataset(workspace, args={"echo": True}, recipe=recipe).run()
    assert b"SECRET" in kept_bytes(workspace)


def test_ab_and_the_dashboards_charts_take_a_data_set(workspace):
    compared = with_dataset(workspace).json("ab", "fake", "--arg", "tpot-ms=200", "--repeats", 2)
    (name,) = {row["workload"] for row in workspace.valid_rows()}
    changes = {each["metric"]: each["change"] for each in compared["points"]}
    assert changes["median_intvty"] == pytest.approx(-0.75, abs=0.1)
    with serving(workspace.root) as url:
        (curve,) = ask(url, "curves", model="fake", workload=name)["curves"]
    assert (name.split()[0], len(curve["points"])) == ("dataset", 1)


def test_a_search_takes_a_data_set_and_any_percentile(workspace):
    objectives = ["--slo", "p95_ttft=5", "--slo", "p75_itl=1", "--slo", "p97.5_intvty=2"]
    found = with_dataset(workspace).json("search", "fake", *objectives, "--max", 1)
    assert found["best"]["p95_ttft"] == pytest.approx(0.15, abs=0.1)
    assert found["best"]["p75_itl"] == pytest.approx(0.05, abs=0.02)


def test_speculation_on_random_prompts_is_marked_and_plan_points_to_a_data_set(workspace):
    workspace.add(conc=[1], arms=[{"tp": 1, "spec-decoding": "ngram"}])
    assert "{dataset: FILE}" in workspace("plan").stderr
    workspace.run()
    assert "random-speculation" in workspace.valid_rows()[0]["warnings"]
