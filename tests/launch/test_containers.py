"""Real Podman, Apptainer and Docker's client, pulling from a registry on loopback."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

from support import containers
from support.containers import MOUNTS, PYTHON, podman_containers
from support.harness import ROOT, wait_for, write
from support.launches import ADDRESS, alive, ask, greeting_patch, launch, resolve, server, started
from tokendyno.catalog.fleet import Fleet
from tokendyno.inferencex.outputs import json_object_in
from tokendyno.launch.script import run_script
from tokendyno.launch.site import Site
from tokendyno.model.failures import LaunchError
from tokendyno.model.point import Script

HOST = "127.0.0.1"
SERVE = (PYTHON, "-S", "/opt/app/mirror.py", *ADDRESS)
WORKER = """
import pathlib, sys, time
from support.launches import launch, server, started
from tokendyno.catalog.fleet import Fleet
fleet, image, *argv = sys.argv[1:]
fleet = Fleet.model_validate_json(fleet)
with started(pathlib.Path.cwd(), launch(server(*argv), image=image), fleet) as running:
    print(running.url, flush=True)
    time.sleep(600)
"""


@pytest.fixture(scope="module")
def registry():
    with containers.running_registry() as registry:
        registry.push("v1", "one")
        yield registry


@pytest.fixture(scope="module")
def image(registry):
    return f"{registry.address}/team/engine:v1"


@pytest.fixture(scope="module", params=["podman", "apptainer", "docker"])
def fleet(request, tmp_path_factory, registry):
    runtime, folder, args = request.param, tmp_path_factory.mktemp("rt"), []
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        if runtime == "docker":
            env = stack.enter_context(containers.docker_served_by_podman(folder, registry))
            # Unlike Docker's daemon, this engine may not raise its limits.
            args = [f"--ulimit={name}=1024" for name in ("memlock", "nofile", "nproc")]
        else:
            env = containers.private_runtime(runtime, folder)
        for name, value in env.items():
            patch.setenv(name, value)
        patch.setattr("huggingface_hub.constants.HF_HUB_CACHE", env["HF_HUB_CACHE"])
        yield Fleet.model_validate({"runtime": runtime, "mounts": MOUNTS, "runtime-args": args})


def tree_of(pid):
    """The command line of each process that a worker's keepers hold."""
    keepers = psutil.Process(pid).children()
    keepers = [each for each in keepers if "tokendyno.launch.keeper" in argv_of(each)]
    return {p.pid: argv_of(p) for keeper in keepers for p in keeper.children(recursive=True)}


def argv_of(process):
    return process.as_dict(["cmdline"])["cmdline"] or []


def test_a_container_gets_its_recipe_and_nothing_stays(tmp_path, fleet, image, monkeypatch):
    write(tmp_path, {"weights/config.json": "staged"})
    write(os.environ["HF_HUB_CACHE"], {"cached": "in the hub's cache"})
    monkeypatch.setenv("LICENCE", "not-a-real-licence")
    monkeypatch.setenv("UNDECLARED", "1")
    wanted = server(
        *SERVE,
        "@{model}",
        "@{files}/options",
        env={"AWKWARD": "a,b=c $HOME 'd'"},
        secrets=("LICENCE",),
        files={"options": "port @{port}"},
        setup=(("sh", "-c", "echo $LICENCE; echo set up > /opt/app/version"),),
        patches=(greeting_patch("/opt/app"),),
    )
    staged = fleet.model_copy(update={"models": {"org/big": str(tmp_path / "weights")}})
    with started(tmp_path, launch(wanted, image=image, model="org/big"), staged) as running:
        seen = ask(running.url)
        paths = [f"{seen['argv'][0]}/config.json", seen["argv"][1], "/opt/app/version"]
        paths.append(f"{seen['env']['HF_HUB_CACHE']}/cached")
        texts = [ask(running.url, f"/read{path}")["text"] for path in paths]
        ours = tree_of(os.getpid())
        assert not any("not-a-real-licence" in " ".join(argv) for argv in ours.values())
    port = running.url.rpartition(":")[2]
    assert texts == ["staged", f"port {port}", "set up\n", "in the hub's cache"]
    assert (seen["greeting"], seen["env"]["AWKWARD"]) == ("patched", "a,b=c $HOME 'd'")
    assert seen["env"]["LICENCE"] == "not-a-real-licence"
    assert "UNDECLARED" not in seen["env"]
    assert seen["shm"] > 64 * 2**20
    assert "not-a-real-licence" not in running.processes[0].log.read_text()
    assert not alive(*ours)
    with started(tmp_path, launch(server(*SERVE), image=image), fleet) as running:
        seen = ask(running.url, "/read/opt/app/version")
    assert (seen["greeting"], seen["text"]) == ("unpatched", "one")


def test_the_links_of_a_staged_hub_snapshot_do_not_dangle(tmp_path, fleet, image):
    snapshot = write(tmp_path / "model", {"blobs/1a2b": "weights"}) / "snapshots/abc"
    snapshot.mkdir(parents=True)
    (snapshot / "config.json").symlink_to("../../blobs/1a2b")
    staged = fleet.model_copy(update={"models": {"org/big": str(snapshot)}})
    with started(tmp_path, launch(server(*SERVE), image=image, model="org/big"), staged) as running:
        assert ask(running.url, f"/read{snapshot}/config.json")["text"] == "weights"


def test_a_patch_that_does_not_apply_in_the_image_is_named(tmp_path, fleet, image):
    wanted = server(*SERVE, patches=(greeting_patch("/opt/app", old="another version"),))
    with (
        pytest.raises(LaunchError) as caught,
        started(tmp_path, launch(wanted, image=image), fleet),
    ):
        pass
    assert caught.value.cause == "patch"
    assert "greeting.patch" in caught.value.tail


def test_a_digest_is_pulled_once_and_a_moved_tag_is_followed(tmp_path, fleet, registry):
    wanted = launch(server(*SERVE), image=f"{registry.address}/team/engine:nightly")
    monday = registry.push("nightly", "one")
    assert resolve(tmp_path, wanted, fleet).resolved.engine == monday
    registry.fetched.clear()
    assert resolve(tmp_path, wanted, fleet).resolved.engine == monday
    assert registry.fetched == []
    tuesday = registry.push("nightly", "two")
    with started(tmp_path, wanted, fleet) as running:
        assert running.resolved.engine == tuesday != monday
        assert ask(running.url, "/read/opt/app/version")["text"] == "two"
    registry.down = True
    try:
        assert resolve(tmp_path, wanted, fleet).resolved.engine == tuesday
    finally:
        registry.down = False


@pytest.mark.parametrize("fleet", ["podman"], indirect=True)
def test_an_image_that_was_made_here_is_used_with_no_registry(tmp_path, fleet):
    def engine_after_import(version):
        archive = containers.layer(containers.image_files(version))
        command = ["podman", "import", "--quiet", "-", "localhost/own:1"]
        subprocess.run(command, input=archive, check=True, capture_output=True)
        with started(tmp_path, launch(server(*SERVE), image="localhost/own:1"), fleet) as running:
            assert ask(running.url, "/read/opt/app/version")["text"] == version
        return running.resolved.engine

    assert engine_after_import("one") != engine_after_import("two")


@pytest.mark.parametrize("fleet", ["podman"], indirect=True)
@pytest.mark.parametrize("executor", ["local", "slurm"])
def test_a_local_image_that_was_never_made_is_refused_at_once(tmp_path, fleet, executor):
    wanted = launch(server(), image="localhost/typo:1")
    with pytest.raises(LaunchError) as caught:
        resolve(tmp_path, wanted, fleet.model_copy(update={"executor": executor}))
    assert caught.value.cause == "missing-image"


@pytest.mark.parametrize("fleet", ["apptainer"], indirect=True)
def test_an_unpacked_image_is_patched_without_being_changed(tmp_path, fleet):
    files = {path[1:]: content for path, content in containers.image_files("one").items()}
    folder = write(tmp_path / "image", files)
    for path in files:
        (folder / path).chmod(0o755)
    wanted = launch(server(*SERVE, patches=(greeting_patch("/opt/app"),)), image=str(folder))
    with started(tmp_path, wanted, fleet) as running:
        assert ask(running.url)["greeting"] == "patched"
    assert resolve(tmp_path, wanted, fleet).resolved.engine == running.resolved.engine


def test_a_missing_tag_is_found_before_anything_starts(tmp_path, fleet, registry):
    with pytest.raises(LaunchError, match=r"engine:typo.* not in its registry") as caught:
        resolve(tmp_path, launch(server(), image=f"{registry.address}/team/engine:typo"), fleet)
    assert (caught.value.cause, caught.value.is_transient) == ("missing-image", False)


def test_no_container_outlives_a_killed_worker_by_ten_seconds(tmp_path, fleet, image):
    worker = subprocess.Popen(
        [
            sys.executable,
            "-c",
            WORKER,
            fleet.model_dump_json(by_alias=True, exclude_unset=True),
            image,
            *SERVE,
        ],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT / "tests")},
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    with worker.stdout:
        url = worker.stdout.readline().decode().strip()
    assert ask(url)["greeting"]
    tree = tree_of(worker.pid)
    port = url.rpartition(":")[2]  # Under Docker the server is no child of its keeper.
    (serving,) = (p.pid for p in psutil.process_iter() if argv_of(p) == [*SERVE[:-2], HOST, port])
    os.killpg(worker.pid, signal.SIGKILL)
    worker.wait()
    wait_for(lambda: not alive(serving, *tree), seconds=10)
    assert fleet.runtime == "apptainer" or not podman_containers()


def test_a_script_in_a_container_has_a_copy_of_the_checkout_as_workspace(tmp_path, fleet, image):
    text = (
        'echo "{\\"in\\": \\"$PWD $(cat /opt/app/version)\\"}" > /workspace/$RESULT_FILENAME.json'
    )
    write(tmp_path, {"benchmarks/run.sh": text})
    wanted = launch(
        image=image, model=str(tmp_path), script=Script(path="benchmarks/run.sh", env={})
    )
    site = Site(root=tmp_path, folder=tmp_path / ".tokendyno/boot", fleet=fleet)
    with run_script(wanted, resolve(tmp_path, wanted, fleet), site) as finished:
        assert json_object_in(finished.checkout / "result.json") == {"in": "/workspace one"}
    assert not list(tmp_path.rglob("*.json"))
