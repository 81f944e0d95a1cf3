"""Builds a `pip:REQUIREMENT` image with uv, into an environment in the user's cache."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from tokendyno.artifacts.hashes import combined, hash_files, hash_path, stamps_below
from tokendyno.artifacts.prepared import Image, OnFetch
from tokendyno.base.files import cache_folder, locked, write_whole
from tokendyno.model.failures import LaunchError
from tokendyno.model.images import PIP

_COMPLETE = ".tokendyno-complete"  # An environment can't be renamed: its scripts hold its path.
_PINNED = re.compile(r"==\s*[\w.+!]+$|@[0-9a-f]{40}(#|$)")
_LOCAL = re.compile(r"(?m)(?<!git\+)file://(\S+)|^([./]\S*)")
_BUILT = re.compile(r"(^|/)(build|dist|[^/]*\.egg-info)/")
_OUTAGE = re.compile(r"Failed to fetch|Could not resolve host|error sending request|timed out")


def install(spec: str, root: Path, progress: OnFetch) -> Image:
    """The environment that a requirement resolves to today."""
    requirement, flags = parse(spec)
    if _PINNED.search(requirement) and (known := _built(spec)):
        return known  # Resolving again could only move a dependency under an exact version.
    progress(f"Resolving {requirement}", 0, None)
    compile_ = ["pip", "compile", "-", "--quiet", "--no-header", "--no-annotate", "--refresh"]
    pins = _uv(spec, root, *compile_, "--python", sys.executable, *flags, given=requirement)
    sources = [_source_hash(root / unquote("".join(path))) for path in _LOCAL.findall(pins)]
    name = _short([pins, *flags, *sources, sys.version])
    prefix = _home() / "envs" / name
    with locked(prefix.with_suffix(".lock")):
        if not (prefix / _COMPLETE).exists():
            digest = f"{_own_pin(requirement, pins)} ({name})"
            progress(f"Installing {digest}", 0, None)
            rebuilt = ["--reinstall"] * bool(sources)  # uv would keep a folder's earlier wheel.
            _fill(prefix, spec, root, pins, [*flags, *rebuilt])
            write_whole(prefix / _COMPLETE, digest.encode())
    write_whole(_memo_of(spec), name.encode())
    return _image_at(prefix)


def is_installed(spec: str) -> bool:
    return _built(spec) is not None


def parse(spec: str) -> tuple[str, list[str]]:
    """The requirement, and the flags of uv that follow it, such as an index."""
    requirement, dashes, flags = spec.partition(" --")
    try:
        return requirement.strip(" '\""), shlex.split(dashes + flags)
    except ValueError as error:
        raise LaunchError(f'"{spec}" can\'t be read: {error}.', "missing-image") from None


def _home() -> Path:
    return (cache_folder() / "pip").resolve()


def _short(parts: list[str]) -> str:
    return combined(parts)[-16:]


def _memo_of(spec: str) -> Path:
    """The file that names the environment which it last resolved to."""
    return _home() / "specs" / _short([spec, sys.version])


def _image_at(prefix: Path) -> Image:
    return Image(runtime=PIP, source=str(prefix), digest=(prefix / _COMPLETE).read_text())


def _built(spec: str) -> Image | None:
    with suppress(OSError):
        return _image_at(_home() / "envs" / _memo_of(spec).read_text())
    return None


def _source_hash(path: Path) -> str:
    """Of a wheel, or of a project's files without what building it leaves there."""
    if not path.is_dir():
        return hash_path(path)
    return hash_files(path, {n: s for n, s in stamps_below(path).items() if not _BUILT.search(n)})


def _own_pin(requirement: str, pins: str) -> str:
    """The line of the named package, which holds its version or its commit."""

    def name_in(text: str) -> str:
        return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", text)[0]).lower()

    lines = pins.splitlines()
    named = (line for line in lines if name_in(line) == name_in(requirement))
    return next(named, None) or next((line for line in lines if "==" not in line), requirement)


def _fill(prefix: Path, spec: str, root: Path, pins: str, flags: list[str]) -> None:
    shutil.rmtree(prefix, ignore_errors=True)  # What a killed try left.
    try:
        _uv(spec, root, "venv", "--quiet", "--no-project", "--python", sys.executable, str(prefix))
        into = ["--python", str(prefix / "bin" / "python"), "--compile-bytecode", "--no-deps"]
        _uv(spec, root, "pip", "install", "-r", "-", *into, *flags, given=pins)
    except BaseException:
        shutil.rmtree(prefix, ignore_errors=True)
        raise


def _uv(spec: str, root: Path, *args: str, given: str = "") -> str:
    from uv import find_uv_bin

    env = os.environ | {"GIT_TERMINAL_PROMPT": "0", "NO_COLOR": "1"}
    argv = [find_uv_bin(), *args]
    done = subprocess.run(
        argv, input=given, cwd=root, env=env, capture_output=True, text=True, errors="replace"
    )
    if not done.returncode:
        return done.stdout
    may_pass = bool(_OUTAGE.search(done.stderr))
    cause = "failed-pull" if may_pass else "missing-image"
    raise LaunchError(f'Building "{spec}" failed.', cause, is_transient=may_pass, log=done.stderr)
