"""GPUs, and the runtimes that can't run here, through stand-ins for the vendors' tools."""

import json
import os
import platform
import socketserver
import subprocess
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from support.containers import running_registry
from support.harness import program
from support.launches import ask, launch, resolve, server, stand_in, started
from tokendyno.artifacts import registry
from tokendyno.artifacts.prepared import Image, Prepared
from tokendyno.catalog.fleet import UNAME, Fleet
from tokendyno.launch.command import ProcessSpec
from tokendyno.launch.nodes import Node, wait_until_idle
from tokendyno.launch.runtimes import instructions_for
from tokendyno.machine import gpus
from tokendyno.model.failures import LaunchError
from tokendyno.model.records import Resolved

NVIDIA_SMI = """
    #!/bin/sh
    case $1 in
      *compute-apps*) printf "${APPS:-}";;
      *uuid*) for i in 0 1 2; do echo "$i, GPU-$i$i$i, NVIDIA H100 80GB HBM3, 81559, 580.82"; done
              echo "3, GPU-333, NVIDIA GH200 480GB, [N/A], 580.82";;
      *mig*) printf '0, Disabled\\n3, %s\\n' "${MIG:-[N/A]}";;
      *) printf '0, 1, 0\\n1, 70000, 0\\n2, 4, 99\\n3, [N/A], [N/A]\\n';;
    esac
"""
AMD_GPU = {
    "gpu": 0,
    "asic": {"market_name": "AMD Instinct MI355X"},
    "vram": {"size": {"value": 294896, "unit": "MB"}},
    "driver": {"version": "6.14.14"},
    "mem_usage": {"used_vram": {"value": 9000, "unit": "MB"}},
    "usage": "N/A",
}
# A Slurm job's three GPUs, of which amd-smi's first is HIP's last, and is the busy one.
AMD_GPUS = [
    AMD_GPU | {"hip_id": 5, "render": "renderD168"},
    AMD_GPU | {"gpu": 1, "hip_id": 0, "render": "renderD128", "mem_usage": "N/A"},
    AMD_GPU | {"gpu": 2, "hip_id": 3, "render": "renderD152", "mem_usage": "N/A"},
]


@pytest.fixture
def install(tmp_path, monkeypatch):
    for name in ("CUDA", "HIP", "ROCR"):
        monkeypatch.delenv(f"{name}_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("TOKENDYNO_CACHE", str(tmp_path / "cache"))
    for tool in ("nvidia-smi", "amd-smi"):
        stand_in(tmp_path / "bin", tool, "#!/bin/sh\nexit 1")

    def install(name, script):
        gpus._installed.cache_clear()
        return stand_in(tmp_path / "bin", name, script)

    return install


def amd_smi(listing, warning=""):
    return f"#!/bin/sh\necho '{warning}'; echo '{json.dumps(listing)}'"


def test_a_config_needs_its_own_kind_of_gpu_and_enough_of_them(install):
    install("nvidia-smi", NVIDIA_SMI)
    assert [gpu.index for gpu in gpus.of_kind("h100")] == [0, 1, 2]
    assert [gpus.lacks(hw, 1) for hw in ("h100", "gh200", "cpu", "lab")] == [None] * 4
    assert gpus.lacks("h200") == "this machine has no H200"
    assert gpus.lacks("h100", 4) == "it needs 4 H100 GPUs, and this machine has 3"


def test_only_the_gpus_that_this_process_was_given_are_used(install, monkeypatch):
    install("nvidia-smi", NVIDIA_SMI)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,GPU-00")
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "0,1,2,3")  # Slurm sets it on NVIDIA's nodes too.
    assert [gpu.index for gpu in gpus.inventory()] == [2, 0]
    assert gpus.devices(by_uuid=True) == ["GPU-222", "GPU-000"]


def test_a_launch_waits_for_its_own_gpus_to_be_idle_and_whole(install, monkeypatch):
    install("nvidia-smi", NVIDIA_SMI)
    stop = threading.Event()
    wait_until_idle([0, 3], stop)
    stop.set()
    monkeypatch.setenv("MIG", "Enabled")
    said = r"GPU 1 has 70,000 MiB.*GPU 2 .* 99% busy; GPU 3 is split by MIG"
    with pytest.raises(LaunchError, match=said) as caught:
        wait_until_idle(None, stop)
    assert caught.value.is_transient


def test_files_that_linux_caches_in_a_grace_systems_gpu_leave_it_idle(install, monkeypatch):
    install("nvidia-smi", NVIDIA_SMI.replace("3, [N/A], [N/A]", "3, 40000, 0"))
    assert gpus.busy([3]) == []
    monkeypatch.setenv("APPS", "7, GPU-333, 900\n8, GPU-111, 70000\n9, GPU-333, 600\n")
    assert gpus.busy([3]) == ["GPU 3 has 1,500 MiB in use and is 0% busy"]


def test_a_node_with_another_kind_of_gpu_is_refused_and_an_unknown_kind_is_named(tmp_path, install):
    install("nvidia-smi", NVIDIA_SMI)
    with (
        pytest.raises(LaunchError, match="are NVIDIA H100 80GB HBM3, and the config is for B200"),
        started(tmp_path, launch(server(), runner="b200")),
    ):
        pass
    install("nvidia-smi", NVIDIA_SMI.replace("H100", "Graphics").replace("GH200", "Graphics"))
    with started(tmp_path, launch(server(), runner="b200")) as running:
        assert running.resolved.gpu == "NVIDIA Graphics 80GB HBM3"


def test_a_recipe_that_names_gpus_counts_within_those_of_its_launch(tmp_path, install):
    def naming(listed):
        wanted = launch(server(env={"CUDA_VISIBLE_DEVICES": listed}), runner="h100")
        return started(tmp_path, wanted, gpus=(4, 5))

    with naming("1,0") as running:
        assert ask(running.url)["env"]["CUDA_VISIBLE_DEVICES"] == "5,4"
        assert running.processes[0].gpus == ("5", "4")
    with pytest.raises(LaunchError, match=r"it has 2 GPUs\. Count them from 0"), naming("2,3"):
        pass


def test_amd_gpus_are_numbered_as_hip_counts_them(install):
    install("amd-smi", amd_smi(AMD_GPUS, warning="WARNING: User is missing a group."))
    assert gpus.busy() == ["GPU 2 has 9,000 MiB in use and is 0% busy"]
    assert gpus.devices([0, 2], by_uuid=True) == ["renderD128", "renderD168"]
    assert gpus.tool_numbers([0, 2]) == ["1", "0"]


@pytest.mark.parametrize(
    ("masks", "ours"),
    [
        ({"ROCR": "1,2", "CUDA": "1,2"}, [1, 2]),
        ({"ROCR": "1,2", "HIP": "1"}, [2]),
        ({"HIP": "2", "CUDA": "0"}, [2]),
        ({"CUDA": "0"}, [0]),
    ],
)
def test_hips_variable_counts_within_rocrs_unless_slurm_set_both(install, monkeypatch, masks, ours):
    install("amd-smi", amd_smi(AMD_GPUS))
    for name, value in masks.items():
        monkeypatch.setenv(f"{name}_VISIBLE_DEVICES", value)
    assert [gpu.index for gpu in gpus.inventory()] == ours


def test_an_mi355x_is_known_by_the_name_of_its_board_too(install):
    install("amd-smi", amd_smi([AMD_GPU | {"asic": {"market_name": "AMD Instinct MI355 OAM"}}]))
    assert [bool(gpus.lacks(hw)) for hw in ("mi355x", "mi350x", "mi355a")] == [False, True, True]


@pytest.mark.parametrize("listing", [[AMD_GPU], {"gpu_data": [AMD_GPU]}])
def test_amd_gpus_are_read_from_both_forms_of_amd_smi(install, listing):
    install("amd-smi", amd_smi(listing))
    (gpu,) = gpus.of_kind("mi355x")
    assert (gpu.vendor, gpu.memory_mib, gpu.driver) == ("amd", 294896, "6.14.14")
    assert gpus.lacks("mi300x")
    assert gpus.busy() == ["GPU 0 has 9,000 MiB in use and is 0% busy"]


def instructions_of(folder, runtime, devices, **fields):
    image = Image(runtime=runtime, source="pinned")
    places = dict.fromkeys(("cwd", "log", "scratch"), folder)
    command = ProcessSpec(
        image=image, argv=("serve",), env={}, node=Node("n2"), devices=devices, **places
    )
    prepared = Prepared(resolved=Resolved(), images={}, model="org/m")
    return instructions_for(replace(command, **fields), prepared, Fleet(mounts=["/raid"]))


def line_for(*args, **fields):
    given = instructions_of(*args, **fields)
    env = [f"{name}={value}" for name, value in given["env"].items()]
    return " ".join([*env, *given["steps"][0]["argv"]])


@pytest.mark.parametrize(
    ("runtime", "nvidia", "amd"),
    [
        ("docker", '--gpus "device=0,2"', "--device=/dev/kfd --device=/dev/dri --group-add=video"),
        ("podman", "--device=nvidia.com/gpu=0 --device=nvidia.com/gpu=2", "--device=/dev/kfd"),
        ("apptainer", "--nv", "--rocm"),
        ("pyxis", "CUDA_VISIBLE_DEVICES=0,2", "env -u ROCR_VISIBLE_DEVICES"),
    ],
)
def test_each_runtime_is_given_the_launchs_gpus(tmp_path, install, runtime, nvidia, amd):
    install("amd-smi", amd_smi([AMD_GPU]))
    on_amd = line_for(tmp_path, runtime, ("0", "2"))
    assert amd in on_amd
    assert "HIP_VISIBLE_DEVICES=0,2" in on_amd
    install("nvidia-smi", NVIDIA_SMI)
    on_nvidia = line_for(tmp_path, runtime, ("0", "2"))
    assert nvidia in on_nvidia
    assert "/raid:/raid" in on_nvidia
    # Docker and Podman number a container's GPUs from 0, so the host's numbers would be wrong.
    assert ("CUDA_VISIBLE_DEVICES=0,2" in on_nvidia) == (runtime in ("apptainer", "pyxis"))
    assert nvidia not in line_for(tmp_path, runtime, None)


class Engine(BaseHTTPRequestHandler):
    """Notes the container that Docker's client asks for, and refuses it."""

    def do_HEAD(self):
        self.send_response(200)
        self.send_header("Api-Version", "1.47")
        self.end_headers()

    def do_POST(self):
        self.server.asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_error(500)

    def log_message(self, *_):
        pass


def test_dockers_own_client_reads_the_gpus_and_limits_as_they_are_meant(tmp_path, install):
    install("nvidia-smi", NVIDIA_SMI)
    given = instructions_of(tmp_path, "docker", ("GPU-000", "GPU-222"), cores=(0,))
    with socketserver.UnixStreamServer(str(tmp_path / "s"), Engine) as engine:
        threading.Thread(target=engine.serve_forever, args=(0.05,), daemon=True).start()
        argv = [program("docker"), f"--host=unix://{tmp_path}/s", *given["steps"][0]["argv"][1:]]
        done = subprocess.run(argv, env={"DOCKER_CONFIG": str(tmp_path)}, capture_output=True)
        engine.shutdown()
    assert done.returncode == 125, done.stderr
    host = engine.asked["HostConfig"]
    assert [each["DeviceIDs"] for each in host["DeviceRequests"]] == [["GPU-000", "GPU-222"]]
    limits = {each["Name"]: each["Hard"] for each in host["Ulimits"]}
    assert limits == {"memlock": -1, "stack": 64 << 20, "nofile": 65535}
    assert (engine.asked["Entrypoint"], host["CpusetCpus"]) == (["serve"], "0")


@pytest.mark.parametrize("runtime", ["docker", "podman"])
def test_a_daemon_is_given_only_the_files_of_the_launchs_amd_gpus(tmp_path, install, runtime):
    install("amd-smi", amd_smi(AMD_GPUS))
    line = line_for(tmp_path, runtime, ("renderD152",))
    assert "--device=/dev/kfd --device=/dev/dri/renderD152 --group-add" in line
    assert "HIP_VISIBLE_DEVICES" not in line


def test_enroots_hook_is_told_to_give_any_image_the_gpus(tmp_path, install, monkeypatch):
    install("nvidia-smi", NVIDIA_SMI)
    monkeypatch.delenv("NVIDIA_VISIBLE_DEVICES", raising=False)
    monkeypatch.delenv("NVIDIA_DRIVER_CAPABILITIES", raising=False)
    before_srun = line_for(tmp_path, "pyxis", ("0",)).partition(" srun ")[0]
    assert "NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility" in before_srun


def test_singularity_gets_the_environment_under_its_own_prefix(tmp_path, install, monkeypatch):
    monkeypatch.setenv("PATH", str(install("singularity", "#!/bin/sh")))
    assert "SINGULARITYENV_CUDA_VISIBLE_DEVICES=1 " in line_for(tmp_path, "apptainer", ("1",))


def test_containers_of_one_launch_share_the_hosts_memory_and_keep_to_their_cores(tmp_path, install):
    assert "--shm-size=" in line_for(tmp_path, "docker", None)
    assert "--ipc=host" in line_for(tmp_path, "docker", None, alone=False)
    assert "--cpuset-cpus=2,3" in line_for(tmp_path, "docker", None, cores=(2, 3))
    assert "--nodelist=n2 --cpu-bind=mask_cpu:0xc" in line_for(
        tmp_path, "pyxis", None, cores=(2, 3)
    )


@pytest.mark.parametrize("runtime", ["docker", "podman"])
def test_a_role_sees_its_peers_processes_and_gpus_and_uses_its_own(tmp_path, install, runtime):
    install("nvidia-smi", NVIDIA_SMI)
    line = line_for(tmp_path, runtime, ("GPU-222",), alone=False, peers=("GPU-000", "GPU-222"))
    assert "--pid=host" in line
    assert "GPU-000" in line
    assert "CUDA_VISIBLE_DEVICES=GPU-222 " in line


def test_a_digest_is_found_though_the_registry_does_not_send_it():
    with running_registry() as served:
        digest = served.push("v1", "one")
        served.tells_digests = False
        assert registry.ask(registry.parse(f"{served.address}/engine:v1")).digest == digest


def test_an_image_is_imported_and_kept_for_each_architecture(tmp_path, install):
    install("enroot", '#!/bin/sh\nfor word; do file=$last last=$word; done; echo "$*" > "$file"')
    fleets = [Fleet(executor="slurm", runtime="pyxis", architecture=each) for each in UNAME]
    with running_registry() as served:
        served.push("v1", "one")
        name = f"{served.address}/team/both:v1"
        images = [resolve(tmp_path, launch(server(), image=name), f).images[name] for f in fleets]
    for uname, image in zip(UNAME.values(), images, strict=True):
        is_foreign = uname != platform.machine()
        assert (f"--arch {uname}" in Path(image.source).read_text()) == is_foreign


def test_enroot_imports_a_digest_once(tmp_path, install):
    install("enroot", f'#!/bin/sh\necho "$1 $2 $4" >> {tmp_path}/calls; echo image > "$3"')
    fleet = Fleet(executor="slurm", runtime="pyxis")
    with running_registry() as served:
        digest = served.push("v1", "one")
        for spelling in ("/", "#"):
            name = f"{served.address}{spelling}team/engine:v1"
            image = resolve(tmp_path, launch(server(), image=name), fleet).images[name]
    source = f"docker://{served.address}#team/engine:{digest}"
    assert (tmp_path / "calls").read_text() == f"import --output {source}\n"
    assert (image.digest, image.source[-5:]) == (digest, ".sqsh")


@pytest.mark.parametrize(
    ("image", "full"),
    [
        ("ubuntu", "docker.io/library/ubuntu:latest"),
        ("vllm/vllm-openai:v0.21.0", "docker.io/vllm/vllm-openai:v0.21.0"),
        ("nvcr.io#nvidia/tensorrt-llm/release:1.3", "nvcr.io/nvidia/tensorrt-llm/release:1.3"),
        ("lmsysorg/sglang:dev@sha256:ab12", "docker.io/lmsysorg/sglang@sha256:ab12"),
        ("registry-1.docker.io#ubuntu:24.04", "docker.io/library/ubuntu:24.04"),
        ("docker://localhost:5000/engine", "localhost:5000/engine:latest"),
    ],
)
def test_an_images_name_is_read_as_docker_and_enroot_spell_it(image, full):
    assert str(registry.parse(image)) == full
