"""Whatever is killed or broken, what was finished stays, and nothing is left running."""

import json
import shutil
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest

from support.harness import commit, git, lacking, wait_for, write
from support.workspace import Workspace, counts, held_at
from tokendyno.store.store import open_store

# Kills a process of tokendyno, once, as it is about to do each of a series of things in turn.
KILLER = """
    import os, sys

    steps = [step.split(":") for step in os.environ["KILL_AT"].split()]

    def hook(event, args):
        if steps and steps[0][0] == event and steps[0][1] in str(args):
            del steps[0]
            if not steps and not os.path.exists(os.environ["KILLED"]):
                os.mkdir(os.environ["KILLED"])
                os.kill(os.getpid(), 9)

    if os.environ["KILL_WHOM"] in sys.orig_argv:
        sys.addaudithook(hook)
"""


def killing(folder, whom, steps):
    shutil.rmtree(folder / "killed", ignore_errors=True)
    write(folder, {"hook/sitecustomize.py": KILLER})
    place = {"PYTHONPATH": str(folder / "hook"), "KILLED": str(folder / "killed")}
    return place | {"KILL_WHOM": whom, "KILL_AT": steps}


def assert_whole(workspace, concs=(1, 2)):
    assert sorted(row["conc"] for row in workspace.valid_rows()) == list(concs)
    assert all(run.finished for run in open_store(workspace.root, read_only=True).runs())
    assert not workspace.processes()


def second_point_hangs(workspace):
    """Start a run, and return once it has finished one point and is in the middle of the next."""
    hang_once = '[ -e hung ] && exec "$@"; touch hung; exec "$@" --hang-after 2'
    workspace.add(args={"log-requests": "requests.log"}).behind(hang_once)
    running = workspace.start("run", "--json")
    log = workspace.root / "requests.log"
    wait_for(lambda: log.exists() and log.read_text().count("\n") > 2)
    return running


def test_a_run_killed_at_each_stage_of_its_bookkeeping_is_resumed(workspace, tmp_path):
    workspace.add()
    for stage in (
        "os.rename:run.json",
        "os.rename:run-starts",
        "os.rename:job.json",
        "socket.sendmsg:",
        "socket.sendmsg: open:events.jsonl",
        "socket.sendmsg: open:closed",
        "os.rename:run-ends",
        "os.remove:work/open",
    ):
        workspace("run", env=killing(tmp_path, "tokendyno", stage), status=-signal.SIGKILL)
    assert counts(workspace.run(env=killing(tmp_path, "nobody", ""))) == {"reused": 2}
    assert_whole(workspace)


@pytest.mark.parametrize(
    "stage", ["os.rename:measurements", "os.rename:measurements open:events.jsonl"]
)
def test_a_worker_killed_as_it_stores_neither_loses_nor_doubles_a_point(workspace, tmp_path, stage):
    done = workspace.add().run(env=killing(tmp_path, "tokendyno.sweep.executors.spawner", stage))
    assert (tmp_path / "killed").exists()
    assert counts(done) == {"measured": 2}
    assert_whole(workspace)


def test_a_run_killed_just_after_sbatch_submits_no_job_twice(workspace, slurm, tmp_path):
    workspace.add().settings(fleet={"cpu": {"executor": "slurm"}})
    workspace("run", env=killing(tmp_path, "tokendyno", "open:handle"), status=-signal.SIGKILL)
    assert counts(workspace.run()).keys() <= {"measured", "reused"}
    assert list(slurm.jobs().values()) == ["COMPLETED"]
    assert_whole(workspace)


def test_no_booting_server_outlives_a_killed_run(workspace):
    running = workspace.add().behind(held_at("go")).start("run")
    wait_for(workspace.waiting)
    running.kill()
    wait_for(lambda: not workspace.processes(), seconds=10)
    assert workspace.json("status")[0]["state"] == "interrupted"
    (workspace.root / "go").touch()
    assert counts(workspace.run()) == {"measured": 2}
    assert_whole(workspace)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_stopped_under_load_resumes(workspace, number):
    running = second_point_hangs(workspace)
    running.send_signal(number)
    output, told = running.communicate()
    if number == signal.SIGKILL:
        wait_for(lambda: not workspace.processes(), seconds=10)
    else:
        assert (running.returncode, json.loads(output)["state"]) == (130, "interrupted")
        assert "Traceback" not in told
        assert not workspace.processes()
    assert counts(workspace.run()) == {"measured": 1, "reused": 1}
    assert_whole(workspace)


def test_a_server_whose_every_guardian_was_killed_is_ended_by_cancel(workspace):
    running = second_point_hangs(workspace)
    [server] = workspace.starts()
    family = [psutil.Process(running.pid), *psutil.Process(running.pid).children(recursive=True)]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in (process for process in family if process.pid != server):
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
    running.communicate()
    workspace("cancel")
    assert_whole(workspace, concs=[1])


def test_two_runs_at_once_never_measure_a_point_twice(workspace):
    workspace.add(conc=(1, 2, 3), args={"slots": "{{ conc }}"}).behind(held_at("go"))
    runs = [workspace.start("run", "--json", "--conc", *concs) for concs in ((1, 2), (1, 2, 3))]
    wait_for(lambda: len(open_store(workspace.root, read_only=True).runs()) == 2)
    (workspace.root / "go").touch()
    results = [json.loads(each.communicate()[0]) for each in runs]
    assert [each["measured"] + each["reused"] for each in results] == [2, 3]
    assert sum(each["measured"] for each in results) == len(workspace.starts()) == 3
    assert_whole(workspace, concs=(1, 2, 3))


def test_a_waiting_run_takes_over_the_points_of_one_that_is_killed(workspace):
    first = second_point_hangs(workspace)
    second = workspace.start("run", "--json")
    assert "Waiting for" in second.stderr.readline()
    first.kill()
    assert counts(json.loads(second.communicate()[0])) == {"measured": 1, "reused": 1}
    assert_whole(workspace)


def test_a_lost_index_costs_nothing_and_a_half_written_folder_only_its_own_point(workspace):
    workspace.add().run()
    one, two = workspace.valid_rows()
    index = workspace.root / ".tokendyno/index.sqlite"
    index.write_bytes(b"not a database" * 100)
    assert counts(workspace.run()) == {"reused": 2}
    index.unlink()
    assert counts(workspace.run()) == {"reused": 2}

    [record] = workspace.root.glob(f".tokendyno/results/*/*/{two['id']}/measurement.json")
    record.write_bytes(record.read_bytes()[:200])
    assert counts(workspace.run()) == {"measured": 1, "reused": 1}
    assert workspace.valid_rows()[0] == one
    assert_whole(workspace)


@pytest.fixture
def small_disk(workspace):
    folder = workspace.root / ".tokendyno"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        lacking("the right to mount a small file system")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("when", ["before", "meanwhile"])
def test_a_full_disk_stops_the_sweep_and_loses_nothing_finished(workspace, small_disk, when):
    def fill():
        with suppress(OSError):
            (small_disk / "ballast").write_bytes(bytes(3 << 20))

    workspace.add(conc=(1,)).run()
    workspace.add("more", conc=(1,)).behind(held_at("go.log"), "more")
    if when == "before":
        fill()
    running = workspace.start("run")
    if when == "meanwhile":
        wait_for(workspace.waiting)
        fill()
    (workspace.root / "go.log").touch()
    _, told = running.communicate()
    assert running.returncode == 1
    assert "No space left on device" in told
    assert "Traceback" not in told
    assert not workspace.processes()

    (small_disk / "ballast").unlink()
    kept = {"reused": 2} if when == "meanwhile" else {"measured": 1, "reused": 1}
    assert counts(workspace.run()) == kept
    assert_whole(workspace, concs=(1, 1))


def test_git_clean_leaves_the_results_and_an_earlier_store_moves_out_of_its_reach(workspace):
    workspace.add(conc=(1,)).run()
    commit(workspace.root)
    workspace("runs")
    git(workspace.root, "clean", "-xfd")
    assert counts(workspace.run()) == {"reused": 1}


def test_of_a_huge_log_only_the_ends_are_kept(workspace):
    workspace.add(conc=(1,)).behind('echo first; head -c 30000000 /dev/zero; echo last; exec "$@"')
    workspace.run()
    log = open_store(workspace.root).attachment(workspace.valid_rows()[0]["id"], "server.log")
    assert (log[:5], b"last" in log[-100:], len(log) < 5 << 20) == (b"first", True, True)


def test_two_workspaces_on_one_machine_take_turns(workspace, tmp_path):
    first = workspace.add(conc=(1,)).behind(held_at("go")).start("run")
    wait_for(workspace.waiting)
    other = Workspace(tmp_path / "other").add(conc=(1,))
    second = other.start("run")
    assert "waiting for room" in second.stderr.readline()
    assert other.starts() == []
    (workspace.root / "go").touch()
    assert [each.communicate() and each.returncode for each in (first, second)] == [0, 0]
