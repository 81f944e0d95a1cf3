"""Pins a container image to its digest, and pulls each digest once."""

import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tokendyno.artifacts import registry
from tokendyno.artifacts.hashes import combined, hash_path
from tokendyno.artifacts.prepared import DAEMONS, IN_POD, Image, OnFetch
from tokendyno.artifacts.runtimes import IMAGE_FILES, is_path, program_of, runtime_for
from tokendyno.base.files import cache_folder, locked, write_whole
from tokendyno.catalog.fleet import UNAME, Fleet, other_architecture
from tokendyno.model.capabilities import Capabilities
from tokendyno.model.failures import LaunchError, explained


class _Wanted(NamedTuple):
    image: str
    runtime: str
    reference: registry.Reference
    progress: OnFetch
    architecture: str | None  # Where it is not this machine's.

    @property
    def memo(self) -> Path:
        """The file that holds the digest that the name last stood for."""
        return (
            cache_folder()
            / "images"
            / "tags"
            / combined([self.runtime, self.image, *filter(None, [self.architecture])])[-32:]
        )

    def last_digest(self) -> str | None:
        return self.memo.read_text() if self.memo.exists() else None


class _Held(NamedTuple):
    """An image that Docker or Podman has."""

    id: str
    digests: list[str]
    built_here: bool


def pin(image: str, fleet: Fleet, can: Capabilities, root: Path, progress: OnFetch) -> Image:
    runtime = runtime_for(image, fleet, can, root)
    if runtime == IN_POD:
        return _for_pods(image)
    if path := _file_named(image, runtime, root):
        return Image(runtime=runtime, source=str(path), digest=hash_path(path))
    wanted = _Wanted(image, runtime, registry.parse(image), progress, other_architecture(fleet))
    with locked(wanted.memo.with_suffix(".lock")):
        pinned = _in_daemon(wanted, can.remote) if runtime in DAEMONS else _as_file(wanted)
        if pinned.digest:
            write_whole(wanted.memo, pinned.digest.encode())
    return pinned


def _for_pods(image: str) -> Image:
    """Nodes may have the image already, or logins that are unknown here, so none is refused."""
    reference = registry.parse(image)
    digest = reference.digest or registry.ask(reference).digest
    source = reference._replace(digest=digest) if digest else registry.plain_name(image)
    return Image(runtime=IN_POD, source=str(source), digest=digest)


def look_up(image: str, runtime: str, root: Path) -> registry.TagState | None:
    """The registry's answer, or None for an image that is here. It pulls nothing."""
    if _file_named(image, runtime, root) or (runtime in DAEMONS and _held(runtime, image)):
        return None
    if (answer := registry.ask(registry.parse(image))).absent:
        raise _absent(image)
    return answer


def _file_named(image: str, runtime: str, root: Path) -> Path | None:
    if not is_path(image, root):
        return None
    path = root.absolute() / os.path.expanduser(image)
    if runtime in DAEMONS:
        advice = 'Name an image in a registry, or take "runtime" out of its fleet.'
        raise LaunchError(f"{runtime} can't run the file {path}. {advice}", "missing-image")
    if not path.exists():
        raise LaunchError(f"The image {path} does not exist. Check its path.", "missing-image")
    return path


def _absent(image: str) -> LaunchError:
    where = "on this machine" if image.startswith("localhost/") else "in its registry"
    summary = f'The image "{image}" is not {where}. Check its name and tag.'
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
        error = explained(f"{what} failed.", log, "failed-pull", is_transient=True)
        if error.cause in ("missing-image", "failed-pull", "full-disk"):
            raise error
        raise LaunchError(f"{what} failed.", "failed-pull", log=log)
    wanted.progress(what, 1, 1)


def _held(runtime: str, image: str) -> _Held | None:
    inspect = [runtime, "image", "inspect", registry.plain_name(image)]
    with suppress(OSError, ValueError, LookupError, TypeError):
        listing = subprocess.run(inspect, capture_output=True).stdout
        about = json.loads(listing)[0]
        names = about.get("RepoDigests") or []
        digests = sorted(each.rpartition("@")[2] for each in names)
        return _Held(about["Id"], digests, all(each.startswith("localhost/") for each in names))
    return None


def _in_daemon(wanted: _Wanted, remote: bool) -> Image:
    runtime, reference = wanted.runtime, wanted.reference
    held = _held(runtime, wanted.image)
    if held and held.built_here:
        return Image(runtime=runtime, source=held.id, digest=next(iter(held.digests), held.id))
    now = registry.ask(reference)
    if not held and now.absent:
        raise _absent(wanted.image)
    if remote:  # Each node has its own images, and pulls what it lacks.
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
        return Image(runtime=runtime, source=registry.plain_name(wanted.image), digest=now.digest)
    # Podman lists the digests of both the index and this platform's image. Keep to one of them.
    choices = (now.digest, wanted.last_digest(), *held.digests)
    digest = next((each for each in choices if each in held.digests), held.id)
    return Image(runtime=runtime, source=held.id, digest=digest)


def _as_file(wanted: _Wanted) -> Image:
    runtime = wanted.runtime
    now = registry.ask(wanted.reference)
    digest = now.digest or wanted.reference.digest or wanted.last_digest()
    if digest and _file_of(digest, wanted).exists():  # Nightly tags are deleted after a while.
        return Image(runtime=runtime, source=str(_file_of(digest, wanted)), digest=digest)
    if now.absent:
        raise _absent(wanted.image)
    source = wanted.reference._replace(digest=now.digest or wanted.reference.digest)
    if not program_of(runtime):  # It is only on the nodes, where each job fetches the image.
        name = source.for_enroot() if runtime == "pyxis" else f"docker://{source}"
        return Image(runtime=runtime, source=name, digest=source.digest)
    digest = _fetch(wanted, source)
    return Image(runtime=runtime, source=str(_file_of(digest, wanted)), digest=digest)


def _file_of(digest: str, wanted: _Wanted) -> Path:
    """One digest may list an image for each architecture."""
    name = "-".join(filter(None, [digest.replace(":", "-"), wanted.architecture]))
    return cache_folder() / "images" / (name + IMAGE_FILES[wanted.runtime])


def _fetch(wanted: _Wanted, source: registry.Reference) -> str:
    """Pull an image into its file, and return its digest."""
    draft = wanted.memo.with_suffix(IMAGE_FILES[wanted.runtime])
    program = program_of(wanted.runtime) or wanted.runtime
    draft.unlink(missing_ok=True)
    try:
        if wanted.runtime == "pyxis":
            env = {"ENROOT_ALLOW_HTTP": "y"} if source.on_loopback else {}
            address = f"docker://{source.for_enroot()}"
            other = ["--arch", UNAME[wanted.architecture]] if wanted.architecture else []
            _pull(wanted, program, "import", *other, "--output", str(draft), address, env=env)
        else:
            plain = ["--no-https"] if source.on_loopback else []
            other = ["--arch", wanted.architecture] if wanted.architecture else []
            _pull(wanted, program, "pull", *plain, *other, str(draft), f"docker://{source}")
        digest = source.digest or hash_path(draft)
        draft.replace(_file_of(digest, wanted))
    finally:
        draft.unlink(missing_ok=True)
    return digest
