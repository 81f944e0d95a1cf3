import io
import json
import os
import socket
import subprocess
import sys
import tarfile
import zipfile
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
import pytest

from support.harness import program, tokendyno, tokendyno_json, wait_for, write
from support.results import measurement, point, store_run
from tokendyno.base.drafts import draft_beside
from tokendyno.base.errors import Failure, InputError
from tokendyno.exchange.importing.ingest import import_paths
from tokendyno.exchange.transfer import backends
from tokendyno.exchange.transfer.copying import pull, push
from tokendyno.results.retraction import retract
from tokendyno.store.entries import new_id, seal_of
from tokendyno.store.store import open_store

ENTRIES = 6  # A run's start and end, two measurements, a retraction and an import.
KEYS = {"accessKey": "tester", "secretKey": "made-up-for-this-test"}


@pytest.fixture
def ours(tmp_path):
    made = [measurement(point(4)), measurement(point(8))]
    store_run(tmp_path / "ours", made, official=True)
    store = open_store(tmp_path / "ours")
    retract(store, made[0].id, "throttled")
    row = {"hw": "h100", "tp": 1, "conc": 1, "isl": 8, "osl": 8, "tput_per_gpu": 5}
    (tmp_path / "row.json").write_text(json.dumps(row))
    import_paths(store, [tmp_path / "row.json"], {})
    return store


@pytest.fixture
def theirs(tmp_path):
    (tmp_path / "theirs").mkdir()
    return open_store(tmp_path / "theirs")


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """A client of a SeaweedFS server on loopback, which is all that the environment points to."""
    weed, folder = program("weed"), tmp_path_factory.mktemp("s3")
    import s3fs

    user = {"name": "tester", "credentials": [KEYS], "actions": ["Admin", "Read", "List", "Write"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    names = [
        f"{s}.port{kind}" for s in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    flags = "-s3 -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -s3.port.iceberg=0"
    flags += " -dir=. -s3.config=users.json -s3.localSocket=s3.sock -filer.localSocket=filer.sock"
    flags += " -master.volumeSizeLimitMB=16 -volume.max=50 -volume.minFreeSpace=1MiB"
    flags += " -master.peers=none"
    command = [weed, "server", *flags.split(), *(f"-{name}={n}" for name, n in ports.items())]
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": KEYS["accessKey"],
        "AWS_SECRET_ACCESS_KEY": KEYS["secretKey"],
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_MAX_ATTEMPTS": "1",
        "no_proxy": "127.0.0.1",
    }
    with pytest.MonkeyPatch.context() as patch, (folder / "weed.log").open("wb") as log:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in settings.items():
            patch.setenv(name, value)
        # A new server holds back its second volume, and with it the first write, for 15 s.
        one_volume = {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        server = subprocess.Popen(command, cwd=folder, env=one_volume, stdout=log, stderr=log)

        def listening():
            assert server.poll() is None, (folder / "weed.log").read_text()
            with suppress(OSError), socket.create_connection(("127.0.0.1", ports["s3.port"])):
                return True

        try:
            wait_for(listening)
            client = s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)
            client.call_s3("create_bucket", Bucket="bench")
            yield client
        finally:
            server.kill()
            server.wait()
            for name, port in ports.items():  # It has no flag for where these go.
                Path(f"/tmp/seaweedfs-{name.split('.')[0]}-grpc-{port}.sock").unlink(
                    missing_ok=True
                )


@pytest.fixture(params=["folder", "a.zip", "a.tar", "a.tar.gz", "s3"])
def place(request, tmp_path):
    if request.param != "s3":
        return str(tmp_path / "between" / request.param)
    request.getfixturevalue("s3")
    return f"s3://bench/{new_id()}/results"


def test_two_stores_merge_into_their_union_and_a_repeat_copies_nothing(ours, theirs, place):
    store_run(theirs.root, [measurement(point(16))])
    assert push(ours, place) == (ENTRIES, 0, ())
    assert push(theirs, place) == (3, 0, ())
    assert push(ours, place) == (0, ENTRIES, ())
    assert pull(ours, place) == (3, ENTRIES, ())
    assert pull(theirs, place) == (ENTRIES, 3, ())
    assert pull(theirs, place) == (0, ENTRIES + 3, ())
    assert (theirs.rows(), theirs.runs()) == (ours.rows(), ours.runs())
    rows = theirs.rows(imported=False)
    assert [(r["retracted"], r["official"]) for r in rows] == [(1, 0), (0, 1), (0, 0)]
    assert theirs.attachment(rows[0]["id"], "server.log") == b"loading weights\nready\n"


@pytest.mark.parametrize("place", ["folder", "s3"], indirect=True)
@pytest.mark.parametrize("files", [2, 5])
def test_an_interrupted_push_shows_nothing_partial_and_a_repeat_finishes_it(
    ours, theirs, place, files, monkeypatch
):
    seen = iter(range(files))
    seal_of_file = backends._seal_of_file

    def interrupting(path):
        if next(seen, None) is None:
            raise KeyboardInterrupt
        return seal_of_file(path)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(backends, "_seal_of_file", interrupting)
        push(ours, place)
    assert pull(theirs, place).damaged == ()
    assert len(theirs.rows()) < 3
    assert all(row in ours.rows() for row in theirs.rows())
    push(ours, place)
    pull(theirs, place)
    assert theirs.rows() == ours.rows()


def test_a_file_that_changed_on_the_way_is_refused_and_the_rest_is_copied(ours, theirs, tmp_path):
    assert tokendyno_json("push", "../between", cwd=ours.root)["copied"] == ENTRIES
    good = next(row["id"] for row in ours.rows() if row["conc"] == 8)
    [log] = tmp_path.glob(f"between/measurements/*/{good}/server.log")
    log.write_bytes(log.read_bytes().upper())
    error = tokendyno("pull", "../between", cwd=theirs.root, status=1).stderr
    assert f"{good}: server.log does not match its checksum" in error
    assert [row["conc"] for row in open_store(theirs.root).rows()] == [1, 4]
    assert push(ours, str(tmp_path / "between")) == (1, ENTRIES - 1, ())
    assert pull(theirs, str(tmp_path / "between")) == (1, ENTRIES - 1, ())


def test_another_workspace_can_be_pulled_from(ours, theirs):
    assert pull(theirs, str(ours.root)) == (ENTRIES, 0, ())


def test_an_archive_of_another_kind_does_not_become_a_folder(ours, tmp_path):
    with pytest.raises(InputError, match=r"\.tar\.gz"):
        push(ours, str(tmp_path / "results.tar.zst"))


def test_a_pull_restores_a_damaged_folder_which_a_push_would_not_spread(ours, tmp_path):
    before = ours.rows()
    push(ours, str(tmp_path / "backup"))
    os.truncate(ours.folder(before[-1]["id"]) / "measurement.json", 10)
    assert len(push(ours, str(tmp_path / "other")).damaged) == 1
    assert pull(ours, str(tmp_path / "backup")).copied == 1
    assert open_store(ours.root).rows() == before


def test_a_newer_format_is_not_let_in_and_a_push_leaves_it_alone(ours, theirs, tmp_path):
    between = str(tmp_path / "between")
    push(ours, between)
    [listing] = tmp_path.glob("between/retractions/*/*/entry.json")
    listing.write_text('{"format": 2}')
    with pytest.raises(InputError, match=f"{listing.parent}: was written by a newer tokendyno"):
        pull(theirs, between)
    assert open_store(theirs.root).rows() == []
    store_run(theirs.root, [measurement()])
    assert (push(theirs, between).copied, listing.read_text()) == (3, '{"format": 2}')


def test_fields_and_files_of_a_later_release_are_read_past_and_copied_whole(ours, theirs):
    before = ours.rows()
    folder = ours.folder(before[-1]["id"])
    record, listing = (
        json.loads((folder / name).read_text()) for name in ("measurement.json", "entry.json")
    )
    record["point"]["case"]["rack"] = record["weather"] = listing["signed_by"] = "later"
    files = {"measurement.json": json.dumps(record).encode(), "profile.bin": b"later"}
    listing["files"] |= {name: msgspec.to_builtins(seal_of(data)) for name, data in files.items()}
    write(folder, files | {"entry.json": json.dumps(listing).encode()})
    assert pull(theirs, str(ours.root)) == (ENTRIES, 0, ())
    assert theirs.rows() == before
    assert {name: theirs.folder(folder.name).joinpath(name).read_bytes() for name in files} == files


def test_a_listing_cannot_name_a_file_outside_its_folder(ours, theirs, tmp_path):
    push(ours, str(tmp_path / "between"))
    [path] = tmp_path.glob("between/imports/*/*/entry.json")
    path.write_text(path.read_text().replace("rows.jsonl", "../../../escaped"))
    [problem] = pull(theirs, str(tmp_path / "between")).damaged
    assert "no plain file name" in problem.message
    assert not list(tmp_path.rglob("escaped"))


@pytest.mark.parametrize("name", ["../escaped", "{tmp}/escaped", "imports/2026-01-01/a/link"])
def test_an_archive_with_a_link_or_a_way_out_is_refused_whole(ours, theirs, tmp_path, name):
    archive = tmp_path / "a.tar"
    push(ours, str(archive))
    member = tarfile.TarInfo(name.format(tmp=tmp_path))
    if name.endswith("link"):
        member.type, member.linkname = tarfile.SYMTYPE, str(tmp_path / "escaped")
    with tarfile.open(archive, "a") as tar:
        tar.addfile(member, io.BytesIO())
    with pytest.raises(InputError, match="leads out of the store"):
        pull(theirs, str(archive))
    assert not list(theirs.root.iterdir())
    assert not list(tmp_path.rglob("escaped"))


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tgz"])
@pytest.mark.parametrize("share", [0, 0.25, 0.5])
def test_an_archive_that_was_cut_short_is_refused(ours, theirs, tmp_path, name, share):
    archive = tmp_path / name
    push(ours, str(archive))
    os.truncate(archive, int(archive.stat().st_size * share))
    with pytest.raises(InputError, match="no whole ZIP or tar file"):
        pull(theirs, str(archive))


def test_an_archive_made_by_hand_can_be_pulled_but_is_never_overwritten(ours, theirs, tmp_path):
    with zipfile.ZipFile(tmp_path / "artifact.zip", "w") as archive:
        for path in ours.root.rglob("*"):
            archive.write(path, path.relative_to(tmp_path))
    assert pull(theirs, str(tmp_path / "artifact.zip")).copied == ENTRIES
    with pytest.raises(InputError, match="would be lost"):
        push(ours, str(tmp_path / "artifact.zip"))


@pytest.mark.parametrize(
    ("source", "cause"),
    [("{tmp}/typo", "no such folder"), ("{tmp}", "holds no results"), ("ftp://", "is empty")],
)
def test_a_place_that_cannot_hold_results_is_named(theirs, tmp_path, source, cause):
    with pytest.raises(InputError, match=cause):
        pull(theirs, source.format(tmp=tmp_path))


def test_s3_works_from_the_command_line_and_a_push_mends_a_cut_object(ours, theirs, s3):
    place = f"s3://bench/{new_id()}"
    assert pull(theirs, place) == (0, 0, ())
    assert tokendyno_json("push", place, cwd=ours.root)["copied"] == ENTRIES
    s3.pipe_file(s3.glob(f"{place}/measurements/*/*/server.log")[0], b"cut")
    assert len(pull(theirs, place).damaged) == 1
    assert push(ours, place).copied == pull(theirs, place).copied == 1
    assert theirs.rows() == ours.rows()


def test_a_missing_bucket_or_a_wrong_key_fails_with_what_to_check(ours, s3, monkeypatch):
    for copy in (push, pull):
        with pytest.raises(Failure, match="bucket does not exist"):
            copy(ours, "s3://mistyped/results")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped-key")
    with pytest.raises(Failure, match="AWS_SECRET_ACCESS_KEY") as failure:
        push(ours, "s3://bench/results")
    assert "mistyped-key" not in str(failure.value)


def test_an_archive_that_unpacks_to_far_more_than_results_do_is_refused(theirs, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("measurements/2026-01-01/abc/server.log", bytes(100 << 20))
    with pytest.raises(InputError, match="over 100 times its size"):
        pull(theirs, str(tmp_path / "a.zip"))


def test_a_killed_pushs_draft_is_cleared_and_a_live_ones_is_not(ours, tmp_path):
    archive = tmp_path / "a.zip"
    code = f"from tokendyno.base.drafts import *; draft_beside(Path({str(archive)!r})).touch()"
    subprocess.run([sys.executable, "-c", code], check=True)
    (live := draft_beside(archive)).touch()
    push(ours, str(archive))
    assert list(tmp_path.glob(".*.tmp")) == [live]


def test_what_a_damaged_retraction_withdrew_does_not_arrive_as_valid(ours, theirs):
    withdrawn = {each.id for each in ours.results() if each.retraction}
    next(ours.path.rglob("retraction.json")).write_text("{")
    pull(theirs, str(ours.path))
    theirs.refresh()
    assert withdrawn
    assert not any(each.valid for each in theirs.results(id=withdrawn))
