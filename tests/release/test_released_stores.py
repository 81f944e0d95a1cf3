"""Every release opens the stores in tests/fixtures, which must never be written anew.

store-0.2 holds real runs of the fake server: a data set, a tuning with its proof, and a profile.
Each one's exported.jsonl is what its release exported from it.
"""

import gzip
import json
import shutil

import msgspec
import pytest

from support.harness import ROOT, tokendyno
from tokendyno import api
from tokendyno.load.records import REQUESTS_FILE, read_requests
from tokendyno.store import entries
from tokendyno.store.store import open_store


@pytest.fixture(params=["0.1", "0.2"])
def released(request, tmp_path):
    return shutil.copytree(ROOT / f"tests/fixtures/store-{request.param}", tmp_path / "store")


def within(then, now):
    """Whether all that was stored is still there. A reader passes over a field that it has lost."""
    if isinstance(now, msgspec.Struct):
        now = {f.encode_name: getattr(now, f.name) for f in msgspec.structs.fields(now)}
    if isinstance(then, dict):
        return all(name in now and within(value, now[name]) for name, value in then.items())
    if isinstance(then, list):
        return len(then) == len(now) and all(map(within, then, now))
    return then == now


def test_every_field_of_every_record_and_request_is_still_read(released):
    results = released / "results"
    for folder in results.glob("*/*/*"):
        record = folder / entries.KINDS[folder.parts[-3]][0]
        read = entries.read_entry(results, str(folder.relative_to(results)))
        assert within(json.loads(record.read_text()), read), record
    for path in results.glob(f"*/*/*/{REQUESTS_FILE}"):
        lines = gzip.decompress(path.read_bytes()).splitlines()
        assert within(list(map(json.loads, lines)), read_requests(path.read_bytes())), path


def test_every_row_keeps_every_field_and_value(released):
    then = list(map(json.loads, (released / "exported.jsonl").read_text().splitlines()))
    now = api.rows(released)
    assert [{name: new[name] for name in old} for old, new in zip(then, now, strict=True)] == then
    assert open_store(released).damaged() == []


@pytest.mark.parametrize("released", ["0.2"], indirect=True)
def test_a_tuning_keeps_its_trials_and_each_point_its_fingerprint(released):
    store = open_store(released)
    proof, _ = store.tunings()
    assert {trial.status for trial in store.run(proof).tuning.trials} == {"measured", "failed"}
    assert "--tpot-ms 120 → 40" in tokendyno("compare", proof, cwd=released).stdout
    for row in store.rows():
        assert store.measurement(row["id"]).point.fingerprint == row["fingerprint"]
