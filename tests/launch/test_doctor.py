"""`tokendyno doctor`."""

import json
import os
import shlex
import subprocess

from support.containers import running_registry
from support.harness import TOKENDYNO, tokendyno, tokendyno_json, write
from support.launches import stand_in
from support.slurm import slurm, slurm_cluster  # noqa: F401
from support.workspace import workspace  # noqa: F401

EVERY_CHECK = {"workspace", "runtime", "gpus", "slurm", "model", "disk", "open files", "store"}


def with_status(status, report):
    return [
        (c["check"], f"{c['message']} {c['fix']}")
        for c in report["checks"]
        if c["status"] == status
    ]


def test_an_empty_folder_gets_every_check_and_stays_empty(tmp_path):
    report = tokendyno_json("doctor", cwd=tmp_path)
    assert {check["check"] for check in report["checks"]} == EVERY_CHECK
    assert "tokendyno init" in dict(with_status("warning", report))["workspace"]
    assert not os.listdir(tmp_path)


def test_a_workspace_that_can_run_passes_and_a_skip_is_only_a_warning(workspace):  # noqa: F811
    said = workspace.add("here").add("elsewhere", runner="gb300")("doctor").stdout
    assert "2 of its 4 points can be run" in said
    assert "this machine has no GB300" in said
    assert "Fix: Run them on such a machine" in said


def test_everything_that_is_missing_is_named_at_once_with_its_fix(workspace, tmp_path):  # noqa: F811
    workspace.add("no-program", recipe={"command": ["no-such-engine", "{{ port }}"]})
    workspace.add("no-weights", model="/no/such/weights")
    workspace.add("no-daemon", image="localhost/engine:1", runner="lab")
    workspace.settings(fleet={"lab": {"runtime": "docker"}}, results="a-file/results")
    write(workspace.root, {"a-file": ""})
    tools = stand_in(tmp_path / "bin", "docker", "#!/bin/sh\necho Cannot connect. >&2; exit 1")
    env = {"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
    errors = with_status("error", workspace.json("doctor", env=env, status=1))
    assert [check for check, _ in errors] == ["runtime", "runtime", "model", "store"]
    expected = ["Cannot connect. Install and start docker", '"no-such-engine" was not found']
    expected += ["not at /no/such/weights. Check", "set TOKENDYNO_RESULTS"]
    assert all(words in said for words, (_, said) in zip(expected, errors, strict=True))


def test_an_image_is_looked_up_but_not_pulled(workspace, tmp_path):  # noqa: F811
    env = {
        "PATH": f"{stand_in(tmp_path, 'apptainer', '#!/bin/sh')}{os.pathsep}{os.environ['PATH']}"
    }
    with running_registry() as registry:
        registry.push("v1", "one")
        for tag in ("v1", "typo"):
            workspace.add(tag, image=f"{registry.address}/engine:{tag}")
        workspace.settings(fleet={"cpu": {"runtime": "apptainer"}})
        ((_, said),) = with_status("error", workspace.json("doctor", env=env, status=1))
    assert "engine:typo does not exist" in said
    assert not registry.fetched


def test_a_limit_on_open_files_below_the_concurrency_is_an_error(workspace):  # noqa: F811
    command = f"ulimit -n 400; exec {shlex.join(TOKENDYNO)} doctor --json"
    root = workspace.add(conc=(1024,)).root
    done = subprocess.run(command, shell=True, cwd=root, capture_output=True)
    assert "ulimit -Hn" in dict(with_status("error", json.loads(done.stdout)))["open files"]


def test_slurm_judges_each_fleet_and_no_job_is_queued(workspace, slurm):  # noqa: F811
    good = {"executor": "slurm", "partition": "gpu", "gpus-per-node": 8}
    workspace.add().settings(fleet={"b200": good, "h100": good | {"partition": "gpus"}})
    ((check, said),) = with_status("error", workspace.json("doctor", status=1))
    assert check == "slurm"
    assert '"h100"' in said
    assert "invalid partition" in said.lower()
    assert not slurm.jobs()


def test_mistakes_in_a_fleet_are_named_with_their_lines(tmp_path):
    text = """
        fleet:
          b200:
            executor: slurm
            mounts: [raid:/raid]
            time-limit: 3h
          h100: {partition: gpu}
    """
    said = tokendyno("doctor", cwd=write(tmp_path, {"tokendyno.yaml": text}), status=2).stderr
    mount, time, executor = said.splitlines()
    assert mount.startswith("tokendyno.yaml:4:") and "absolute paths" in mount
    assert time.startswith("tokendyno.yaml:5:") and "3:00:00" in time
    assert executor.startswith("tokendyno.yaml:6:") and "executor: slurm" in executor
