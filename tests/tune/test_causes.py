"""What differs between two sides, and what a rate of requests takes."""

import math

import pytest
from dashboard.driver import ask, serving

from support.harness import shared, tokendyno, tokendyno_json
from support.results import measurement, store_run


def test_compare_runs_and_export_name_the_settings_that_differ(workspace):
    base = workspace.add(conc=(1,)).run()["run"]
    new = workspace.run("--arg", "tpot-ms=60", "--env", "KERNEL=fused")["run"]
    told = workspace("compare", base, new).stdout
    assert "Settings that differ: --tpot-ms 50 → 60; KERNEL unset → fused." in told
    changes = [run["changes"] for run in workspace.json("runs")]
    assert changes == [[], ["--tpot-ms 50 → 60", "KERNEL unset → fused"]]
    assert [row["differs_in"] for row in workspace.json("export")] == [
        {"--tpot-ms": "50", "KERNEL": None},
        {"--tpot-ms": "60", "KERNEL": "fused"},
    ]


def test_the_dashboard_names_the_settings_that_differ(workspace):
    workspace.add(conc=(1,)).run("--official")
    new = workspace.run("--arg", "tpot-ms=60")["run"]
    with serving(workspace.root) as url:
        notes = ask(url, "overlay", run=new)["comparison"]["notes"]
    assert "Settings that differ: --tpot-ms 50 → 60." in notes


def test_a_worse_verdict_comes_with_what_else_moved(tmp_path):
    calm = {"server_preemptions": 0, "throttled_fraction": 0.0, "avg_sm_clock_mhz": 1965.0}
    sides = [(1000, calm), (700, calm | {"server_preemptions": 41, "throttled_fraction": 0.3})]
    runs = [store_run(tmp_path, [measurement(tput_per_gpu=t, probes=p)]).id for t, p in sides]
    told = tokendyno("compare", *runs, cwd=tmp_path).stdout
    assert "this moved too: pre-emptions 0 → 41, time throttled 0% → 30%." in told
    assert "moved too" not in tokendyno("compare", *runs[::-1], cwd=tmp_path).stdout


def test_a_rate_is_sized_from_real_points_that_meet_the_objectives(tmp_path):
    tokendyno("import", shared("data/results/api/benchmarks.json"), cwd=tmp_path)
    flags = ("cost", "--rate", 100, "--workload", "8k1k", "--slo", "p99_ttft=2")
    rows = tokendyno_json(*flags, "--slo", "median_intvty=50", cwd=tmp_path)
    sized = [row for row in rows if row["replicas"]]
    assert 5 < len(sized) < len(rows)
    assert [row["usd_per_hour"] for row in sized] == sorted(row["usd_per_hour"] for row in sized)
    stored = {row["id"]: row for row in tokendyno_json("export", cwd=tmp_path)}
    for row in sized:
        source = stored[row["measurement"]]
        assert (source["p99_ttft"] <= 2, source["median_intvty"] >= 50) == (True, True)
        assert row["replicas"] == math.ceil(100 / row["requests_per_replica"])
        assert row["gpus"] == row["replicas"] * source["gpus"]
        tokens = source["tput_per_gpu"] * source["gpus"]
        assert tokens / row["requests_per_replica"] == pytest.approx(0.9 * 9216, rel=0.12)
    assert "no measured point meets the objectives" in tokendyno(*flags, cwd=tmp_path).stdout
    assert "--rate" in tokendyno("cost", "--slo", "p99_ttft=2", cwd=tmp_path, status=2).stderr
