"""Ends the Slurm jobs and the containers that one start of a launcher has left, and no others.

Usage: python -m tokendyno.launch.leftovers CHECKOUT RUNNER [JOB...]

A job is the launcher's if it was submitted from its copy of the checkout, or if it is named for
its runner and is none of the JOBs that were there before. A container is if it mounts that copy.
"""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

_ANSWER_S = 20
_JOB_END_S = 4  # A job that is slower to go keeps its runner busy, and no more.


class QueuedJob(NamedTuple):
    id: str
    name: str
    folder: str

    def is_named_for(self, runner: str) -> bool:
        """Some launchers put a word of their own before or after the name."""
        return bool(re.search(rf"(?<![A-Za-z0-9]){re.escape(runner)}(?![A-Za-z0-9])", self.name))


def queued_jobs() -> list[QueuedJob]:
    """This user's. There are none where there is no Slurm."""
    listing = _output("squeue", "--noheader", "--all", f"--user={os.getuid()}", "--format=%A|%j|%Z")
    return [QueuedJob(*row) for row in re.findall(r"(?m)^(\d+)\|(.*?)\|(.*)$", listing)]


def remove(checkout: str, runner: str, earlier: Collection[str]) -> None:
    def own_jobs() -> list[str]:
        new = (job for job in queued_jobs() if job.id not in earlier)
        return [j.id for j in new if j.is_named_for(runner) or _is_inside(j.folder, checkout)]

    if jobs := own_jobs():
        _output("scancel", *jobs)
    for program in ("docker", "podman"):
        if containers := _containers_of(program, checkout):
            _output(program, "rm", "--force", *["--time=0"] * (program == "podman"), *containers)
    deadline = time.monotonic() + _JOB_END_S
    while jobs and own_jobs() and time.monotonic() < deadline:
        time.sleep(0.2)


def _containers_of(program: str, checkout: str) -> list[str]:
    with suppress(ValueError, LookupError, TypeError):
        ids = _output(program, "ps", "--all", "--quiet").split()
        return [
            container["Id"]
            for container in (json.loads(_output(program, "inspect", *ids)) if ids else ())
            if any(_is_inside(mount["Source"], checkout) for mount in container["Mounts"])
        ]
    return []


def _is_inside(path: str, folder: str) -> bool:
    return path.startswith("/") and f"{os.path.realpath(path)}/".startswith(f"{folder}/")


def _output(*argv: str) -> str:
    env = {n: value for n, value in os.environ.items() if not n.startswith(("SQUEUE_", "SCANCEL_"))}
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(
            argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_ANSWER_S
        )
        return done.stdout.decode(errors="replace")
    return ""


if __name__ == "__main__":
    remove(os.path.realpath(sys.argv[1]), sys.argv[2], sys.argv[3:])
