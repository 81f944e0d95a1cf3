"""The folder of jobs and logs stays small, and tidying it deletes only what a run made."""

import pytest

from support.harness import write
from tokendyno.sweep.jobs.work import KEPT_RUNS, Work


def test_only_the_old_runs_that_have_ended_are_forgotten(tmp_path):
    work = Work(tmp_path / "workspace")
    going = work.begin("going")
    write(going.path, {"run.json": ""})
    foreign = write(work.path / "notes", {"run.json": ""})
    elsewhere = write(tmp_path / "elsewhere", {"run.json": "", ".tokendyno-run": "", "trees/a": ""})
    (work.path / "link").symlink_to(elsewhere)
    work.discard(work.run("link"))
    for number in range(KEPT_RUNS + 3):
        run = work.begin(f"r{number}")
        write(run.path, {"run.json": ""})
        work.end(run)
    work.locks.close()
    assert len(list(work.path.glob("r[0-9]*"))) == KEPT_RUNS
    assert all(each.exists() for each in (going.path, foreign, elsewhere / "trees/a"))


@pytest.mark.parametrize("name", ["", "..", "../other"])
def test_a_runs_id_cannot_name_another_folder(tmp_path, name):
    with pytest.raises(ValueError, match="cannot be a run's id"):
        Work(tmp_path / "workspace").begin(name)
