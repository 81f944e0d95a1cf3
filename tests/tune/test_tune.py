"""`tokendyno tune` against servers whose speed its flags set."""

import copy
import json

import pytest
import yaml

from support.harness import commit, git, wait_for, write
from support.planning import declare
from tokendyno.experiments.tune.points import SettingPlanner

BROKEN_KERNEL = 'echo "$KERNEL" >> kernels.log; [ "$KERNEL" != broken ] && exec "$@"'


def statuses(tuned):
    return {tuple(trial["settings"].values()): trial["status"] for trial in tuned["trials"]}


def test_the_winner_is_proven_in_fresh_turns_and_written_with_its_entry(workspace):
    workspace.add(conc=(1, 2), args={"tpot-ms": 120})
    commit(workspace.root)
    tuned = workspace.json("tune", "fake", "--try", "tpot-ms=40,120,250", "--write", "--pr", 7)
    assert (tuned["verdict"], tuned["best"]["args"]) == ("better", {"tpot-ms": "40"})
    assert 0 < tuned["low"] < tuned["change"] < tuned["high"]
    assert statuses(tuned) == {(): "measured", ("40",): "measured", ("250",): "stopped"}
    assert len(workspace.starts()) == 3 + 6

    proof = [row for row in workspace.rows() if row["run"] == tuned["runs"][1] and row["conc"] == 1]
    assert [row["settings"]["--tpot-ms"] for row in proof] == ["120", "40"] * 3
    (entry,) = yaml.safe_load((workspace.root / "perf-changelog.yaml").read_text())
    assert (
        "Tuned: throughput per GPU +" in entry["description"][0],
        len(entry["description"]),
    ) == (True, 2)
    assert all(row["measured"] for row in workspace.json("plan"))
    assert "tpot-ms" in workspace("show", tuned["runs"][0]).stdout


def test_with_no_gain_nothing_is_written_and_a_failed_start_is_never_tried_again(workspace):
    workspace.add(conc=(1,)).behind(BROKEN_KERNEL)
    commit(workspace.root)
    flags = ("--try", "env.KERNEL=broken,plain", "--try", "tpot-ms=200,", "--write")
    assert "write NAME=A,B" in workspace("tune", "fake", *flags, status=2).stderr
    flags = ("--try", "env.KERNEL=broken,plain", "--try", "tpot-ms=200,300", "--write")
    tuned = workspace.json("tune", "fake", *flags)
    assert (tuned["verdict"], tuned["best"]["env"], tuned["written"]) == ("same", {}, [])
    assert sorted(statuses(tuned).values()) == ["failed"] * 2 + ["measured"] * 3
    booted = (workspace.root / "kernels.log").read_text()
    assert statuses(workspace.json("tune", "fake", *flags)) == statuses(tuned)
    assert (workspace.root / "kernels.log").read_text() == booted
    assert git(workspace.root, "status", "--porcelain") == ""


@pytest.mark.parametrize("base", ["vllm", "sglang", "trt", "llama.cpp"])
def test_each_base_suggests_settings_that_can_be_planned(tmp_path, base):
    root = declare(tmp_path, f"extends: {base}", {"tp": 1}, runner="cpu", precision="bf16")
    planner = SettingPlanner(root, "m", [], ladders=False, max_conc=None, warn=lambda _: None)
    space = planner.space
    settings = {each for at in range(len(space.knobs)) for each in space.varying(space.today, at)}
    assert len({planner.own(each)[0].fingerprint for each in settings}) == len(settings) > 4


def test_launches_and_the_budget_bound_the_search(workspace):
    workspace.add(conc=(1,), recipe={"try": {"tpot-ms": [150, 200, 250, 300]}})
    done = workspace("tune", "fake", "--max-launches", 3)
    assert (len(workspace.starts()), "--max-launches 3 ended the search" in done.stdout) == (
        3,
        True,
    )
    done = workspace("tune", "fake", "--budget", 0.001, "--force")
    assert (len(workspace.starts()), "must also pay for the proof" in done.stdout) == (4, True)


def test_trials_run_side_by_side_and_each_keeps_its_server_for_all_its_loads(workspace):
    workspace.add(runner="h100", conc=(1, 2)).settings(fleet={"h100": {"gpus-per-node": 2}})
    flags = ("--try", "label=a,b", "--parallel", 2, "--margin", 0.5)
    assert set(statuses(workspace.json("tune", "fake", *flags)).values()) == {"measured"}
    rows = workspace.valid_rows()[2:]
    assert (len(workspace.starts()), [row["conc"] for row in rows]) == (3, [2, 2, 1, 1])


def test_an_interrupted_search_goes_on_with_the_trials_that_it_had(workspace):
    flags = ("tune", "fake", "--try", "tpot-ms=150,200,250")
    searching = workspace.add(conc=(1,)).start(*flags)
    wait_for(lambda: workspace.stored() == 3)
    searching.terminate()
    assert "The same command goes on" in searching.communicate()[1]
    assert len(workspace.json(*flags)["trials"]) == 4
    assert len(workspace.valid_rows()) == 4


def test_with_objectives_it_seeks_the_most_throughput_within_them(workspace):
    workspace.add(conc=(1, 4), args={"slots": 1, "ttft-ms": 200, "tpot-ms": 100})
    tuned = workspace.json("tune", "fake", "--try", "slots=2", "--slo", "p95_ttft=0.5")
    assert (tuned["verdict"], tuned["change"]) == ("better", pytest.approx(1, abs=0.25))


def test_only_arms_on_the_frontier_are_kept_and_a_shared_recipe_changes_for_one_config(workspace):
    workspace.add(conc=(1,), arms=[{"tp": 2}], args={"tpot-ms": 100})
    workspace.configs["other"] = copy.deepcopy(workspace.configs["fake"]) | {"precision": "fp4"}
    workspace.recipes["fake"]["configs"].append("other")
    commit(workspace.save().root)
    other = workspace.json("plan", "other")
    tuned = workspace.json("tune", "fake", "--try", "tp=1,2", "--try", "tpot-ms=50", "--write")
    assert (tuned["best"]["sizes"], tuned["best"]["args"]) == ({"tp": 1}, {"tpot-ms": "50"})
    assert [(row["tp"], row["measured"]) for row in workspace.json("plan", "fake")] == [(1, True)]
    assert workspace.json("plan", "other") == other


def test_a_winner_that_fails_its_eval_is_not_written(workspace):
    questions = "".join(json.dumps({"question": q, "answer": "#### 1"}) + "\n" for q in "ab")
    write(workspace.root, {"questions.jsonl": questions})
    check = {"data": "questions.jsonl", "max-tokens": 2, "pass-mark": 0.5}
    workspace.add(conc=(1,), args={"tpot-ms": 150}, recipe={"eval": check})
    tuned = workspace.json("tune", "fake", "--try", "tpot-ms=40", "--write")
    assert (tuned["verdict"], tuned["low"] > 0, tuned["written"]) == ("worse", True, [])


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        ("", "Give --try NAME=A,B"),
        ("--try tp=two", "whole numbers"),
        ("--try env.HF_TOKEN=hf_abcdefgh", "secret"),
        ("--try warm=false", "--try warm: "),
        ("--try a=1 --max-conc 4", "goes with --slo"),
    ],
)
def test_bad_input_is_named_before_any_server_starts(workspace, flags, told):
    assert told in workspace.add()("tune", "fake", *flags.split(), status=2).stderr
    assert workspace.starts() == []


def test_a_profile_comes_from_a_load_of_its_own_and_has_no_figures(workspace):
    assert "profile" in workspace.add(conc=(1, 2))("run", "--profile").stdout
    *timed, profiled = workspace.valid_rows()
    assert [row["kind"] for row in (*timed, profiled)] == ["load", "load", "profile"]
    assert (profiled["tput_per_gpu"], profiled["boot"] in {row["boot"] for row in timed}) == (
        None,
        False,
    )
    (trace,) = workspace.root.glob(f".tokendyno/results/*/*/{profiled['id']}/profile-1-rank-0.*")
    assert json.loads(trace.read_text()) == [["/start_profile", 2], ["/stop_profile", 4]]


def test_a_profile_is_of_the_arm_as_max_ep_has_clamped_it(workspace):
    workspace.add(conc=(1,), arms=[{"tp": 2, "ep": 2}]).run("--profile", "--max-ep", 1)
    rows = workspace.valid_rows()
    assert [(row["kind"], row["ep"]) for row in rows] == [("load", 1), ("profile", 1)]


def test_a_config_that_fails_one_of_its_own_loads_is_not_tuned(workspace):
    workspace.add(conc=(1, 2), args={"die-after": 4})
    told = workspace("tune", "fake", "--try", "tpot-ms=40", "--budget", 1, status=1).stderr
    assert "Today's settings of fake give nothing to compare with" in told
    assert {row["settings"]["--tpot-ms"] for row in workspace.rows()} == {"50"}
