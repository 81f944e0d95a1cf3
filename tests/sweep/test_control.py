"""`run --detach`, `status`, `logs` and `cancel`, each from a shell of its own."""

import json
import shutil

import psutil

from support.harness import wait_for
from support.workspace import counts, held_at


def state(workspace):
    return workspace.json("status")[0]["state"]


def test_a_detached_run_is_watched_to_its_end(workspace):
    begun = workspace.add().behind(f"echo loading weights; {held_at('go')}").run("--detach")
    assert (begun["state"], begun["pending"]) == ("running", 2)
    wait_for(workspace.waiting)
    [going] = workspace.json("status", begun["run"][:6])
    assert (going["run"], going["state"], going["official"]) == (begun["run"], "running", False)
    assert [job["doing"] for job in going["jobs"]] == ["booting"]
    assert "booting" in workspace("status").stdout

    following = workspace.start("logs", "--follow")
    (workspace.root / "go").touch()
    log = following.communicate()[0]
    assert "loading weights" in log
    assert "conc 2: " in log
    assert "GPU time: " in log
    [ended] = workspace.json("status")
    assert (ended["state"], counts(ended)) == ("finished", {"measured": 2})

    shutil.rmtree(workspace.root / ".tokendyno/work")
    assert "loading weights" in workspace("logs", begun["run"]).stdout
    assert counts(workspace.run("--detach")) == {"reused": 2}


def test_a_detached_worker_outlives_its_controller_and_is_adopted(workspace):
    workspace.add().behind(held_at("go")).run("--detach")
    wait_for(workspace.waiting)
    [controller] = workspace.processes("tokendyno.sweep.control.detached")
    controller.kill()
    wait_for(lambda: "lost its controller" in workspace("status").stdout)
    adopting = workspace.start("run", "--json")
    assert "adopting" in adopting.stderr.readline()
    (workspace.root / "go").touch()
    assert counts(json.loads(adopting.communicate()[0])) == {"measured": 2}
    assert len(workspace.starts()) == 1
    assert not workspace.processes()


def test_cancel_stops_a_run_in_another_shell(workspace):
    running = workspace.add().behind(held_at("never")).start("run")
    wait_for(workspace.waiting)
    assert "is cancelled" in workspace("cancel").stdout
    assert workspace.processes() in ([], [psutil.Process(running.pid)])
    assert "was cancelled" in running.communicate()[1]
    assert running.returncode == 1
    assert (state(workspace), workspace.waiting(), workspace.rows()) == ("cancelled", 1, [])


def test_with_no_run_there_is_nothing_to_show_or_to_stop(workspace):
    assert workspace.add().json("status") == []
    assert "No run is going" in workspace("cancel").stdout
    assert "no run yet" in workspace("logs", status=2).stderr
    assert "abc" in workspace("cancel", "abc", status=2).stderr
    assert not (workspace.root / ".tokendyno").exists()
