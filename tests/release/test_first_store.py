"""Every release opens tests/fixtures/store-0.1, which must never be written anew.

Its entries of 23 December are made up, to hold GPUs, split roles and a killed run, and so are its
imported rows. The others are real runs of the fake server, with only the host's name replaced.
exported.jsonl is what the first release exported from it.
"""

import json

from support.harness import tokendyno, tokendyno_json
from tokendyno import api
from tokendyno.load.records import REQUESTS_FILE, read_requests
from tokendyno.store.store import open_store

PROMOTED, RETRACTED, REUSING = "fffaf0491e09bedc", "a7f4a9475c4d9b26", "e6e200e83049aaa7"


def test_every_row_keeps_every_field_and_value(first_store):
    then = list(map(json.loads, (first_store / "exported.jsonl").read_text().splitlines()))
    now = api.rows(first_store)
    assert [{name: new[name] for name in old} for old, new in zip(then, now, strict=True)] == then
    assert open_store(first_store).damaged() == []


def test_its_runs_keep_their_states_and_answers(first_store):
    names = ("run", "state", "official", "measured", "reused", "failed", "pull_request")
    assert [tuple(map(run.get, names)) for run in tokendyno_json("runs", cwd=first_store)] == [
        ("b0000000000000b1", "failed", True, 2, 0, 1, 17),
        ("b0000000000000b2", "unfinished", True, 1, 1, 0, None),
        (PROMOTED, "failed", True, 2, 0, 1, 7),
        (RETRACTED, "retracted", False, 1, 0, 0, None),
        (REUSING, "finished", True, 0, 2, 0, None),
    ]
    assert [row["run"] for row in api.rows(first_store, run=REUSING)] == [PROMOTED] * 2


def test_the_same_files_give_the_same_fingerprints_so_nothing_is_measured_again(first_store):
    points = api.plan(first_store)
    assert [point["measured"] for point in points] == [True, True, False]
    stored = {row["fingerprint"] for row in api.rows(first_store, run=PROMOTED)}
    assert {p["fingerprint"] for p in points} | {points[1]["eval"]["fingerprint"]} == stored
    for measurement in map(
        open_store(first_store).measurement, ["a0000000000000a1", "a0000000000000a4"]
    ):
        assert measurement.point.fingerprint == measurement.fingerprint


def test_a_measurement_keeps_its_command_its_log_and_its_requests(first_store):
    shown = tokendyno("show", "a0000000000000a1", cwd=first_store).stdout
    assert "MODE=fast vllm serve acme/tiny --port 8000 --tensor-parallel-size 8" in shown
    assert "loading weights" in shown
    store = open_store(first_store)
    for row in api.rows(first_store, run=PROMOTED, kind="load"):
        requests = read_requests(store.attachment(row["id"], REQUESTS_FILE))
        assert sum(request.output_tokens for request in requests) == row["total_output_tokens"]


def test_it_is_drawn_and_copied_whole(first_store, tmp_path):
    assert "warning" not in tokendyno("report", cwd=first_store).stderr
    page = (first_store / "report.html").read_text()
    assert all(row["id"] in page for row in api.rows(first_store, run=REUSING))
    tokendyno("pull", first_store / "results", cwd=tmp_path)
    assert api.rows(tmp_path) == api.rows(first_store)
