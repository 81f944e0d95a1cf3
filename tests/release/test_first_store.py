"""Every release opens tests/fixtures/store-0.1, which must never be written anew.

Its entries of 23 December are made up, to hold GPUs, split roles and a killed run, and so are its
imported rows. The others are real runs of the fake server and of a script, with the host's name,
the folder and the runs' ids replaced.
exported.jsonl is what the first release exported from it.
"""

from support.harness import tokendyno, tokendyno_json
from tokendyno import api
from tokendyno.load.records import REQUESTS_FILE, read_requests
from tokendyno.store.store import open_store

PROMOTED, RETRACTED, REUSING = "fffaf0491e09bedc", "a7f4a9475c4d9b26", "e6e200e83049aaa7"
SEARCH, OTHERS, AB = "c0000000000000c1", "c0000000000000c2", "c0000000000000c3"


def test_it_holds_every_kind_of_entry_and_file(first_store):
    files = {(path.parts[-4], path.name) for path in first_store.glob("results/*/*/*/*")}
    attached = ("server.log", "requests.jsonl.gz", "power.csv", "samples.jsonl", "eval.log")
    assert {each for each in files if each[1] != "entry.json"} == {
        *(("measurements", name) for name in ("measurement.json", *attached)),
        ("run-starts", "run.json"),
        ("run-ends", "run.json"),
        ("promotions", "promotion.json"),
        ("retractions", "retraction.json"),
        ("imports", "import.json"),
        ("imports", "rows.jsonl"),
    }


def test_its_runs_keep_their_states_and_answers(first_store):
    names = ("run", "state", "official", "measured", "reused", "failed", "pull_request")
    assert [tuple(map(run.get, names)) for run in tokendyno_json("runs", cwd=first_store)] == [
        ("b0000000000000b1", "failed", True, 2, 0, 2, 17),
        ("b0000000000000b2", "unfinished", True, 1, 1, 0, None),
        (PROMOTED, "failed", True, 2, 0, 1, 7),
        (RETRACTED, "retracted", False, 1, 0, 0, None),
        (REUSING, "finished", True, 0, 2, 0, None),
        (SEARCH, "finished", False, 1, 0, 0, None),
        (OTHERS, "failed", False, 2, 0, 2, None),
        (AB, "finished", False, 2, 0, 0, None),
    ]
    assert open_store(first_store).run(SEARCH).conclusion
    assert "0 worse, 2 better" in tokendyno("compare", AB, cwd=first_store).stdout
    assert [row["run"] for row in api.rows(first_store, run=REUSING)] == [PROMOTED] * 3


def test_the_same_files_give_the_same_fingerprints(first_store):
    points = api.plan(first_store)
    assert [point["measured"] for point in points] == [True, True, False]
    assert "an earlier release measured it" in points[0]["again"]
    stored = {row["fingerprint"] for row in api.rows(first_store, run=PROMOTED)}
    assert {p["fingerprint"] for p in points} | {points[1]["eval"]["fingerprint"]} == stored
    store = open_store(first_store)
    for row in store.rows(imported=False):
        assert store.measurement(row["id"]).point.fingerprint == row["fingerprint"]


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
