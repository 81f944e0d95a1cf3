"""Runs a checkout's script or launcher where it can touch nothing, against stand-in programs.

Launchers remove folders, cancel jobs and kill processes. So each run has private mount, network
and process namespaces, an empty root, and this machine's /usr to read. It needs bubblewrap.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from tokendyno.base.tree import DiskTree
from tokendyno.catalog.load import read_catalog
from tokendyno.inferencex.behaviour import Behaviours
from tokendyno.workspace import plan, scripts_under_review

FOLDERS = ("benchmarks", "runners", "utils", "configs", "golden_al_distribution")
WEIGHTS = "/staged/weights"
_OF_WEIGHTS = (
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "model.safetensors.index.json",
)
_STAND_INS = """
    sudo git curl wget docker podman enroot unsquashfs srun sbatch salloc squeue scancel scontrol
    sinfo sacct sbcast srtctl uv pip pip3 make cmake apt-get hf huggingface-cli patch python python3
    nvidia-smi rocm-smi amd-smi vllm vllm-router sglang trtllm-serve mpirun lmcache mooncake_master
    sleep date mktemp hostname ssh rsync sha256sum chown flock sed
"""
_MOST_SECONDS = 10


class Ran(NamedTuple):
    reached: str  # The engine or the cluster command that it got to, if any.
    calls: str  # Each stand-in's arguments, and a hash of its variables.
    log: str


def scripts_of(clone):
    """As if every label had a fleet of launchers."""
    tree = DiskTree(clone)
    return scripts_under_review(tree, read_catalog(tree), Behaviours(tree))


def points_of(clone, scripts):
    return plan(DiskTree(clone), scripts=scripts).points


def run(clone, script, env):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "bin").mkdir()
        shutil.copy(Path(__file__).with_name("stand_in.sh"), folder / "stand_in")
        for program in _STAND_INS.split():
            (folder / "bin" / program).symlink_to("../stand_in")
        command = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--clearenv"]
        command += ["--ro-bind", "/usr", "/usr", "--tmpfs", "/usr/local", "--dev", "/dev"]
        command += ["--proc", "/proc", "--tmpfs", "/tmp", "--bind", name, "/stand-ins"]
        command += ["--ro-bind-try", "/etc/alternatives", "/etc/alternatives"]
        for top in ("bin", "sbin", "lib", "lib64"):
            command += ["--symlink", f"usr/{top}", f"/{top}"]
        for own in (each for each in FOLDERS if (clone / each).is_dir()):
            command += ["--overlay-src", clone / own, "--tmp-overlay", f"/workspace/{own}"]
        (folder / "state").write_text("4: ACTIVE")
        weights = (f"{WEIGHTS}/{name}" for name in _OF_WEIGHTS)
        for file in ("/sys/class/infiniband/mlx5_0/ports/1/state", *weights):
            command += ["--ro-bind", folder / "state", file]
        own = {"PATH": "/stand-ins/bin:/usr/bin", "HOME": "/home/user", "USER": "user"}
        own |= {"GITHUB_WORKSPACE": "/workspace", "RESULT_FILENAME": "result", "PORT": "8888"}
        own |= {"HF_HUB_CACHE": "/hub/", "GITHUB_RUN_ID": "1", "GITHUB_RUN_ATTEMPT": "1"}
        for variable, value in (own | env).items():
            command += ["--setenv", variable, value]
        command += ["--dir", "/home/user", "--chdir", "/workspace", "bash", script]
        with (folder / "log").open("w") as log:
            try:
                streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
                subprocess.run(command, timeout=_MOST_SECONDS, **streams)
            except subprocess.TimeoutExpired:
                log.write("It did not end.")
        return Ran(*(_text(folder / each) for each in Ran._fields))


def _text(path):
    return os.fsdecode(path.read_bytes()).strip() if path.exists() else ""
