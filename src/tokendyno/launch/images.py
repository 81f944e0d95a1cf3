"""Pins a container image to its digest, and pulls each digest once."""

import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tokendyno.catalog.fleet import Fleet
from tokendyno.files import cache_folder, locked, write_whole
from tokendyno.launch import registry
from tokendyno.launch.failures import LaunchError, explained
from tokendyno.launch.hashes import combined, hash_path
from tokendyno.launch.installed import IMAGE_FILES, complaint_of, is_path, program_of, runtime_for
from tokendyno.launch.site import DAEMONS, Image, Progress


class _Wanted(NamedTuple):
    image: str
    runtime: str
    reference: registry.Reference
    progress: Progress

    @property
    def memo(self) -> Path:
        """The file that holds the digest that the name last stood for."""
        return cache_folder() / "images" / "tags" / combined([self.runtime, self.image])[-32:]

    def last_digest(self) -> str | None:
        return self.memo.read_text() if self.memo.exists() else None


class _Held(NamedTuple):
    """An image that Docker or Podman has."""

    id: str
    digests: list[str]
    built_here: bool


def pin(image: str, fleet: Fleet, root: Path, progress: Progress) -> Image:
    runtime = runtime_for(image, fleet, root)
    on_slurm = fleet.executor == "slurm"
    if runtime == "pyxis" and not on_slurm:
        advice = 'Give its fleet "executor: slurm", or another runtime.'
        raise LaunchError(f"pyxis runs images only under Slurm. {advice}", "missing-image")
    if not on_slurm and (complaint := complaint_of(runtime)):
        raise LaunchError(f'The image "{image}" can\'t be run: {complaint}.', "missing-image")
    if runtime in IMAGE_FILES and is_path(image, root):
        path = root.absolute() / os.path.expanduser(image)
        if not path.exists():
            raise LaunchError(f"The image {path} does not exist. Check its path.", "missing-image")
        return Image(runtime=runtime, source=str(path), digest=hash_path(path))
    wanted = _Wanted(image, runtime, registry.parse(image), progress)
    with locked(wanted.memo.with_suffix(".lock")):
        pinned = _in_daemon(wanted, on_slurm) if runtime in DAEMONS else _as_file(wanted)
        if pinned.digest:
            write_whole(wanted.memo, pinned.digest.encode())
    return pinned


def _absent(image: str) -> LaunchError:
    summary = f'The image "{image}" is not in its registry. Check its name and tag.'
    return LaunchError(summary, "missing-image")


def _pull(wanted: _Wanted, *argv: str, env: dict[str, str] | None = None) -> None:
    what = f"Pulling {wanted.image}"
    wanted.progress(what, 0, None)
    done = subprocess.run(
        argv,
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
    )
    if done.returncode:
        log = done.stdout + done.stderr
        error = explained(f"{what} failed.", log, "failed-pull", passing=True)
        if error.cause in ("missing-image", "failed-pull", "full-disk"):
            raise error
        raise LaunchError(f"{what} failed.", "failed-pull", log=log)
    wanted.progress(what, 1, 1)


def _held(runtime: str, name: str) -> _Held | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        listing = subprocess.run([runtime, "image", "inspect", name], capture_output=True).stdout
        about = json.loads(listing)[0]
        names = about.get("RepoDigests") or []
        digests = sorted(each.rpartition("@")[2] for each in names)
        return _Held(about["Id"], digests, all(each.startswith("localhost/") for each in names))
    return None


def _in_daemon(wanted: _Wanted, on_slurm: bool) -> Image:
    runtime, reference = wanted.runtime, wanted.reference
    name = wanted.image.removeprefix("docker://").replace("#", "/")
    held = _held(runtime, name)
    if held and held.built_here:
        return Image(runtime=runtime, source=held.id, digest=next(iter(held.digests), held.id))
    now = registry.ask(reference)
    if not held and (now.absent or reference.registry == "localhost"):
        raise _absent(wanted.image)
    if on_slurm:  # Each node has its own images, and pulls what it lacks.
        source = reference._replace(digest=now.digest or reference.digest)
        return Image(runtime=runtime, source=str(source), digest=source.digest)
    moved = held and now.digest and now.digest not in held.digests
    if not held or moved or now.refused:  # The runtime may have a login that is unknown here.
        plain = ["--tls-verify=false"] if runtime == "podman" and reference.on_loopback else []
        try:
            _pull(wanted, runtime, "pull", *plain, str(reference))
        except LaunchError:
            if not held or moved:
                raise
        held = _held(runtime, str(reference))
    if not held:
        return Image(runtime=runtime, source=name, digest=now.digest)
    # Podman lists the digests of both the index and this platform's image. Keep to one of them.
    choices = (now.digest, wanted.last_digest(), *held.digests)
    digest = next((each for each in choices if each in held.digests), held.id)
    return Image(runtime=runtime, source=held.id, digest=digest)


def _as_file(wanted: _Wanted) -> Image:
    runtime = wanted.runtime
    now = registry.ask(wanted.reference)
    digest = now.digest or wanted.reference.digest or wanted.last_digest()
    if digest and _file_of(digest, runtime).exists():  # Nightly tags are deleted after a while.
        return Image(runtime=runtime, source=str(_file_of(digest, runtime)), digest=digest)
    if now.absent:
        raise _absent(wanted.image)
    source = wanted.reference._replace(digest=now.digest or wanted.reference.digest)
    if not program_of(runtime):  # It is only on the nodes, where each job fetches the image.
        name = source.for_enroot() if runtime == "pyxis" else f"docker://{source}"
        return Image(runtime=runtime, source=name, digest=source.digest)
    digest = _fetch(wanted, source)
    return Image(runtime=runtime, source=str(_file_of(digest, runtime)), digest=digest)


def _file_of(digest: str, runtime: str) -> Path:
    return cache_folder() / "images" / (digest.replace(":", "-") + IMAGE_FILES[runtime])


def _fetch(wanted: _Wanted, source: registry.Reference) -> str:
    """Pull an image into its file, and return its digest."""
    draft = wanted.memo.with_suffix(IMAGE_FILES[wanted.runtime])
    program = program_of(wanted.runtime) or wanted.runtime
    draft.unlink(missing_ok=True)
    try:
        if wanted.runtime == "pyxis":
            env = {"ENROOT_ALLOW_HTTP": "y"} if source.on_loopback else {}
            address = f"docker://{source.for_enroot()}"
            _pull(wanted, program, "import", "--output", str(draft), address, env=env)
        else:
            plain = ["--no-https"] if source.on_loopback else []
            _pull(wanted, program, "pull", *plain, str(draft), f"docker://{source}")
        digest = source.digest or hash_path(draft)
        draft.replace(_file_of(digest, wanted.runtime))
    finally:
        draft.unlink(missing_ok=True)
    return digest
