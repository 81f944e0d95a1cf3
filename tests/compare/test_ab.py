import json

import pytest

from support.harness import commit, edit, tokendyno, tokendyno_json, write
from support.llama import OLD_IMAGE

SLOW = {"tpot-ms": 100}


def verdict(found, metric):
    (row,) = [row for row in found["points"] if row["metric"] == metric]
    return row["verdict"]


def test_two_configs_take_turns_on_fresh_servers(workspace):
    workspace.add("a", conc=[1], model_prefix="m").add("b", [1], SLOW, model_prefix="m")
    found = workspace.json("ab", "a", "b", "--fail-on-regression", status=1)
    assert verdict(found, "median_intvty") == "worse"
    assert [row["config"] for row in workspace.rows()] == ["a", "b"] * 3
    assert len(workspace.starts()) == 6


def test_two_revisions_measure_only_where_they_differ(workspace):
    base = commit(workspace.add("a", [1], SLOW).add("untouched").root)
    commit(workspace.add("a", [1]).root)
    found = workspace.json("ab", base, "HEAD", "--rounds", 1)
    assert verdict(found, "median_intvty") == "better"
    assert {row["config"] for row in workspace.rows()} == {"a"}
    assert "nothing to compare" in workspace("ab", "HEAD", ".", status=2).stderr
    assert 'Did you mean "untouched"?' in workspace("ab", "a", "untuched", status=2).stderr


def test_sides_that_can_give_no_verdict_are_refused_before_any_server_starts(workspace):
    workspace.add("a", model_prefix="m").add("b", args=SLOW, model_prefix="other")
    assert "the new side other at 32/4" in workspace("ab", "a", "b", status=2).stderr
    del workspace.recipes["b"]
    assert "b cannot run: " in workspace.save()("ab", "a", "b", status=2).stderr
    assert workspace.starts() == []


def test_a_side_that_is_skipped_fails_the_comparison(workspace):
    workspace.add("a", [1], model_prefix="m").add("b", [1], model_prefix="m", runner="mi355x")
    assert "was not measured: " in workspace("ab", "a", "b", "--rounds", 1, status=1).stderr


@pytest.mark.alone
def test_two_real_builds_of_llama_cpp(tmp_path):
    key = "smollm2-q8_0-cpu-llama.cpp"
    tokendyno("init", cwd=tmp_path)
    edit(tmp_path / "configs/cpu-master.yaml", "osl: 24", "osl: 8")
    edit(tmp_path / "recipes/smollm2.yaml", "conc * 4", "conc * 2")
    flags = ["--image", OLD_IMAGE, "--conc", "1", "--rounds", "2"]
    found = tokendyno_json("ab", key, *flags, cwd=tmp_path)
    assert [row["samples"] for row in found["points"]] == [[2, 2]] * 4
    assert all(row["low"] < row["change"] < row["high"] for row in found["points"])
    rows = json.loads(tokendyno("export", cwd=tmp_path).stdout)
    assert ["8646" in row["engine"] for row in rows] == [False, True] * 2


def test_evals_alone_are_compared_where_they_differ_whatever_the_timed_loads_do(workspace):
    def declare(requests, answer):
        question = json.dumps({"question": "What is 1 + 1?", "answer": f"#### {answer}"})
        write(workspace.root, {"questions.jsonl": question})
        recipe = {"command": ["false"], "eval": {"data": "questions.jsonl"}}
        return workspace.add(conc=(1,), recipe=recipe | {"workload": {"requests": requests}})

    base = commit(declare(requests=2, answer=2).root)
    done = declare(requests=3, answer=2)("ab", base, "--evals-only", status=2)
    assert "nothing to compare" in done.stderr
    declare(requests=2, answer=3)("ab", base, "--evals-only", status=1)
    rows = workspace.rows()
    assert len({row["fingerprint"] for row in rows}) == 2
    assert {row["kind"] for row in rows} == {"eval"}
