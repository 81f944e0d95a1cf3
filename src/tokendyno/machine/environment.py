"""Which of the variables around tokendyno reach a server. All lists are of globs.

A variable that is left in a shell could change figures unseen, so a server gets few of them.
"""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase

# What any program needs to find its files, its GPUs and the network.
NEEDED = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_*", "TZ", "TMPDIR", "XDG_*"),
    *("*_proxy", "*_PROXY", "SSL_CERT_*", "*_CA_BUNDLE", "HF_*", "HUGGING_FACE_HUB_TOKEN"),
    *("PIP_*", "UV_*", "VIRTUAL_ENV", "CONDA_PREFIX", "TOKENDYNO_CACHE", "PYTHONDONTWRITEBYTECODE"),
    *("SLURM_*", "SLURMD_NODENAME", "ENROOT_*", "PYXIS_*"),
    *("*_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "NVIDIA_DRIVER_CAPABILITIES"),
)
# What a cluster's modules set for a server outside a container. These can move figures.
COMPARED = (
    *("LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "PYTHONHOME"),
    *("CUDA_HOME", "CUDA_PATH", "ROCM_PATH", "CPATH", "LIBRARY_PATH", "CC", "CXX"),
    *("NCCL_*", "UCX_*", "FI_*", "GLOO_SOCKET_IFNAME"),
)
# What adds files to a container without being one of its variables.
OF_RUNTIMES = tuple(
    f"{runtime}_{what}"
    for runtime in ("APPTAINER", "SINGULARITY")
    for what in ("BIND*", "MOUNT", "OVERLAY*")
)
# What differs from one shell or job to the next, or is set anew for each launch.
OF_SHELLS = (
    "PWD",
    "OLDPWD",
    "SHLVL",
    "_",
    "TERM",
    "HOSTNAME",
    "BASH*",
    "PORT",
    "GITHUB_*",
    "RUNNER_*",
)
WITHHELD = ("SLURM_JWT", "APPTAINERENV_*", "SINGULARITYENV_*")
# The settings of libraries that every engine uses. Each engine's own are in its file.
OF_LIBRARIES = ("OMP_*", "PYTORCH_*", "TORCH_*", "TRITON_*", "HSA_*", "NCCL_*", "UCX_*")


def matching(globs: Iterable[str]) -> dict[str, str]:
    """This process's variables whose names fit."""
    globs = tuple(globs)
    return {n: value for n, value in os.environ.items() if any(fnmatchcase(n, g) for g in globs)}
