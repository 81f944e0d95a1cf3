"""Hands a script's launch to the checkout's own launcher, as InferenceX's workflow does."""

import getpass
import os
import sys
import time

from tokendyno.launch import leftovers
from tokendyno.launch.command import ProcessSpec, plain_instructions
from tokendyno.launch.keeper import Instructions
from tokendyno.machine import environment
from tokendyno.model.point import launcher_of

# How a login node reaches its Slurm, its containers and the hosts that a launcher clones from.
_OF_A_LOGIN_NODE = (
    *("SBATCH_*", "SALLOC_*", "DOCKER_*", "CONTAINER*", "SSH_AUTH_SOCK", "MODAL_TOKEN_*"),
    *("GITHUB_RUN_*", "GITHUB_ACTIONS"),
)
# Those of an allocation around this process would make the launcher's srun a step of that.
_OF_AN_ALLOCATION = ("SLURM_JOB*", "SLURM_STEP*", "SLURM_N*", "SLURM_TASKS*", "SLURM_CPU*")


def launcher_instructions(command: ProcessSpec, runner: str) -> Instructions:
    checkout = str(command.cwd)
    env = {
        "HF_HUB_CACHE": "/mnt/hf_hub_cache/",
        "USER": getpass.getuser(),
        "GITHUB_RUN_ID": os.environ.get("GITHUB_RUN_ID") or str(int(time.time())),
        "GITHUB_RUN_ATTEMPT": os.environ.get("GITHUB_RUN_ATTEMPT", "1"),
        **command.env,
        "RUNNER_NAME": runner,
        "GITHUB_WORKSPACE": checkout,
        # The copy lies inside the user's repository, which a launcher's git must not find.
        "GIT_CEILING_DIRECTORIES": str(command.scratch),
    }
    inherit = *environment.NEEDED, *environment.COMPARED, *_OF_A_LOGIN_NODE
    argv = ["bash", f"./{launcher_of(runner)}"]
    instructions = plain_instructions(command, argv, env, inherit)
    instructions["env"] |= dict.fromkeys(environment.matching(_OF_AN_ALLOCATION).keys() - env)
    earlier = [job.id for job in leftovers.queued_jobs()]
    instructions["remove"] = [sys.executable, "-P", "-m", leftovers.__name__, checkout, runner]
    instructions["remove"] += earlier
    return instructions
