"""Launches of several processes: where they go, what they know of each other, how they end."""

import os
import signal
import socket

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.harness import program, wait_for, write
from support.launches import SERVE, alive, ask, launch, server, shell, stand_in, started
from tokendyno.catalog.fleet import Fleet
from tokendyno.launch.logs import read_logs
from tokendyno.launch.placement import nodes_needed, place
from tokendyno.machine import gpus
from tokendyno.model.failures import LaunchError

SPLIT = launch(
    shell('echo prefill >> order; exec "$@"', role="prefill", workers=2, gpus=1),
    shell('echo decode >> order; exec "$@" @{port:kv}', role="decode", gpus=2),
    server(*SERVE, "@{prefill.1.address}:@{prefill.1.port}", "@{decode.0.port:kv}", role="router"),
    runner="h100",
    gpus=4,
)
BUSY_ON_N2 = """
    #!/bin/sh
    for i in 0 1 2 3 4 5 6 7; do
      case $1$SLURMD_NODENAME$i in
        *uuid*) echo "$i, GPU-$i, NVIDIA B200, 183359, 580.82";;
        *n25) echo "$i, 90000, 0";;
        *) echo "$i, 0, 0";;
      esac
    done
"""
# The real srun, less the flags that the plugin would take.
SRUN_WITH_PYXIS = """
    #!/bin/bash
    for word; do [[ $word == --container-* || $word == --no-container-* ]] || kept+=("$word"); done
    exec SRUN "${kept[@]}"
"""


@given(
    st.lists(st.tuples(st.integers(1, 5), st.sampled_from([0, 1, 2, 4, 6, 8, 16, 32])), min_size=2)
)
def test_every_process_gets_gpus_of_its_own_within_one_node(sizes):
    roles = [
        server(role=f"r{at}", workers=workers, gpus=size, nodes=max(1, size // 8))
        for at, (workers, size) in enumerate(sizes)
    ]
    places = place(launch(*roles), 8)
    taken = [(each.node, gpu) for each in places for gpu in each.gpus]
    assert len(set(taken)) == len(taken) == sum(workers * size for workers, size in sizes)
    assert all(gpu < 8 for _, gpu in taken)
    assert len({each.name for each in places}) == len(places)
    assert {each.node for each in places} == set(range(nodes_needed(launch(*roles), 8)))


def test_workers_share_nodes_and_a_router_takes_none():
    roles = (
        server(role="p", workers=3, gpus=4),
        server(role="d", gpus=16, nodes=2),
        server(role="r"),
    )
    assert [each.node for each in place(launch(*roles), 8)] == [0, 0, 1, 2, 3, 0]


def test_roles_start_in_order_on_their_own_gpus_and_know_each_other(tmp_path):
    with started(tmp_path, SPLIT, gpus=(4, 5, 6, 7)) as running:
        seen = {name: ask(url) for name, url in running.urls.items()}
        assert running.url == running.urls["router.0"]
    assert (tmp_path / "order").read_text().split() == ["prefill", "prefill", "decode"]
    assert [each["env"]["CUDA_VISIBLE_DEVICES"] for each in seen.values()] == ["4", "5", "6,7", ""]
    second_prefill = running.urls["prefill.1"].removeprefix("http://")
    assert seen["router.0"]["argv"] == [second_prefill, *seen["decode.0"]["argv"]]
    assert not alive(*(each["pid"] for each in seen.values()))
    assert b"==> prefill-1 <==\nlistening\n" in read_logs(running.processes[0].log.parent)


def test_one_role_dying_stops_the_others_and_fails_the_launch(tmp_path):
    with started(tmp_path, SPLIT) as running:
        pids = {name: ask(url)["pid"] for name, url in running.urls.items()}
        os.kill(pids["prefill.1"], signal.SIGKILL)
        wait_for(lambda: not alive(*pids.values()))
        with pytest.raises(LaunchError, match='The role "prefill-1" was ended by signal 9'):
            running.check()


def test_a_role_that_fails_to_boot_keeps_later_ones_from_starting(tmp_path):
    roles = server(role="a"), shell("exit 4", role="b"), shell("touch started", role="c")
    with (
        pytest.raises(LaunchError, match='"b" exited with status 4'),
        started(tmp_path, launch(*roles)),
    ):
        pass
    assert not (tmp_path / "started").exists()


def test_roles_that_need_more_gpus_than_there_are_do_not_start(tmp_path):
    with pytest.raises(LaunchError, match="need 4 GPUs"), started(tmp_path, SPLIT, gpus=(0, 1, 2)):
        pass


@pytest.fixture
def two_nodes(slurm, monkeypatch):
    """The fleet of a job of two nodes, on whose first the test runs as a worker does."""
    said = slurm.call("sbatch", "--parsable", "--nodes=2", "--gres=gpu:8", "--wrap=sleep 600")
    wait_for(lambda: slurm.jobs("running"))
    job = {"SLURM_JOB_ID": said.strip(), "SLURM_JOB_NODELIST": "n[1-2]", "SLURMD_NODENAME": "n1"}
    for name, value in job.items():
        monkeypatch.setenv(name, value)
    return Fleet.model_validate({"executor": "slurm", "gpus-per-node": 8})


def test_a_worker_of_two_slurm_nodes_tells_its_follower_of_its_leader(tmp_path, two_nodes):
    script = 'echo "$$ @{node_rank} $SLURMD_NODENAME @{leader.port:dist} $*" > rank@{node_rank}; '
    wide = shell(f'{script} exec "$@"', gpus=16, nodes=2, follower_args=("--headless",))
    with started(tmp_path, launch(wide, runner="b200", gpus=16), two_nodes) as running:
        assert list(running.urls) == ["server.0"]
        files = [tmp_path / f"rank{rank}" for rank in (0, 1)]
        leader, follower = (
            wait_for(lambda f=f: f.exists() and f.read_text().split()) for f in files
        )
        assert (leader[1:3], follower[1:3]) == (["0", "n1"], ["1", "n2"])
        assert follower[3] == leader[3]
        assert follower[-1] == "--headless" != leader[-1]
        os.kill(int(follower[0]), signal.SIGKILL)
        with pytest.raises(LaunchError, match='"server-node1" on n2'):
            running.check(wait=30)
    assert not alive(int(leader[0]))


def test_gloo_is_told_its_interface_where_the_hosts_name_is_loopback(tmp_path, two_nodes):
    wide = launch(server(gpus=16, nodes=2), runner="b200", gpus=16)
    with started(tmp_path, wide, two_nodes) as running:
        interface = ask(running.url)["env"].get("GLOO_SOCKET_IFNAME")
    is_loopback = socket.gethostbyname(socket.gethostname()).startswith("127.")
    assert (interface in psutil.net_if_addrs()) == is_loopback


@pytest.mark.parametrize(("engine", "sees_slurm"), [("trt", False), ("vllm", True)])
def test_slurms_variables_are_kept_from_an_engine_that_they_mislead(
    tmp_path, two_nodes, engine, sees_slurm
):
    wanted = launch(server(engine=engine), model=str(write(tmp_path / "m", {"config.json": "{}"})))
    with started(tmp_path, wanted, two_nodes) as running:
        assert ("SLURM_JOB_ID" in ask(running.url)["env"]) == sees_slurm


def test_a_busy_gpu_on_a_later_node_keeps_every_role_from_starting(
    tmp_path, two_nodes, monkeypatch
):
    tools = stand_in(tmp_path / "bin", "nvidia-smi", BUSY_ON_N2)
    monkeypatch.setenv("PATH", f"{tools}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(gpus, "IDLE_WAIT_S", 0.1)
    wide = launch(shell("touch started", gpus=16, nodes=2), runner="b200", gpus=16)
    with pytest.raises(LaunchError) as caught, started(tmp_path, wide, two_nodes):
        pass
    assert "The GPUs of n2 are not idle: GPU 5 has 90,000 MiB" in str(caught.value)
    assert (caught.value.cause, caught.value.is_transient) == ("gpus-busy", True)
    assert not (tmp_path / "started").exists()


def test_pyxiss_steps_overlap_their_keepers_and_end_with_them(tmp_path, two_nodes, monkeypatch):
    tools = stand_in(tmp_path / "bin", "srun", SRUN_WITH_PYXIS.replace("SRUN", program("srun")))
    monkeypatch.setenv("PATH", f"{tools}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    write(tmp_path, {"engine.sqsh": ""})
    roles = server(role="prefill", workers=2, gpus=4), server(role="decode", gpus=2)
    wanted = launch(*roles, image="./engine.sqsh", runner="b200", gpus=10)
    with started(tmp_path, wanted, two_nodes) as running:
        seen = [ask(url) for url in running.urls.values()]
    places = [(e["env"]["SLURMD_NODENAME"], e["env"]["CUDA_VISIBLE_DEVICES"]) for e in seen]
    assert places == [("n1", "0,1,2,3"), ("n1", "4,5,6,7"), ("n2", "0,1")]
    assert not any("ROCR_VISIBLE_DEVICES" in each["env"] for each in seen)
    assert not alive(*(each["pid"] for each in seen))
