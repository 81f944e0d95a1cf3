"""Runs a job in pods, with no shared file system and no image of tokendyno's own.

A Job has a pod for each node, and in it a container for each of the launch's images. Each starts a
shell that waits. The controller then sends, through `exec`, its own Python (`bundle`) and the job's
files (`cargo`). The first pod starts the worker (`leader`), and each other container an `agent`,
through which the worker starts keepers. What the worker writes comes back through the first pod's
log (`mirror`). That outlasts the pod's run, so a job that ends unwatched frees its GPUs and loses
nothing.
"""

from pathlib import Path

HOME = Path("/tokendyno")  # An emptyDir that a pod's containers share.
PYTHON = HOME / "python" / "bin" / "tokendyno-python"
FILES = HOME / "files"  # Each file of the controller's, below its own absolute path.
JOB, RESULTS = HOME / "run" / "job", HOME / "run" / "results"
PEERS = JOB / "peers.json"  # It comes last, so it says that all else is there.
SECRETS = Path("/dev/shm/tokendyno-secrets.json")  # In memory, unlike the rest.
MAIN = "engine"  # The container that has the GPUs.
