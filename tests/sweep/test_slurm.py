"""Sweeps on a real Slurm cluster, which has no sacct."""

import json
import os
import shutil
import signal

import pytest

from support.harness import wait_for, write
from support.launches import stand_in
from support.workspace import counts, held_at
from tokendyno.sweep.executors.slurm import state_of

PER_CONC = {"slots": "{{ conc }}"}


@pytest.fixture
def fleet(workspace, slurm):
    """Declares the fleet `b200`, and gives the jobs that were submitted since."""
    before = slurm.jobs()

    def declare(**more):
        settings = {"executor": "slurm", "partition": "gpu", "gpus-per-node": 8}
        workspace.settings(fleet={"b200": settings | more})

    declare()
    declare.jobs = lambda: {id_: state for id_, state in slurm.jobs().items() if id_ not in before}
    return declare


def squeue_behind(folder, script):
    """The environment in which squeue is a shell script, to which the real one is `real`."""
    real = f'real() {{ {shutil.which("squeue")} "$@"; }}'
    stand_in(folder / "bin", "squeue", f"#!/bin/sh\ncd {folder}\n{real}\n{script}\n")
    return {"PATH": f"{folder}/bin:{os.environ['PATH']}"}


def test_each_launch_is_one_job_and_one_poll_serves_them_all(workspace, slurm, fleet, tmp_path):
    env = squeue_behind(tmp_path, 'echo "$*" >> polls; real "$@"')
    staged = shutil.copytree(workspace.model, tmp_path / "staged")
    fleet(**{"time-limit": "0:10:00", "sbatch": ["--exclude=n1"], "models": {"a/b": str(staged)}})
    workspace.add(conc=(1, 2, 3), runner="b200", model="a/b", arms=({"tp": 2},), args=PER_CONC)
    workspace.behind('echo "$SLURMD_NODENAME $CUDA_VISIBLE_DEVICES" >> places.log; exec "$@"')

    done = workspace.run(env=env)
    assert counts(done) == {"measured": 3}
    assert list(fleet.jobs().values()) == ["COMPLETED"] * 3
    asked = slurm.call("scontrol", "show", "job", next(iter(fleet.jobs())))
    assert all(part in asked for part in ("TimeLimit=00:10:00", "gpu:2", "NumCPUs=4"))
    places = [line.split() for line in (workspace.root / "places.log").read_text().splitlines()]
    assert [(node, gpus.count(",")) for node, gpus in places] == [("n2", 1)] * 3
    polls = (tmp_path / "polls").read_text().splitlines()
    assert polls[0].count("tokendyno-") == 1  # The canary.
    assert max(poll.count("tokendyno-") for poll in polls) > 1
    assert {(row["cluster"], row["shared_node"]) for row in workspace.rows()} == {("test", True)}
    assert counts(workspace.run()) == {"reused": 3}
    assert not workspace.processes()


def test_the_jobs_of_a_killed_run_go_on_and_are_adopted(workspace, slurm, fleet):
    workspace.add(conc=(1, 2, 3), runner="b200", args=PER_CONC)
    workspace.behind(f'echo "$CUDA_VISIBLE_DEVICES" >> gpus.log; {held_at("go")}')
    killed = workspace.start("run", "--official", "--no-canary")
    wait_for(lambda: workspace.waiting() == 2 and len(fleet.jobs()) == 3)
    killed.kill()
    killed.communicate()
    [going] = workspace.json("status")
    assert going["state"] == "running"
    assert sorted(job["doing"][:6] for job in going["jobs"]) == ["bootin", "bootin", "queued"]

    adopting = workspace.start("run", "--official", "--json")
    assert "adopting" in adopting.stderr.readline()
    (workspace.root / "go").touch()
    assert counts(json.loads(adopting.communicate()[0])) == {"measured": 3}
    assert list(fleet.jobs().values()) == ["COMPLETED"] * 3
    assert [row["official"] for row in workspace.valid_rows()] == [True] * 3
    assert (workspace.root / "gpus.log").read_text().split() == ["0"] * 3  # Of a whole node's 8.
    assert [run["state"] for run in workspace.json("status")] == ["finished", "interrupted"]


def test_after_its_run_is_terminated_a_job_goes_on_until_it_is_cancelled(workspace, slurm, fleet):
    running = workspace.add(runner="b200").behind(held_at("never")).start("run")
    wait_for(workspace.waiting)
    running.send_signal(signal.SIGTERM)
    assert "Slurm jobs that go on: 1" in running.communicate()[1]
    assert list(slurm.going().values()) == ["RUNNING"]
    workspace("cancel")
    assert not slurm.going()
    assert not workspace.processes()


def test_cancel_ends_the_running_and_the_queued_jobs_of_a_detached_run(workspace, slurm, fleet):
    workspace.add(conc=(1, 2, 3), runner="b200", arms=({"tp": 8},), args=PER_CONC)
    begun = workspace.behind(held_at("never")).run("--detach", "--no-canary")
    wait_for(lambda: workspace.waiting() == 2 and len(fleet.jobs()) == 3)
    assert "Slurm job" in workspace("logs").stdout
    workspace("cancel", begun["run"])
    assert not slurm.going()
    assert len(fleet.jobs()) == 3
    assert workspace.json("status")[0]["state"] == "cancelled"
    wait_for(lambda: not workspace.processes(), seconds=10)


def cancel(slurm, job):
    slurm.call("scancel", job)


def pre_empt(slurm, job):
    slurm.call("sbatch", "-p", "urgent", "-N2", "--exclusive", "-o", "/dev/null", "--wrap", "true")


def lose_node(slurm, job):
    node = slurm.call("squeue", "-h", "-j", job, "-o", "%N").strip()
    slurm.call("scontrol", "update", f"nodename={node}", "state=down", "reason=test")


@pytest.mark.parametrize(
    ("disturb", "words"),
    [(cancel, "was cancelled"), (pre_empt, "was pre-empted"), (lose_node, "lost a node")],
)
def test_a_job_that_the_cluster_ends_is_tried_again(workspace, slurm, fleet, disturb, words):
    hang_once = '[ -e hung ] && exec "$@"; touch hung; exec "$@" --hang-after 2'
    running = workspace.add(runner="b200").behind(hang_once).start("run", "--json")
    wait_for(workspace.stored)
    disturb(slurm, *fleet.jobs())
    output, told = running.communicate()
    assert counts(json.loads(output)) == {"measured": 2}
    assert f"will be tried again: its job {words}" in told
    assert [row["conc"] for row in workspace.valid_rows()] == [1, 2]
    assert {reason for row in workspace.rows() for reason in row["reasons"]} <= {"client-limited"}


def test_a_job_that_times_out_is_tried_again(workspace, fleet, tmp_path):
    """Slurm looks for time-outs only twice a minute. It ends them as it ends a cancelled job."""
    env = squeue_behind(tmp_path, 'real "$@" | sed s/CANCELLED/TIMEOUT/')
    once = '[ -e ended ] && exec "$@"; touch ended; scancel "$SLURM_JOB_ID"; sleep 60'
    done = workspace.add(conc=(1,), runner="b200").behind(once)("run", env=env)
    assert "will be tried again: its job timed out (see the fleet's time-limit)" in done.stderr
    assert len(fleet.jobs()) == 2


def test_while_squeue_fails_no_job_is_lost_and_a_cancel_waits(workspace, slurm, fleet, tmp_path):
    env = squeue_behind(tmp_path, '[ -e back ] || { echo >> polls; exit 1; }; real "$@"')
    polls = write(tmp_path, {"polls": b""}) / "polls"
    fleet(sbatch=["--hold"])  # A job that never starts can be ended only by scancel.
    running = workspace.add(conc=(1,), runner="b200").start("run", env=env)
    wait_for(lambda: len(polls.read_text()) >= 2)
    running.kill()
    running.communicate()
    assert workspace.json("status", env=env)[0]["state"] == "running"
    before = len(polls.read_text())
    cancelling = workspace.start("cancel", env=env)
    wait_for(lambda: len(polls.read_text()) >= before + 2)
    (tmp_path / "back").touch()
    assert cancelling.wait() == 0
    assert list(fleet.jobs().values()) == ["CANCELLED"]


def test_a_job_that_is_always_ended_is_given_up(workspace, fleet):
    workspace.add(conc=(1,), runner="b200").behind('scancel "$SLURM_JOB_ID"; sleep 60')
    assert "was cancelled, after 2 tries" in workspace("run", "--retries", 1, status=1).stdout
    assert len(fleet.jobs()) == 2


def test_a_server_that_fails_in_its_job_is_not_tried_again(workspace, fleet):
    workspace.add(runner="b200", args=PER_CONC).behind("echo no such kernel; exit 3")
    done = workspace("run", status=1)
    assert "1 failed, 1 skipped" in done.stdout
    assert "| no such kernel" in done.stderr
    assert len(fleet.jobs()) == 1


def test_a_node_that_sbatch_is_told_to_keep_whole_is_known_as_whole(workspace, fleet):
    fleet(sbatch=["--exclusive"])
    workspace.add(conc=(1,), runner="b200").behind('echo "$CUDA_VISIBLE_DEVICES" > gpus; exec "$@"')
    assert counts(workspace.run()) == {"measured": 1}
    assert (workspace.root / "gpus").read_text() == "0\n"
    assert not workspace.valid_rows()[0]["shared_node"]


def test_no_job_is_queued_for_missing_weights_or_a_missing_tokenizer(workspace, fleet, tmp_path):
    fleet(models={"a/b": str(tmp_path / "no-weights")})
    workspace.add("weights", runner="b200", model="a/b")
    workspace.add("tokenizer", runner="b200", recipe={"tokenizer": str(tmp_path / "no-tokenizer")})
    assert counts(workspace.run(status=1)) == {"failed": 4}
    assert not fleet.jobs()


def test_a_job_that_slurm_refuses_fails_with_its_words(workspace, fleet):
    fleet(partition="nowhere")
    assert "invalid partition" in workspace.add(runner="b200")("run", status=1).stderr


def test_only_the_clusters_own_endings_clear_a_server_of_blame():
    assert state_of("TIMEOUT", "TimeLimit").disturbed
    assert not state_of("FAILED", "NonZeroExitCode").disturbed
    assert state_of("COMPLETING", "None").phase == "running"
    assert state_of("REQUEUE_HOLD", "JobHeldAdmin") == ("queued", "JobHeldAdmin", False)


STEP = "srun --overlap -n1 sh -c 'echo $SLURM_CPUS_ON_NODE $CUDA_VISIBLE_DEVICES' > step; exit 1"


@pytest.mark.parametrize(
    ("sbatch", "given"),
    [
        (["--gres=none"], "4 0,1"),
        (["--gpus-per-node=3"], "4 0,1,2"),
        (["--exclusive", "--cpus-per-task=2"], "16 0,1"),
    ],
)
def test_a_step_gets_the_cpus_and_gpus_of_its_job_whatever_the_shell_has_set(
    workspace, fleet, sbatch, given
):
    fleet(sbatch=sbatch)
    workspace.add(conc=(1,), runner="b200", arms=({"tp": 2},)).behind(STEP)
    env = {"SRUN_CPUS_PER_TASK": "1", "SBATCH_GPUS_PER_NODE": "1", "SBATCH_CPUS_PER_GPU": "1"}
    workspace("run", env=env, status=1)
    assert (workspace.root / "step").read_text().strip() == given


def test_a_node_is_asked_whether_its_driver_is_still_the_same(workspace, fleet, tmp_path):
    script = f"""#!/bin/sh
        [ "$SLURM_JOB_ID" ] || exit 9
        for i in $(seq 0 7); do case "$1" in
          *uuid*) echo "$i, GPU-$i, NVIDIA B200, 183359, $(cat {tmp_path}/driver)";;
          *) echo "$i, 0, 0";;
        esac; done
    """
    stand_in(tmp_path / "bin", "nvidia-smi", script)
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    write(tmp_path, {"driver": "580.1"})
    workspace.add(runner="b200", args=PER_CONC).run(env=env)
    assert counts(workspace.run(env=env)) == {"reused": 2}
    assert len(fleet.jobs()) == 2 + 1
    write(tmp_path, {"driver": "590.2"})
    assert "its driver was 580.1, and is now 590.2" in workspace("run", env=env).stderr
    assert len(workspace.starts()) == 4
