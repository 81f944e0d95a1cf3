"""Sends a job's pods what they need: Python and the job at their start, and later its news."""

import json
import os
import secrets
import shlex
import tarfile
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO

import msgspec
from msgspec.structs import replace

from tokendyno.artifacts.prepared import Prepared
from tokendyno.base.data import dig
from tokendyno.base.secrets import API_KEY
from tokendyno.catalog.fleet import Fleet
from tokendyno.machine import environment
from tokendyno.sweep.jobs.job import Job, JobFolder, Task
from tokendyno.sweep.kubernetes import HOME, JOB, MAIN, PEERS, SECRETS
from tokendyno.sweep.kubernetes.agent import PodPeers
from tokendyno.sweep.kubernetes.api import Cluster, Object
from tokendyno.sweep.kubernetes.bundle import bundle
from tokendyno.sweep.kubernetes.cargo import Cargo, add_file, add_text
from tokendyno.sweep.kubernetes.manifest import ALIVE, container_name

_PART = 1 << 18


def images_of(job: Job) -> list[str]:
    """Their names, by container. The first is that of the roles with GPUs."""
    with_gpus = {s.image or job.launch.image for s in job.launch.servers if s.gpus}
    return sorted(job.prepared.images, key=lambda name: name not in with_gpus)


def python_for(job: Job, fleet: Fleet) -> Path | None:
    return None if fleet.python else bundle(any(task.point.eval for task in job.tasks))


def news_in(folder: JobFolder) -> list[Path]:
    """Tasks come before the mark that says there are no more."""
    marks = [folder.path / mark for mark in ("wind-down", "no-more")]
    present = [mark for mark in marks if mark.exists()]
    return [*sorted(folder.path.glob("tasks-*.json")), *present]


class Feeder:
    """Each method raises Failure."""

    def __init__(self, cluster: Cluster, folder: JobFolder, job: Job, fleet: Fleet) -> None:
        self._cluster, self._folder, self._job, self._fleet = cluster, folder, job, fleet
        self._cargo = Cargo(fleet)
        self.sent: set[Path] = set()

    def keep_waiting(self, pods: Sequence[Object]) -> None:
        for pod in pods:
            self._cluster.run(pod["metadata"]["name"], MAIN, f"echo {time.time()} > {ALIVE}")

    def start(self, pods: Sequence[Object]) -> None:
        """Start the worker. `pods` are all running, and in their order."""
        nodes = [pod["spec"]["nodeName"] for pod in pods]
        addresses = [pod["status"]["podIP"] for pod in pods]
        peers = PodPeers(self._key(), nodes, addresses, images_of(self._job))
        job = replace(self._with_digests(pods[0]), node=nodes[0], cluster=self._cluster.context)
        texts = {JOB / "job.json": msgspec.json.encode(self._cargo.job(job))}
        names = [pod["metadata"]["name"] for pod in pods]
        for name in names:
            self.keep_waiting(pods)
            if python := python_for(job, self._fleet):
                with python.open("rb") as archive:
                    self._unpack(name, archive, "z")
            self._send(name, self._cargo.files, texts)
            self._put(name, SECRETS, json.dumps(self._secrets()).encode())
        self.sent |= self._cargo.files.keys()
        for name in reversed(names):
            self._put(name, PEERS, msgspec.json.encode(peers))

    def pass_on(self, pod: Object, files: Iterable[Path]) -> None:
        for file in files:
            data = file.read_bytes()
            if data:
                tasks = map(self._cargo.task, msgspec.json.decode(data, type=list[Task]))
                data = msgspec.json.encode(list(tasks))
                if new := {to: f for to, f in self._cargo.files.items() if to not in self.sent}:
                    self._send(pod["metadata"]["name"], new, {})
                    self.sent |= new.keys()
            self._put(pod["metadata"]["name"], JOB / file.name, data)
            self.sent.add(file)

    def _with_digests(self, pod: Object) -> Job:
        """Where no registry has told an image's digest, its node does."""
        got = {
            each["name"]: each.get("imageID") for each in dig(pod, "status", "containerStatuses")
        }
        digests = {
            name: (got.get(container_name(number)) or "").rpartition("@")[2] or None
            for number, name in enumerate(images_of(self._job))
        }

        def pinned(prepared: Prepared) -> Prepared:
            images = prepared.images.items()
            known = {
                name: replace(each, digest=each.digest or digests[name]) for name, each in images
            }
            return replace(prepared, images=known)

        asked = self._job.questions.items()
        questions = {key: each._replace(prepared=pinned(each.prepared)) for key, each in asked}
        return replace(self._job, prepared=pinned(self._job.prepared), questions=questions)

    def _key(self) -> str:
        """It is kept, so that a controller that takes over tells all pods the same."""
        if not (file := self._folder.path / "key").exists():
            file.touch(0o600)
        if not file.read_text():
            file.write_text(secrets.token_hex())
        return file.read_text()

    def _secrets(self) -> dict[str, str]:
        """Those that the fleet has no Secret for. They reach no object of the cluster."""
        names = {
            "HF_TOKEN",
            API_KEY,
            *(n for each in self._job.launch.servers for n in each.secrets),
        }
        return environment.matching(names - self._fleet.secrets.keys())

    def _send(self, pod: str, files: Mapping[Path, Path], texts: Mapping[Path, bytes]) -> None:
        with tempfile.TemporaryFile() as packed:
            with tarfile.open(fileobj=packed, mode="w") as archive:
                for to, source in files.items():
                    add_file(archive, to, source)
                for to, data in texts.items():
                    add_text(archive, to, data)
            packed.flush()
            packed.seek(0)
            self._unpack(pod, packed, "")

    def _unpack(self, pod: str, archive: IO[bytes], compression: str) -> None:
        # Older clusters can't close a command's input, so it is told how much to read.
        size, folders = os.fstat(archive.fileno()).st_size, map(str, [HOME, *self._cargo.folders])
        script = (
            f"mkdir -p {shlex.join(folders)} && head -c {size} | tar -x{compression}f - -C {HOME}"
        )
        self._cluster.run(pod, MAIN, script, iter(lambda: archive.read(_PART), b""))

    def _put(self, pod: str, to: Path, data: bytes) -> None:
        """The file is whole before it has its name."""
        script = f"head -c {len(data)} > {to}.part && mv {to}.part {to}"
        self._cluster.run(pod, MAIN, script, [data] if data else [])
