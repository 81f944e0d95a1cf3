"""What `run` measures, and what it reuses."""

import os
import pty
import subprocess
from contextlib import suppress

import pytest

from support import llama
from support.harness import TOKENDYNO, commit, edit, git, write
from support.workspace import counts
from tokendyno.store.store import open_store


def test_points_with_equal_launches_share_a_server_and_get_its_figures(workspace):
    done = workspace.add(conc=(2, 1))("run")
    rows = workspace.valid_rows()
    assert [row["conc"] for row in rows] == [1, 2]
    assert [row["completed"] for row in rows] == [2, 4]
    assert all(row["median_ttft"] >= 0.15 for row in rows)
    assert len(workspace.starts()) == 1
    assert "2 measured" in done.stdout
    assert "tok/s/GPU" in done.stdout
    assert "GPU time:" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr
    assert not workspace.processes()


def test_only_the_points_that_changed_are_measured_again(workspace):
    first = workspace.add().run()
    assert counts(first) == {"measured": 2}
    assert first["gpu_seconds"]["measuring"] > 1 > first["gpu_seconds"]["saved"]

    second = workspace.run()
    assert counts(second) == {"reused": 2}
    assert second["gpu_seconds"]["saved"] > 1 > second["gpu_seconds"]["measuring"]
    assert workspace.valid_rows("--run", second["run"]) == workspace.valid_rows()
    assert len(workspace.starts()) == 1

    workspace.add(recipe={"when": [{"if": "conc == 2", "args": {"slots": 8}}]})
    assert counts(workspace.run()) == {"measured": 1, "reused": 1}


def test_repeats_top_up_each_on_a_fresh_server_and_force_takes_new_ones(workspace):
    def answers(*flags):
        run_id = workspace.run(*flags)["run"]
        store = open_store(workspace.root, read_only=True)
        return {each.id for each in store.results_of_run(store.run(run_id)) if each.valid}

    workspace.add(conc=(1,))
    one = answers()
    three = answers("--repeats", 3)
    assert (len(three), len(workspace.starts())) == (3, 3)
    assert one < three
    assert answers() == three
    forced = answers("--force", "--repeats", 2)
    assert len(forced - three) == 2
    assert answers() == forced


def test_an_official_run_reuses_only_official_results_and_none_too_old(workspace):
    workspace.add(conc=(1,)).run()
    assert counts(workspace.run("--official")) == {"measured": 1}
    assert [row["official"] for row in workspace.valid_rows()] == [False, True]
    assert counts(workspace.run("--official", "--max-age", 1)) == {"reused": 1}
    assert counts(workspace.run("--max-age", 1e-9)) == {"measured": 1}


def test_a_change_tried_from_flags_makes_the_point_that_the_edit_would(workspace):
    workspace.add(conc=(1,)).behind('echo "mode is $MODE"; exec "$@"')
    assert counts(workspace.run("--arg", "slots=4", "--env", "MODE=fast")) == {"measured": 1}
    assert "mode is fast" in workspace("logs").stdout
    workspace.recipes["fake"]["args"]["slots"] = 4
    workspace.recipes["fake"]["env"] = {"MODE": "fast"}
    assert counts(workspace.save().run()) == {"reused": 1}


def test_a_branch_measures_what_it_added_and_records_its_pull_request(workspace):
    commit(workspace.add(conc=(1,)).root)
    git(workspace.root, "switch", "-c", "more")
    head = commit(workspace.add(conc=(1, 2)).root)
    assert counts(workspace.run("--since", "main", "--pr", 7)) == {"measured": 1}
    assert [(row["conc"], row["commit"]) for row in workspace.valid_rows()] == [(2, head)]
    assert workspace.json("runs")[0]["pull_request"] == 7
    assert git(workspace.root, "status", "--porcelain") == ""
    assert counts(workspace.run("--since", "more")) == {}


def test_a_changed_host_program_is_measured_again(workspace):
    write(workspace.root, {"serve": '#!/bin/sh\nexec "$@"\n'})
    (workspace.root / "serve").chmod(0o755)
    workspace.add(conc=(1,)).recipes["fake"]["command"].insert(0, "./serve")
    workspace.save().run()
    edit(workspace.root / "serve", "exec", "exec env A=1")
    assert counts(workspace.run()) == {"measured": 1}


def test_a_config_is_skipped_without_its_gpu_or_a_recipe(workspace):
    workspace.add("big", runner="gb300").add("bare").recipes.pop("bare")
    done = workspace.save()("run")
    assert "this machine has no GB300" in done.stderr
    assert "needs a recipe" in done.stderr
    assert "4 skipped" in done.stdout
    assert not workspace.starts()


def test_smoke_keeps_the_lowest_concurrency_of_each_arm(workspace):
    workspace.add(conc=(4, 2, 8), arms=({"tp": 1}, {"tp": 2}))
    assert counts(workspace.run("--smoke")) == {"measured": 2}
    assert [(row["tp"], row["conc"]) for row in workspace.valid_rows()] == [(1, 2), (2, 2)]


def test_two_configs_with_the_same_point_measure_it_once(workspace):
    for key in ("one", "two"):
        workspace.add(key, conc=(1,), args={"name": "same"}, model_prefix="same")
    assert counts(workspace.run()) == {"measured": 1, "reused": 1}
    assert len(workspace.valid_rows()) == 1


@pytest.mark.parametrize("flags", ["--repeats 0", "--budget nan", "--max-age -1", "fakr"])
def test_bad_usage_leaves_no_trace(workspace, flags):
    assert flags.split()[0] in workspace.add()("run", *flags.split(), status=2).stderr
    assert not (workspace.root / ".tokendyno").exists()


def test_a_terminal_gets_progress_bars(workspace):
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    root = workspace.add(conc=(1,)).root
    with subprocess.Popen([*TOKENDYNO, "run"], cwd=root, env=env, stdout=theirs, stderr=theirs):
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
    assert "━" in shown.decode()
    assert "0/1" in shown.decode()


@pytest.mark.alone
def test_real_llama_cpp_is_swept(workspace):
    workspace.add(image=llama.IMAGE, model=llama.MODEL, precision=llama.PRECISION)
    workspace.recipes["fake"] = {
        "configs": ["fake"],
        "extends": "llama.cpp",
        "args": {"parallel": 2, "ctx-size": 1024},
        "workload": {"requests": "{{ conc * 2 }}", "warmup": 1, "range-ratio": 1},
    }
    assert counts(workspace.save().run()) == {"measured": 2}
    one, two = workspace.valid_rows()
    assert (two["total_input_tokens"], two["total_output_tokens"]) == (4 * 32, 4 * 4)
    assert one["boot"] == two["boot"]
    assert "9222" in one["engine"]
    assert counts(workspace.run()) == {"reused": 2}
    assert not workspace.processes()
