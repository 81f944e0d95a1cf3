"""Pins a container image to its digest, and pulls each digest once."""

import json
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokendyno.catalog.fleet import Fleet
from tokendyno.files import cache_folder, locked, write_whole
from tokendyno.launch.failures import LaunchError, explained
from tokendyno.launch.hashes import combined, hash_path
from tokendyno.launch.site import DAEMONS, Image, Progress

if TYPE_CHECKING:
    from tokendyno.launch.registry import Reference

_PROGRAMS = {
    "docker": ("docker",),
    "podman": ("podman",),
    "apptainer": ("apptainer", "singularity"),
    "pyxis": ("enroot",),
}
_FILES = {"apptainer": ".sif", "pyxis": ".sqsh"}


def program_of(runtime: str) -> str | None:
    return next(filter(shutil.which, _PROGRAMS[runtime]), None)


def complaint_of(runtime: str) -> str | None:
    """Why a runtime can't be used on this machine, if it can't."""
    if not program_of(runtime):
        return f"{_PROGRAMS[runtime][0]} is not on PATH"
    if runtime == "docker" and (done := _run("docker", "version")).returncode:
        return (done.stderr.strip().splitlines() or ["docker does not answer"])[-1].rstrip(".")
    return None


def runtime_for(image: str, fleet: Fleet, root: Path) -> str:
    if fleet.runtime:
        return fleet.runtime
    if image.endswith(_FILES["pyxis"]):
        return "pyxis"
    if _is_path(image, root):
        return "apptainer"
    usual = (
        ("pyxis", "apptainer", *DAEMONS) if fleet.executor == "slurm" else (*DAEMONS, "apptainer")
    )
    if found := next((runtime for runtime in usual if not complaint_of(runtime)), None):
        return found
    summary = f'The image "{image}" needs a container runtime, and none works here.'
    advice = 'Install Docker, Podman or Apptainer, or see "tokendyno doctor".'
    raise LaunchError(f"{summary} {advice}", "missing-image")


def pin(image: str, fleet: Fleet, root: Path, progress: Progress) -> Image:
    runtime = runtime_for(image, fleet, root)
    if runtime == "pyxis" and fleet.executor != "slurm":
        advice = 'Give its fleet "executor: slurm", or another runtime.'
        raise LaunchError(f"pyxis runs images only under Slurm. {advice}", "missing-image")
    if fleet.executor != "slurm" and (complaint := complaint_of(runtime)):
        raise LaunchError(f'The image "{image}" can\'t be run: {complaint}.', "missing-image")
    if runtime in _FILES and _is_path(image, root):
        path = root.absolute() / os.path.expanduser(image)
        if not path.exists():
            raise LaunchError(f"The image {path} does not exist.", "missing-image")
        return Image(runtime=runtime, source=str(path), digest=hash_path(path))
    from tokendyno.launch import registry

    if runtime in DAEMONS:
        return _in_daemon(image, runtime, fleet, progress)
    reference = registry.parse(image)
    answer = registry.ask(reference)
    if answer.absent:
        raise _absent(image)
    return _as_file(image, reference, answer.digest or reference.digest, runtime, progress)


def _is_path(image: str, root: Path) -> bool:
    by_name = image.startswith(("/", ".", "~")) or image.endswith(tuple(_FILES.values()))
    return by_name or os.path.exists(root / image / "bin")


def _absent(image: str) -> LaunchError:
    summary = f'The image "{image}" is not in its registry. Check its name and tag.'
    return LaunchError(summary, "missing-image")


def _run(*argv: str, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    try:
        env = os.environ | (env or {})
        return subprocess.run(
            argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
    except OSError as error:
        return subprocess.CompletedProcess(argv, 127, "", f"{argv[0]}: {error.strerror}")


def _pull(image: str, progress: Progress, *argv: str, env: dict[str, str] | None = None) -> None:
    progress(f"Pulling {image}", 0, None)
    done = _run(*argv, env=env)
    if done.returncode:
        log = done.stdout + done.stderr
        raise explained(f'Pulling "{image}" failed.', log, "failed-pull", passing=True)
    progress(f"Pulling {image}", 1, 1)


def _memo(image: str, runtime: str) -> Path:
    """The file that holds the digest that a name last stood for."""
    return cache_folder() / "images" / "tags" / combined([runtime, image])[-32:]


def _recall(memo: Path) -> str | None:
    with suppress(OSError):
        return memo.read_text()
    return None


def _inspect(runtime: str, image: str) -> dict[str, Any] | None:
    with suppress(ValueError, LookupError, TypeError):
        return dict(json.loads(_run(runtime, "image", "inspect", image).stdout)[0])
    return None


def _digests(local: dict[str, Any] | None) -> list[str]:
    return sorted(name.rpartition("@")[2] for name in (local or {}).get("RepoDigests") or ())


def _in_daemon(image: str, runtime: str, fleet: Fleet, progress: Progress) -> Image:
    from tokendyno.launch import registry

    reference = registry.parse(image)
    name = image.removeprefix("docker://").replace("#", "/")
    memo = _memo(image, runtime)
    with locked(memo.with_suffix(".lock")):
        local = _inspect(runtime, name)
        built_here = local and (
            not _digests(local) or f"localhost/{name}" in str(local.get("RepoTags"))
        )
        answer = registry.Answer() if built_here else registry.ask(reference)
        if answer.absent and not local:
            raise _absent(image)
        if fleet.executor == "slurm" and (answer.digest or not local):  # Each node pulls its own.
            pinned = f"{reference.name}@{answer.digest}" if answer.digest else name
            return Image(runtime=runtime, source=pinned, digest=answer.digest)
        unsure = not (
            answer.digest or answer.absent or built_here or reference.registry == "localhost"
        )
        if not local or unsure or (answer.digest and answer.digest not in _digests(local)):
            full = (
                f"{reference.name}@{reference.digest}"
                if reference.digest
                else f"{reference.name}:{reference.tag}"
            )
            plain = ["--tls-verify=false"] if runtime == "podman" and reference.on_loopback else []
            try:
                _pull(image, progress, runtime, "pull", *plain, full)
            except LaunchError:
                if not local or answer.digest:  # Offline, the image that is here will do.
                    raise
            local = _inspect(runtime, name)
        if not local or "Id" not in local:
            return Image(runtime=runtime, source=name, digest=answer.digest)
        # Podman lists the digests of both the index and this platform's image. Keep to one.
        known = (each for each in (answer.digest, _recall(memo)) if each in _digests(local))
        digest = next(known, None) or next(iter(_digests(local)), local["Id"])
        write_whole(memo, digest.encode())
    return Image(runtime=runtime, source=local["Id"], digest=digest)


def _as_file(
    image: str, reference: "Reference", digest: str | None, runtime: str, progress: Progress
) -> Image:
    memo = _memo(image, runtime)
    with locked(memo.with_suffix(".lock")):
        digest = digest or _recall(memo)
        if digest is None or not _file_of(digest, runtime).exists():
            if runtime == "pyxis" and not program_of(runtime):  # Each job imports it for itself.
                return Image(runtime=runtime, source=_enroot_name(reference), digest=digest)
            digest = _fetch(image, reference, digest, runtime, memo, progress)
        write_whole(memo, digest.encode())
    return Image(runtime=runtime, source=str(_file_of(digest, runtime)), digest=digest)


def _file_of(digest: str, runtime: str) -> Path:
    return cache_folder() / "images" / (digest.replace(":", "-") + _FILES[runtime])


def _enroot_name(reference: "Reference") -> str:
    registry = "" if reference.registry == "docker.io" else f"{reference.registry}#"
    return f"{registry}{reference.repository}:{reference.digest or reference.tag}"


def _fetch(
    image: str,
    reference: "Reference",
    digest: str | None,
    runtime: str,
    memo: Path,
    progress: Progress,
) -> str:
    """Pull an image into its file, and return its digest."""
    draft = memo.with_suffix(_FILES[runtime])
    draft.unlink(missing_ok=True)
    try:
        if runtime == "pyxis":
            source = f"docker://{_enroot_name(reference._replace(digest=digest))}"
            env = {"ENROOT_ALLOW_HTTP": "y"} if reference.on_loopback else {}
            _pull(image, progress, "enroot", "import", "--output", str(draft), source, env=env)
        else:
            source = f"docker://{reference.name}{f'@{digest}' if digest else f':{reference.tag}'}"
            plain = ["--no-https"] if reference.on_loopback else []
            _pull(
                image, progress, program_of(runtime) or runtime, "pull", *plain, str(draft), source
            )
        digest = digest or hash_path(draft)
        draft.replace(_file_of(digest, runtime))
    finally:
        draft.unlink(missing_ok=True)
    return digest
