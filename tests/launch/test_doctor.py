"""`tokendyno doctor`."""

import json
import os
import shlex
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.containers import running_registry
from support.harness import ROOT, TOKENDYNO, tokendyno, tokendyno_json, write
from support.launches import stand_in
from tokendyno.doctor import checks

EVERY_CHECK = {"workspace", "runtime", "gpus", "slurm", "model", "disk", "open files", "store"}

BUSY_H100 = """
    #!/bin/sh
    case $1 in *uuid*) echo 0, GPU-0, NVIDIA H100, 81559, 580.82;; *) echo 0, 70000, 3;; esac
"""
NO_EXTRAS = "import sys; sys.modules.update(pynvml=None, lm_eval=None)"


def only(folder, **programs):
    """An environment in which these are the only programs."""
    for name, script in programs.items():
        stand_in(folder, name.replace("_", "-"), script)
    return {"PATH": str(folder)}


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


def test_a_workspace_that_can_run_passes_and_a_skip_is_only_a_warning(workspace):
    said = workspace.add("here").add("elsewhere", runner="gb300")("doctor").stdout
    assert "2 of its 4 points can be run" in said
    assert "this machine has no GB300" in said
    assert "Fix: Run them on such a machine" in said


def test_everything_that_is_missing_is_named_at_once_with_its_fix(workspace, tmp_path):
    workspace.add("no-program", recipe={"command": ["no-such-engine", "{{ port }}"]})
    workspace.add("no-weights", model="/no/such/weights")
    workspace.add("no-daemon", image="localhost/engine:1", runner="cpu-lab")
    workspace.settings(fleet={"cpu-lab": {"runtime": "docker"}}, results="a-file/results")
    write(workspace.root, {"a-file": ""})
    tools = stand_in(tmp_path / "bin", "docker", "#!/bin/sh\necho Cannot connect. >&2; exit 1")
    env = {"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
    errors = with_status("error", workspace.json("doctor", env=env, status=1))
    assert [check for check, _ in errors] == ["runtime", "runtime", "model", "store"]
    expected = ["Cannot connect. See that docker works", '"no-such-engine" was not found']
    expected += ["not at /no/such/weights. Check", "set TOKENDYNO_RESULTS"]
    assert all(words in said for words, (_, said) in zip(expected, errors, strict=True))


def test_an_image_is_looked_up_but_not_pulled(workspace, tmp_path):
    env = {
        "PATH": f"{stand_in(tmp_path, 'apptainer', '#!/bin/sh')}{os.pathsep}{os.environ['PATH']}"
    }
    with running_registry() as registry:
        registry.push("v1", "one")
        for tag in ("v1", "typo"):
            workspace.add(tag, image=f"{registry.address}/engine:{tag}")
        workspace.settings(fleet={"cpu": {"runtime": "apptainer"}})
        ((_, said),) = with_status("error", workspace.json("doctor", env=env, status=1))
    assert 'engine:typo" is not in its registry' in said
    assert not registry.fetched


def test_an_image_that_its_runtime_cannot_take_is_told_as_a_run_would_tell_it(workspace, tmp_path):
    fleets = {f"cpu-{n}": {"runtime": each} for n, each in enumerate(("pyxis", "docker", "podman"))}
    images = ["localhost/a", "localhost/b", "./c.sif", "localhost/d"]
    for n, image in enumerate(images):
        workspace.add(f"config{n}", runner=f"cpu-{n}", image=image)
    env = only(tmp_path / "bin", docker="#!/bin/sh\necho Client: Podman Engine", podman="#!/bin/sh")
    report = workspace.settings(fleet=fleets).json("doctor", env=env, status=1)
    expected = ["cannot run images with pyxis", "docker is only another name for podman"]
    expected += ["podman can't run the file", '"localhost/d" is not on this machine']
    errors = with_status("error", report)
    assert all(words in said for words, (_, said) in zip(expected, errors, strict=True))


def test_what_would_spoil_a_gpus_figures_is_a_warning_with_its_fix(workspace, tmp_path):
    for runtime in ("docker", "podman"):
        workspace.add(runtime, runner=f"h100-{runtime}", image="localhost/engine")
    workspace.add("scored", recipe={"eval": {"task": "gsm8k"}})
    workspace.settings(fleet={f"h100-{name}": {"runtime": name} for name in ("docker", "podman")})
    holds = """#!/bin/sh\necho '[{"Id": "1"}]'"""
    env = only(tmp_path / "bin", nvidia_smi=BUSY_H100, docker=holds, podman=holds)
    env["PYTHONPATH"] = str(write(tmp_path / "site", {"sitecustomize.py": NO_EXTRAS}))
    warnings = with_status("warning", workspace.json("doctor", env=env))
    expected = ["Install the NVIDIA Container Toolkit", "nvidia-ctk cdi generate"]
    expected += ["GPU 0 has 70,000 MiB in use", "'.[nvidia]'", "'.[evals]'"]
    said = [text for check, text in warnings if check not in ("disk", "store")]
    assert all(words in text for words, text in zip(expected, said, strict=True))


def test_a_broken_driver_is_quoted(tmp_path):
    broken = "#!/bin/sh\necho 'Failed to initialize NVML: Driver/library version mismatch'; exit 18"
    report = tokendyno_json("doctor", cwd=tmp_path, env=only(tmp_path / "bin", nvidia_smi=broken))
    assert "version mismatch. Fix the driver" in dict(with_status("warning", report))["gpus"]


class Hub(BaseHTTPRequestHandler):
    """It has the gated model org/gated, and gives it for the token "good"."""

    def do_GET(self):
        refused = "auth-check" in self.path and self.headers["Authorization"] != "Bearer good"
        body = json.dumps({"id": "org/gated", "sha": "a" * 40, "gated": "manual"}).encode()
        self.send_response(404 if "org/gated" not in self.path else 403 if refused else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def test_a_model_is_checked_with_the_token_that_its_server_would_get(
    workspace, tmp_path, monkeypatch
):
    def about_models(status, **more):
        report = workspace.json("doctor", env=env | more, status=status)
        found = (c for c in report["checks"] if c["check"] == "model")
        return [f"{c['status']}: {c['message']} {c['fix']}" for c in found]

    for name in [name for name in os.environ if name.startswith("HF_")]:
        monkeypatch.delenv(name)
    write(workspace.root, {"engine.sif": ""})
    workspace.add(model="org/gated", image="./engine.sif")
    env = only(tmp_path / "bin", apptainer="#!/bin/sh")
    env |= {"HF_HOME": str(tmp_path / "hf"), "TOKENDYNO_CACHE": str(tmp_path / "cache")}
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.05,), daemon=True).start()
        env["HF_ENDPOINT"] = f"http://127.0.0.1:{hub.server_port}"
        [never_seen] = about_models(1, HF_HUB_OFFLINE="1")
        write(tmp_path, {"hf/token": "good"})
        [saved_token] = about_models(0)
        [offline] = about_models(0, HF_HUB_OFFLINE="1")
        [bad_token] = about_models(1, HF_TOKEN="expired")
        hub.shutdown()
    assert never_seen.startswith("error: The hub can't be reached for org/gated. Check the net")
    assert saved_token.startswith("warning:") and saved_token.endswith("Set HF_TOKEN.")
    assert offline.startswith("warning: The hub does not answer")
    assert bad_token.startswith("error:") and "not open to you" in bad_token


@pytest.mark.parametrize(("free", "status"), [(1e8, "error"), (5e9, "warning"), (2e10, "ok")])
def test_a_disk_is_judged_by_its_free_space(tmp_path, monkeypatch, free, status):
    usage = shutil.disk_usage(tmp_path)._replace(free=free)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    [check] = checks.check_disk([(tmp_path / "not/made/yet", "HF_HUB_CACHE")])
    assert check.status == status
    assert status == "ok" or "set HF_HUB_CACHE" in check.fix


def test_a_damaged_result_is_named_with_the_way_to_restore_it(tmp_path):
    results = shutil.copytree(ROOT / "tests/fixtures/store-0.1/results", tmp_path / "results")
    file = min(results.glob("measurements/*/*/measurement.json"))
    file.write_text("{")
    report = tokendyno_json("doctor", cwd=tmp_path, env={"TOKENDYNO_RESULTS": str(results)})
    said = dict(with_status("warning", report))["store"]
    assert file.parent.name in said
    assert said.count("tokendyno pull") == 1


@pytest.mark.parametrize(
    ("sbatch", "said"),
    [
        (None, "Not on PATH: sbatch, squeue"),
        ("Unable to contact slurm controller", 'does not answer. See "scontrol ping"'),
    ],
)
def test_a_slurm_that_is_missing_or_down_is_an_error(workspace, tmp_path, sbatch, said):
    names = ("sbatch", "squeue", "scancel", "scontrol", "sinfo", "srun") if sbatch else ()
    env = only(tmp_path / "bin", **dict.fromkeys(names, f"#!/bin/sh\necho {sbatch} >&2; exit 1"))
    workspace.settings(fleet={"b200": {"executor": "slurm"}})
    assert said in dict(with_status("error", workspace.json("doctor", env=env, status=1)))["slurm"]


def test_a_limit_on_open_files_below_the_concurrency_is_an_error(workspace):
    command = f"ulimit -n 400; exec {shlex.join(TOKENDYNO)} doctor --json"
    root = workspace.add(conc=(1024,)).root
    done = subprocess.run(command, shell=True, cwd=root, capture_output=True)
    assert "ulimit -Hn" in dict(with_status("error", json.loads(done.stdout)))["open files"]


def test_slurm_judges_each_fleet_and_no_job_is_queued(workspace, slurm):
    good = {"executor": "slurm", "partition": "gpu", "gpus-per-node": 8}
    workspace.add().settings(fleet={"b200": good, "h100": good | {"partition": "gpus"}})
    write(workspace.root, {"engine.sqsh": "", "configs/runners.yaml": "h100: [n1]"})
    report = workspace.add("imaged", runner="b200", image="./engine.sqsh").json("doctor", status=1)
    assert "srun has no --container-image" in dict(with_status("warning", report))["runtime"]
    ((check, said),) = with_status("error", report)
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
