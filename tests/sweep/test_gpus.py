"""Launches on one machine with several GPUs. A stand-in nvidia-smi lists them."""

import os

import pytest

from support.harness import edit, wait_for, write
from support.workspace import counts, held_at
from tokendyno.load.timing.processes import processes_for
from tokendyno.machine.cores import split

NVIDIA_SMI = """
    #!/bin/sh
    for i in 0 1 2 3; do
      case "$1" in
        *uuid*) echo "$i, GPU-$i, NVIDIA H200, 143771, 580.1";;
        *) [ -e "$(dirname "$0")/busy-$i" ] && echo "$i, 90000, 99" || echo "$i, 0, 0";;
      esac
    done
"""
TELLING = 'echo "$CUDA_VISIBLE_DEVICES" >> gpus.log; '


@pytest.fixture
def machine(tmp_path, monkeypatch):
    folder = write(tmp_path / "bin", {"nvidia-smi": NVIDIA_SMI})
    (folder / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setenv("TOKENDYNO_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return folder


def given(workspace):
    return (workspace.root / "gpus.log").read_text().split()


def test_launches_share_a_machine_unless_their_figures_are_official(workspace, machine):
    workspace.add(runner="h200", arms=({"tp": 2},), args={"slots": "{{ conc }}"})
    running = workspace.behind(TELLING + held_at("go")).start("run", "--no-canary")
    wait_for(lambda: workspace.waiting() == 2)
    (workspace.root / "go").touch()
    running.communicate()
    assert sorted(given(workspace)) == ["0,1", "2,3"]

    assert counts(workspace.run("--official")) == {"measured": 2}
    assert given(workspace)[2:] == ["0,1", "0,1"]
    rows = workspace.valid_rows()
    assert [row["shared_node"] for row in rows] == [True, True, False, False]
    assert {(row["gpu_name"], row["driver"]) for row in rows} == {("NVIDIA H200", "580.1")}


def test_a_fleet_that_wants_whole_nodes_reuses_nothing_from_a_shared_one(workspace, machine):
    workspace.add(conc=(1,), runner="h200").run()
    workspace.settings(fleet={"h200": {"exclusive": True}})
    assert counts(workspace.run()) == {"measured": 1}
    assert counts(workspace.settings().run()) == {"reused": 1}


@pytest.mark.parametrize("runner", ["b200", "cpu"])
def test_gpus_that_a_fleet_only_declares_are_shared_out_too(workspace, runner):
    workspace.add(runner=runner, arms=({"tp": 2},), args={"slots": "{{ conc }}"})
    workspace.settings(fleet={runner: {"gpus-per-node": 4}})
    workspace.behind(TELLING + held_at("never")).start("run", "--no-canary")
    wait_for(lambda: workspace.waiting() == 2)
    assert sorted(given(workspace)) == ["0,1", "2,3"]


def test_a_launch_takes_idle_gpus_and_waits_for_busy_ones(workspace, machine):
    (machine / "busy-0").touch()
    workspace.add(conc=(1,), runner="h200").behind(TELLING + 'exec "$@"').run()
    assert given(workspace) == ["1"]

    running = workspace.start("run", "--official")
    assert "starting its server" in running.stderr.readline()
    assert workspace.json("status")[0]["jobs"][0]["doing"] == "booting"
    assert given(workspace) == ["1"]
    (machine / "busy-0").unlink()
    running.communicate()
    assert (running.returncode, len(given(workspace))) == (0, 2)


@pytest.mark.parametrize("count", [16, 64, 224])
def test_each_client_has_cores_that_nothing_else_uses(count):
    launches = [split(range(count), slots, of=8) for slots in ([0], [1], [2, 3], [4, 5, 6, 7])]
    clients = [core for _, client in launches for core in client]
    [servers] = {server for server, _ in launches}
    assert sorted([*servers, *clients]) == list(range(count))
    assert len(servers) >= count / 2
    assert all(client for _, client in launches)


def test_a_client_spreads_many_streams_over_the_cores_that_it_was_given():
    assert [processes_for(conc, range(6)) for conc in (0, 128, 512, 4096)] == [1, 1, 4, 6]


def test_a_new_driver_is_measured_again(workspace, machine):
    workspace.add(conc=[1], runner="h200").run()
    edit(machine / "nvidia-smi", "580.1", "590.2")
    assert "measured again: its driver was 580.1, and is now 590.2." in workspace("run").stderr
