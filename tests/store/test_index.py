import json
import os
import shutil
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from support.harness import TOKENDYNO, commit, git, tokendyno, tokendyno_json, write
from support.results import measurement, point, store_run
from tokendyno import __version__
from tokendyno.base.errors import InputError
from tokendyno.results.retraction import retract
from tokendyno.store import index
from tokendyno.store.curves import curves
from tokendyno.store.entries import write_measurement
from tokendyno.store.store import open_store


@pytest.fixture
def made(tmp_path):
    measurements = [measurement(point(conc)) for conc in (4, 8, 16)]
    store_run(tmp_path, measurements, official=True)
    return measurements


def answers(root, **options):
    store = open_store(root, **options)
    current = {point(conc).fingerprint: "tiny" for conc in (4, 8, 16, 32)}
    return store.measured(current), curves(store, current), store.rows(), store.runs()


def files_in(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def of_another_version(file):
    with closing(sqlite3.connect(file)) as db:
        db.executescript("DELETE FROM results; PRAGMA user_version = 9999")


def without_a_table(file):
    with closing(sqlite3.connect(file)) as db:
        db.execute("DROP TABLE bodies")


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize(
    "harm",
    [
        lambda file: file.unlink(),
        lambda file: file.write_bytes(b""),
        lambda file: file.write_bytes(b"not a database" * 500),
        lambda file: os.truncate(file, file.stat().st_size // 2),
        lambda file: file.write_bytes(file.read_bytes()[:8192].ljust(file.stat().st_size, b"x")),
        lambda file: file.write_bytes(file.read_bytes().replace(b'{"id":', b"\0\0\0\0\0\0")),
        lambda file: (file.unlink(), file.mkdir()),
        of_another_version,
        without_a_table,
    ],
)
def test_no_harm_to_the_index_changes_an_answer(tmp_path, made, harm, read_only):
    retract(open_store(tmp_path), made[0].id, "noisy neighbour")
    before = answers(tmp_path)
    harm(tmp_path / ".tokendyno/index.sqlite")
    assert answers(tmp_path, read_only=read_only) == before
    assert len(before[0]) == 2


def test_a_corrupt_index_is_made_anew(tmp_path, made):
    file = tmp_path / ".tokendyno/index.sqlite"
    file.write_bytes(b"not a database" * 500)
    assert len(tokendyno_json("export", cwd=tmp_path)) == 3
    assert file.read_bytes().startswith(b"SQLite format 3")


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize(
    "harm",
    [
        lambda folder: os.truncate(folder / "measurement.json", 100),
        lambda folder: os.truncate(folder / "server.log", 3),
        lambda folder: (folder / "server.log").unlink(),
        lambda folder: (folder / "entry.json").unlink(),
        lambda folder: (folder / "entry.json").write_text("[]"),
        lambda folder: (record := folder / "measurement.json").write_text(
            record.read_text().replace("8000.0", "9000.0")
        ),
        lambda folder: folder.rename(folder.with_name("copied")),
        lambda folder: (shutil.rmtree(folder), folder.write_text("a file")),
    ],
)
def test_a_damaged_folder_never_counts_whether_or_not_it_was_indexed(tmp_path, made, harm, indexed):
    [folder] = tmp_path.glob(f".tokendyno/results/measurements/*/{made[0].id}")
    if indexed:
        os.utime(folder / "measurement.json", (0, 0))  # Clocks may tick less often than tests.
        answers(tmp_path)
    harm(folder)
    assert open_store(tmp_path, read_only=True).valid_measurements(made[0].fingerprint) == []
    measured, points, rows, _ = answers(tmp_path)
    assert measured == {each.fingerprint for each in made[1:]}
    assert [p.latest.id for p in points] == [row["id"] for row in rows] == [m.id for m in made[1:]]
    assert len(open_store(tmp_path).damaged()) == 1


def test_damage_is_named_and_a_folder_counts_once_its_copy_is_complete(tmp_path, made):
    [log] = tmp_path.glob(f".tokendyno/results/measurements/*/{made[0].id}/server.log")
    content = log.read_bytes()
    log.unlink()
    done = tokendyno("export", cwd=tmp_path)
    assert len(json.loads(done.stdout)) == 2
    assert f"{made[0].id}: server.log is missing" in done.stderr
    log.write_bytes(content)
    assert len(open_store(tmp_path).rows()) == 3


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_text("{")])
def test_a_damaged_retraction_still_withdraws(tmp_path, made, damage):
    retract(open_store(tmp_path), made[0].id, "noisy neighbour")
    damage(next(tmp_path.rglob("retraction.json")))
    store = open_store(tmp_path)
    assert "It still withdraws" in str(*store.damaged())
    assert not store.results(id=made[0].id)[0].valid


def test_a_write_that_fails_leaves_nothing_behind(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write_measurement(tmp_path, measurement(), {"server.log": b"ready"})
    assert not list(tmp_path.glob("measurements/*/*"))


def test_a_newer_format_is_refused_by_name(tmp_path, made):
    [record] = tmp_path.glob(f".tokendyno/results/measurements/*/{made[0].id}/measurement.json")
    record.write_text('{"format": 2, "point": "something new"}')
    error = tokendyno("export", cwd=tmp_path, status=2).stderr
    assert made[0].id in error
    assert "newer tokendyno, in format 2" in error


def test_an_open_store_notices_new_and_removed_entries_in_settled_folders(
    tmp_path, made, monkeypatch
):
    monkeypatch.setattr(index, "_SETTLING", -1)
    store = open_store(tmp_path)
    before = store.rows()
    with monkeypatch.context() as patched:
        patched.setattr(index, "entries_in", lambda *_: pytest.fail("listed an unchanged day"))
        store.refresh()
        assert store.rows() == before
    time.sleep(0.02)  # A tick of the file system's clock.
    store_run(tmp_path, [measurement(point(32))])
    shutil.rmtree(store.folder(made[0].id))
    store.refresh()
    assert [row["conc"] for row in store.rows()] == [8, 16, 32]


def test_reading_only_changes_no_file_and_still_sees_new_results(tmp_path, made):
    for _ in ("with no index", "with an index that is behind"):
        before = files_in(tmp_path)
        fresh = answers(tmp_path, read_only=True)
        assert files_in(tmp_path) == before
        assert fresh == answers(tmp_path)
        store_run(tmp_path, [measurement(point(32))])


@pytest.mark.parametrize("code", ["SQLITE_CANTOPEN", "SQLITE_FULL"])
def test_where_the_index_cannot_be_written_it_is_kept_in_memory(tmp_path, made, monkeypatch, code):
    expected, connect = answers(tmp_path), sqlite3.connect

    def refusing(name, *args, **options):
        if name == ":memory:":
            return connect(name, *args, **options)
        error = sqlite3.OperationalError("no room, or no permission")
        error.sqlite_errorname = code
        raise error

    monkeypatch.setattr(sqlite3, "connect", refusing)
    assert answers(tmp_path) == expected
    assert (tmp_path / ".tokendyno/index.sqlite").exists()


def test_reading_an_empty_workspace_makes_nothing(tmp_path):
    assert tokendyno_json("export", cwd=tmp_path) == tokendyno_json("runs", cwd=tmp_path) == []
    assert not list(tmp_path.iterdir())


def test_several_processes_build_one_index_while_results_arrive(tmp_path, made):
    command = [*TOKENDYNO, "export"]
    readers = [subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) for _ in range(4)]
    for conc in range(20, 40):
        store_run(tmp_path, [measurement(point(conc))])
        open_store(tmp_path).refresh()
    for reader in readers:
        ids = [row["id"] for row in json.loads(reader.communicate()[0])]
        assert reader.returncode == 0
        assert 3 <= len(set(ids)) == len(ids)
    store = open_store(tmp_path)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: len(store.results()), range(8))) == [23] * 8


def test_the_variable_comes_before_the_settings_and_each_folder_has_its_own_index(
    tmp_path, monkeypatch
):
    root = write(tmp_path / "workspace", {"tokendyno.yaml": "results: ../team"})
    store_run(root, [measurement(point(4))])
    monkeypatch.setenv("TOKENDYNO_RESULTS", str(tmp_path / "mine"))
    store_run(root, [measurement(point(8))])
    mine = open_store(root)
    monkeypatch.delenv("TOKENDYNO_RESULTS")
    team = open_store(root)
    assert [(s.path.name, s.rows()[0]["conc"]) for s in (team, mine)] == [
        ("team", 4),
        ("mine", 8),
    ]
    commit(root)
    assert git(root, "ls-files") == "tokendyno.yaml"


def test_object_storage_is_not_taken_for_a_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKENDYNO_RESULTS", "s3://bench/results")
    with pytest.raises(InputError, match="tokendyno push"):
        open_store(tmp_path)


def test_a_record_spells_out_its_defaults_and_names_the_release_that_wrote_it(tmp_path):
    folder = write_measurement(tmp_path, measurement())
    record, listing = (json.loads(path.read_text()) for path in sorted(folder.iterdir())[::-1])
    assert (record["client"], record["point"]["workload"]["range_ratio"]) == ("tokendyno", 0.8)
    assert (record["format"], listing["format"], listing["version"]) == (1, 1, __version__)
