"""GPUs, and the runtimes that can't run here, through stand-ins for the vendors' tools."""

import json
import os
from dataclasses import replace

import pytest

from support.containers import running_registry
from support.launches import launch, resolve, server, stand_in
from tokendyno.catalog.fleet import Fleet
from tokendyno.launch import gpus, registry
from tokendyno.launch.command import Command
from tokendyno.launch.failures import LaunchError
from tokendyno.launch.nodes import Node
from tokendyno.launch.runtimes import instructions_for
from tokendyno.launch.site import Image, Prepared
from tokendyno.store.records import Resolved

NVIDIA_SMI = """
    #!/bin/sh
    case $1 in
      *uuid*) for i in 0 1 2; do echo "$i, GPU-$i$i$i, NVIDIA H100 80GB HBM3, 81559, 580.82"; done
              echo "3, GPU-333, NVIDIA GH200 480GB, [N/A], 580.82";;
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


@pytest.fixture
def install(tmp_path, monkeypatch):
    for name in ("CUDA", "HIP", "ROCR"):
        monkeypatch.delenv(f"{name}_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("TOKENDYNO_CACHE", str(tmp_path / "cache"))
    for tool in ("nvidia-smi", "amd-smi"):
        stand_in(tmp_path / "bin", tool, "#!/bin/sh\nexit 1")
    gpus._installed.cache_clear()
    yield lambda name, script: stand_in(tmp_path / "bin", name, script)
    gpus._installed.cache_clear()


def amd_smi(listing):
    return f"#!/bin/sh\necho '{json.dumps(listing)}'"


def test_a_config_needs_its_own_kind_of_gpu_and_enough_of_them(install):
    install("nvidia-smi", NVIDIA_SMI)
    assert [gpu.index for gpu in gpus.of_kind("h100")] == [0, 1, 2]
    assert [gpus.lacks(hw, 1) for hw in ("h100", "gh200", "cpu", "lab")] == [None] * 4
    assert gpus.lacks("h200") == "this machine has no H200"
    assert gpus.lacks("h100", 4) == "it needs 4 H100 GPUs, and this machine has 3"


def test_only_the_gpus_that_this_process_was_given_are_used(install, monkeypatch):
    install("nvidia-smi", NVIDIA_SMI)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,GPU-00")
    assert [gpu.index for gpu in gpus.inventory()] == [2, 0]
    assert gpus.devices(by_uuid=True) == ["GPU-222", "GPU-000"]


def test_a_launch_waits_for_its_own_gpus_to_be_idle(install):
    install("nvidia-smi", NVIDIA_SMI)
    gpus.wait_until_idle([0, 3], seconds=0)
    with pytest.raises(LaunchError, match=r"GPU 1 has 70,000 MiB.*GPU 2 .* 99% busy") as caught:
        gpus.wait_until_idle([0, 1, 2], seconds=0)
    assert caught.value.passing


@pytest.mark.parametrize("listing", [[AMD_GPU], {"gpu_data": [AMD_GPU]}])
def test_amd_gpus_are_read_from_both_forms_of_amd_smi(install, listing):
    install("amd-smi", amd_smi(listing))
    (gpu,) = gpus.of_kind("mi355x")
    assert (gpu.vendor, gpu.memory_mib, gpu.driver) == ("amd", 294896, "6.14.14")
    assert gpus.lacks("mi300x")
    assert gpus.busy() == ["GPU 0 has 9,000 MiB in use and is 0% busy"]


def line_for(folder, runtime, devices, **fields):
    image = Image(runtime=runtime, source="pinned")
    places = dict.fromkeys(("cwd", "log", "scratch"), folder)
    command = Command(
        image=image, argv=("serve",), env={}, node=Node("n2"), devices=devices, **places
    )
    prepared = Prepared(resolved=Resolved(), images={}, model="org/m")
    given = instructions_for(replace(command, **fields), prepared, Fleet(mounts=["/raid"]))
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
    gpus._installed.cache_clear()
    on_nvidia = line_for(tmp_path, runtime, ("0", "2"))
    assert nvidia in on_nvidia
    assert "/raid:/raid" in on_nvidia
    # Docker and Podman number a container's GPUs from 0, so the host's numbers would be wrong.
    assert ("CUDA_VISIBLE_DEVICES=0,2" in on_nvidia) == (runtime in ("apptainer", "pyxis"))
    assert nvidia not in line_for(tmp_path, runtime, None)


def test_containers_of_one_launch_share_the_hosts_memory_and_keep_to_their_cores(tmp_path, install):
    assert "--shm-size=" in line_for(tmp_path, "docker", None)
    assert "--ipc=host" in line_for(tmp_path, "docker", None, alone=False)
    assert "--cpuset-cpus=2,3" in line_for(tmp_path, "docker", None, cores=(2, 3))
    assert "--nodelist=n2 --cpu-bind=mask_cpu:0xc" in line_for(
        tmp_path, "pyxis", None, cores=(2, 3)
    )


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
        ("docker://localhost:5000/engine", "localhost:5000/engine:latest"),
    ],
)
def test_an_images_name_is_read_as_docker_and_enroot_spell_it(image, full):
    assert str(registry.parse(image)) == full
