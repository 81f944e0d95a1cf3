"""What goes to a fork's sweep, and what is taken from it."""

import json

import pytest
from msgspec.structs import replace

from support.harness import write
from support.results import measurement, store_run
from tokendyno.base.errors import Failure
from tokendyno.base.tree import DiskTree
from tokendyno.exchange.transfer import copying
from tokendyno.github import forks
from tokendyno.github.job import FORK_ARCHIVE, read_job
from tokendyno.results.retraction import retract
from tokendyno.store.store import open_store
from tokendyno.workspace import plan


@pytest.fixture
def on_runner(project, monkeypatch):
    """Run a step for a request in this process, and leave the variables as they were."""

    def run(step, pull):
        write(project.folder, {"event.json": json.dumps(project.label(pull)).encode()})
        with monkeypatch.context() as patch:
            patch.setenv("GITHUB_EVENT_PATH", str(project.folder / "event.json"))
            patch.setenv("RUNNER_TEMP", str(project.folder))
            patch.setenv("TOKENDYNO_STORE", str(project.store))
            patch.setenv("TOKENDYNO_RESULTS", str(project.folder / "pulled"))
            return step(read_job(project.root))

    return run


def test_a_fork_gets_only_its_own_standing_measurements(project, on_runner, tmp_path):
    pull = project.open(fork=True)
    project.stored_run()
    project.stored_run(pull=pull | {"number": 99})
    kept, withdrawn = project.stored_run(pull=pull).points
    retract(open_store(project.root), withdrawn.measurements[0], "Wrong.")
    copying.push(open_store(project.root), str(project.store))
    assert on_runner(forks.pack, pull) == 1
    copying.pull(theirs := open_store(tmp_path / "fork"), str(project.folder / FORK_ARCHIVE))
    assert theirs.measured([kept.fingerprint, withdrawn.fingerprint]) == {kept.fingerprint}


def test_only_an_unofficial_run_of_the_request_is_taken_from_a_fork(project, on_runner, tmp_path):
    pull, official = project.open(fork=True), project.stored_run("fake")
    point, theirs = plan(DiskTree(project.root)).points[0], tmp_path / "fork"
    own = store_run(theirs, [measurement(point)], official=False, pull_request=2)
    store_run(theirs, [measurement(point)], official=True, pull_request=2)
    store_run(theirs, [measurement(point)], official=False, pull_request=99)
    store_run(theirs, [measurement(point)], official=False, pull_request=2, id=official.id)
    named = replace(measurement(point), id=official.id)
    store_run(theirs, [named], official=False, pull_request=2)
    retract(open_store(theirs), own.id, "Any retraction.")
    copying.push(open_store(theirs), str(project.folder / FORK_ARCHIVE))
    with pytest.raises(Failure, match="only whole, unofficial runs of its own request"):
        on_runner(forks.collect, pull)
    rows = [(row["run"], row["official"], row["valid"]) for row in project.stored("export")]
    assert sorted(rows) == sorted([(official.id, True, True), (own.id, False, True)])
