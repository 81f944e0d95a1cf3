import json

import pytest

from support.harness import commit, edit, tokendyno, tokendyno_json, write
from support.llama import OLD_IMAGE
from support.results import measurement, point, store_run
from tokendyno import api
from tokendyno.model.records import Sides

SLOW = {"tpot-ms": 100}


def verdict(found, metric):
    (row,) = [row for row in found["points"] if row["metric"] == metric]
    return row["verdict"]


def test_two_configs_take_turns_on_fresh_servers(workspace):
    workspace.add("a", conc=[1], model_prefix="m").add("b", [1], SLOW, model_prefix="m")
    found = workspace.json("ab", "a", "b", "--fail-on-regression", status=1)
    assert verdict(found, "median_intvty") == "worse"
    assert [row["config"] for row in workspace.rows()] == ["a", "b"] * 3
    again = workspace.json("compare", found["run"], "--fail-on-regression", status=1)
    assert again == {name: found[name] for name in again}
    assert workspace.json("show", found["run"])["conclusion"].startswith("A/B of b against a. ")
    assert len(workspace.starts()) == 6


def test_two_revisions_measure_only_where_they_differ(workspace):
    base = commit(workspace.add("a", [1], SLOW).add("untouched").root)
    commit(workspace.add("a", [1]).root)
    found = workspace.json("ab", base, "HEAD", "--rounds", 2)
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


@pytest.mark.parametrize(
    ("other", "said"),
    [
        ({"conc": [2]}, "No points pair: the base has m at 32/4 TP1 conc 1, and the new side"),
        ({"conc": [3, 4]}, "No points pair"),
        ({"conc": [1], "runner": "mi355x"}, "b cannot run: "),
        ({"conc": [1], "recipe": {"workload": {"trace": "t.jsonl"}}}, "new side m at trace "),
    ],
)
def test_sides_whose_points_cannot_be_judged_cost_no_boot(workspace, other, said):
    request = {"timestamp": 0, "input_length": 8, "output_length": 4, "hash_ids": [0]}
    write(workspace.root, {"t.jsonl": json.dumps(request)})
    workspace.add("a", [1], model_prefix="m").add("b", model_prefix="m", **other)
    assert said in workspace("ab", "a", "b", status=2).stderr
    assert workspace.starts() == []


def test_curves_with_no_pair_are_measured_only_for_their_frontiers(workspace):
    workspace.add("a", [1, 2], model_prefix="m").add("b", [3, 4], model_prefix="m")
    refused = workspace("ab", "a", "b", "--fail-on-regression", status=2)
    assert "leave out --fail-on-regression" in refused.stderr
    done = workspace("ab", "a", "b", "--rounds", 1)
    assert done.stderr.startswith("No points pair, so only the frontiers are compared")
    assert sorted(row["conc"] for row in workspace.rows()) == [1, 2, 3, 4]


def test_a_point_with_no_counterpart_is_left_out_and_one_that_cannot_start_is_failing(workspace):
    base = commit(workspace.add(conc=[1]).root)
    workspace.add(conc=[1], recipe={"command": ["no-such-program"]}).add("added", [1])
    done = workspace("ab", base, "--rounds", 1, "--json", status=1)
    assert done.stderr.startswith("added: 1 point of the new side left out")
    assert [each["config"] for each in json.loads(done.stdout)["newly_failing"]] == ["fake"]
    assert len(workspace.starts()) == 1


def test_an_unfinished_run_is_compared_as_far_as_it_went(tmp_path):
    old, new = measurement(), measurement(point(image="v2"), tput_per_gpu=500)
    sides = Sides(base=(old.fingerprint,), new=(new.fingerprint,))
    run = store_run(tmp_path, [new, old], sides=sides, ended=False)
    assert api.compare(tmp_path, run.id)["points"][0]["change"] == pytest.approx(-0.5)


def test_any_other_run_is_only_one_side(tmp_path):
    for name in (store_run(tmp_path, [measurement()]).id, "official"):
        assert "only one side" in tokendyno("compare", name, cwd=tmp_path, status=2).stderr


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
