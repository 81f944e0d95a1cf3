"""Only like meets like: what gives a workload a name of its own."""

import json

import pytest

from support.harness import tokendyno, write
from support.planning import planned
from tokendyno.model.workload import Workload


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ("{}", "128/64"),
        ("{range-ratio: 1, seed: 3, requests: 7}", "128/64"),
        ("{range-ratio: 0.5}", "128/64 range 0.5"),
        ("{prefix-len: 32}", "128/64 prefix 32"),
    ],
)
def test_a_recipes_workload_is_named_for_what_is_sent(tmp_path, fields, name):
    point = planned(tmp_path, f"extends: vllm\nworkload: {fields}").point
    assert point.coordinates.workload.name == name


def test_a_trace_is_named_by_its_content_and_not_by_the_arms_lengths(tmp_path):
    def name(file, length):
        line = {"timestamp": 0, "input_length": length, "output_length": 4, "hash_ids": [1]}
        write(tmp_path, {file: json.dumps(line)})
        point = planned(tmp_path, f"extends: vllm\nworkload: {{trace: {file}}}").point
        return point.coordinates.workload.name

    assert name("a.jsonl", 30).startswith("trace ")
    assert name("a.jsonl", 30) == name("b.jsonl", 30) != name("a.jsonl", 31)


@pytest.mark.parametrize(
    ("means", "name"),
    [
        ((920, 920), "1024/1024"),
        ((1060, 1024), "1024/1024"),
        ((None, None), "1024/1024"),
        ((512, 512), "1024/1024 other lengths"),
        ((1024, 200), "1024/1024 other lengths"),
    ],
)
def test_measured_lengths_can_show_a_plain_name_to_be_wrong(means, name):
    assert Workload(name="1024/1024", isl=1024, osl=1024).as_measured(*means).name == name


def test_sglangs_default_range_is_imported_as_another_workload(tmp_path):
    def result(ratio):
        mean = 1024 * (1 + ratio) / 2
        return {
            "backend": "sglang",
            "dataset_name": "random",
            "random_input_len": 1024,
            "random_output_len": 1024,
            "random_range_ratio": ratio,
            "max_concurrency": 4,
            "completed": 40,
            "duration": 10,
            "total_input_tokens": int(40 * mean),
            "total_output_tokens": int(40 * mean),
            "total_output_tokens_retokenized": int(40 * mean),
            "output_throughput": 4 * mean,
            "median_e2e_latency_ms": 1000,
            "median_tpot_ms": 10,
        }

    write(tmp_path, {"r.jsonl": "\n".join(json.dumps(result(ratio)) for ratio in (0.0, 1.0))})
    tokendyno("import", "r.jsonl", "--hw", "h100", "--tp", 1, "--model", "m", cwd=tmp_path)
    rows = json.loads(tokendyno("export", cwd=tmp_path).stdout)
    assert {row["workload"] for row in rows} == {"1024/1024", "1024/1024 range 0"}


def test_a_run_with_a_shared_prefix_is_not_compared_with_one_without(workspace):
    plain = workspace.add(conc=[1]).run()["run"]
    workspace.recipes["fake"]["workload"]["prefix-len"] = 64
    shared = workspace.save().run()["run"]
    compared = workspace.json("compare", plain, shared, status=None)
    assert (compared["points"], len(compared["unpaired"])) == ([], 2)
    assert [row["workload"] for row in workspace.rows()] == ["32/4", "32/4 prefix 64"]
