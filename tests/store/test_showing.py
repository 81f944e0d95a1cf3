import json
import shlex
import subprocess
from itertools import pairwise

import pytest

from support.harness import tokendyno, tokendyno_json
from support.results import measurement, point, store_run
from tokendyno.base.errors import InputError
from tokendyno.model.records import Notice, Resolved
from tokendyno.store.store import open_store


def test_a_killed_run_still_shows_the_measurements_that_it_made(tmp_path):
    earlier = measurement(point(4))
    store_run(tmp_path, [earlier])
    made = [measurement(point(8)), measurement(point(16), valid=False)]
    run = store_run(tmp_path, made, reused=[earlier], ended=False, official=True)
    listed = tokendyno_json("runs", cwd=tmp_path)[-1]
    assert (listed["run"], listed["official"], listed["state"]) == (run.id, True, "unfinished")
    assert (listed["measured"], listed["reused"], listed["failed"]) == (1, 1, 1)
    rows = tokendyno_json("export", "--run", run.id[:6], cwd=tmp_path)
    assert [(r["conc"], r["valid"], r["official"]) for r in rows] == [
        (4, True, False),
        (8, True, True),
        (16, False, True),
    ]


def test_a_run_shows_its_points_its_failures_and_a_failed_servers_log(tmp_path):
    made = [measurement(point(4), tput_per_gpu=1234), measurement(point(8), valid=False)]
    logs = {"server.log": b"\x1b[31mCUDA out of memory\x1b[0m\n"}
    run = store_run(tmp_path, made, attachments=logs, commit="c0ffee" * 6, pull_request=17)
    shown = tokendyno("show", run.id, cwd=tmp_path).stdout
    for text in (made[0].id, "1,234", "1 failed. 9 of 40 failed.", "MODE=fast vllm serve"):
        assert text in shown
    assert "  CUDA out of memory\n" in shown
    assert "#17 c0ffeec0" in tokendyno("runs", "--pr", 17, cwd=tmp_path).stdout


def test_a_point_shows_what_a_stranger_needs_to_reproduce_it(tmp_path):
    made = measurement(
        point(4),
        resolved=Resolved(engine="sha256:abc", model_revision="5eed", gpu="NVIDIA B200"),
        warnings=(Notice(code="queueing", message="Requests waited."),),
        probes={"joules_per_output_token": 6.25, "server_metrics_reason": "It has no /metrics."},
        result={"ideal_prefix_hit_rate": 0.75, "by_turn": [{"from": 1, "median_ttft_ms": 81.5}]},
    )
    store_run(tmp_path, [made], attachments={"server.log": b"first\n" + b"more\n" * 30})
    shown = tokendyno("show", made.fingerprint[:8], cwd=tmp_path).stdout
    wanted = "vllm/vllm-openai:v1 (sha256:abc)|5eed|NVIDIA B200|Requests waited.|6.25|no /metrics"
    for text in (*wanted.split("|"), "0.75", "81.5", "the last 20 of 31 lines"):
        assert text in shown
    assert "MODE=fast vllm serve acme/tiny --port 8000 --tensor-parallel-size 8\n" in shown
    load = shlex.split(next(line for line in shown.splitlines() if line.startswith("tokendyno ")))
    assert {
        ("--base-url", "http://127.0.0.1:8000"),
        ("--conc", "4"),
        ("--num-prompts", "40"),
        ("--num-warmups", "8"),
        ("--random-range-ratio", "0.8"),
    } <= set(pairwise(load))
    assert "  first\n" in tokendyno("show", made.id, "--log", cwd=tmp_path).stdout
    assert tokendyno_json("show", made.id, cwd=tmp_path)["launch"]["env"] == {"MODE": "fast"}


def test_the_printed_load_command_repeats_a_real_runs_workload(workspace):
    workspace.add(conc=(2,)).run()
    [row] = workspace.rows()
    server, load = (shlex.split(s) for s in workspace.json("show", row["id"])["reproduce"][1::2])
    server[server.index("8000")] = "0"
    with subprocess.Popen(server, stdout=subprocess.PIPE, text=True) as process:
        try:
            load[load.index("--base-url") + 1] = (
                f"http://127.0.0.1:{int(process.stdout.readline())}"
            )
            again = json.loads(workspace(*load[1:], "--json", status=None).stdout)
        finally:
            process.kill()
    assert again["max_concurrency"] == row["conc"]
    for name in ("completed", "total_input_tokens", "total_output_tokens"):
        assert again[name] == row[name]


def test_an_id_must_name_exactly_one_thing(tmp_path):
    store_run(tmp_path, [measurement(id="x12"), measurement(id="x123"), measurement(id="x2")])
    store = open_store(tmp_path)
    assert store.named("x12") == ("measurement", "x12")
    with pytest.raises(InputError, match=r"x12, measurement x123\. Give more"):
        store.named("x1")
    for unknown in ("", "%", "x_", "\udcff"):
        with pytest.raises(InputError, match="No run, measurement or fingerprint"):
            store.named(unknown)
    assert "tokendyno runs" in tokendyno("export", "--run", "x2", cwd=tmp_path, status=2).stderr


def test_a_retracted_run_stays_on_disk_and_in_the_export_but_counts_for_nothing(tmp_path):
    earlier, bad = measurement(point(4)), measurement(point(8))
    store_run(tmp_path, [earlier], official=True)
    run = store_run(tmp_path, [bad], reused=[earlier], official=True)
    for _ in range(2):
        done = tokendyno("retract", run.id, "--reason", "a fan failed", "--json", cwd=tmp_path)
        assert [each["retracted"] for each in json.loads(done.stdout)] == [1]
    kept, withdrawn = tokendyno_json("export", cwd=tmp_path)
    assert (kept["valid"], kept["official"]) == (True, True)
    assert (withdrawn["valid"], withdrawn["official"]) == (False, False)
    assert (withdrawn["retraction"], withdrawn["tput_per_gpu"]) == ("a fan failed", 1000)
    assert tokendyno_json("runs", cwd=tmp_path)[-1]["state"] == "retracted"
    assert open_store(tmp_path).measured([bad.fingerprint]) == set()
    assert len(list(tmp_path.glob(".tokendyno/results/retractions/*/*"))) == 1
    assert (
        "empty" in tokendyno("retract", kept["id"], "--reason", " ", cwd=tmp_path, status=2).stderr
    )


def test_several_results_are_retracted_together_or_not_at_all(tmp_path):
    ids = [store_run(tmp_path, [measurement(point(conc))]).id for conc in (4, 8)]
    tokendyno("retract", *ids, "absent", "--reason", "a fan", cwd=tmp_path, status=2)
    assert len(tokendyno_json("export", "--valid", cwd=tmp_path)) == 2
    done = tokendyno_json("retract", *ids, ids[0], "--reason", "a fan", cwd=tmp_path)
    assert [each["id"] for each in done] == ids
    assert tokendyno_json("export", "--valid", cwd=tmp_path) == []
