"""Installs a `conda:SPEC` image from conda-forge into the user's cache."""

import asyncio
import hashlib
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokendyno.artifacts.prepared import Image, OnFetch
from tokendyno.base.files import cache_folder, locked, write_whole
from tokendyno.model.failures import LaunchError
from tokendyno.model.images import CONDA

if TYPE_CHECKING:
    from rattler import MatchSpec, RepoDataRecord

CHANNEL = "conda-forge"
_COMPLETE = ".tokendyno-complete"  # A prefix can't be renamed into place: its files hold its path.
_PLATFORMS = {"amd64": "linux-64", "arm64": "linux-aarch64"}
_SOLVE_TIMEOUT_S = 180


def install(spec: str, progress: OnFetch, architecture: str | None = None) -> Image:
    """The environment that a spec names today. Offline, the one that it named last."""
    specs = parse(spec)
    platform = architecture and _PLATFORMS[architecture]
    known = _remembered(specs, platform)
    if known and all("==" in str(each) for each in specs):
        return known  # Solving again could only move a dependency under an exact version.
    progress(f"Solving {spec}", 0, None)
    try:
        records = _solve(specs, platform)
        named = {each.name.normalized for each in specs}
        wanted = sorted(_build_of(r) for r in records if r.name.normalized in named)
        digest = " ".join([*wanted, *filter(None, [platform])])
        prefix = _home() / "envs" / _short_hash(digest)
        with locked(prefix.with_suffix(".lock")):
            if not (prefix / _COMPLETE).exists():
                _fill(prefix, records, platform, _Reporter(f"Installing {digest}", progress))
                write_whole(prefix / _COMPLETE, digest.encode())
    except Exception as error:  # py-rattler's errors share no base of their own.
        if known:
            return known
        raise _explain(spec, error) from None
    with suppress(OSError):
        write_whole(_memo(specs, platform), prefix.name.encode())
    return Image(runtime=CONDA, source=str(prefix), digest=digest)


def is_installed(spec: str, architecture: str | None = None) -> bool:
    return _remembered(parse(spec), architecture and _PLATFORMS[architecture]) is not None


def parse(spec: str) -> list["MatchSpec"]:
    """Specs with ";" between, in conda's spellings, or like `llama.cpp@9222` or a file's name."""
    from rattler import MatchSpec

    specs = []
    for text in spec.split(";"):
        text = re.sub(rf"^{CHANNEL}(::|/)", "", text.strip(" '\""))
        text = re.sub(r"^([\w.-]+?)-(\d[\w.]*)-([\w*]+?)(\.conda)?$", r"\1=\2=\3", text)
        text = re.sub(r"^([\w.-]+)[@:](?=\w)", r"\1=", text)
        text = re.sub(r"^(llama\.cpp[= ]+)b(?=\d)", r"\1", text)  # Its releases are named b9222.
        try:
            specs.append(MatchSpec(text))
        except Exception as error:
            advice = 'Write it like "conda:llama.cpp=9222=cpu*".'
            raise LaunchError(
                f'"{spec}" is no conda spec: {error}. {advice}', "missing-image"
            ) from None
    if any(each.channel for each in specs) or "://" in spec:
        raise LaunchError(f'"{spec}" names a channel. Only {CHANNEL} is used.', "missing-image")
    return specs


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _build_of(record: "RepoDataRecord") -> str:
    return f"{record.name.normalized}-{record.version}-{record.build}"


def _home() -> Path:
    return (cache_folder() / "conda").resolve()  # An environment holds its own path.


def _memo(specs: list["MatchSpec"], platform: str | None) -> Path:
    return _home() / "specs" / _short_hash(" ".join(map(str, filter(None, [*specs, platform]))))


def _remembered(specs: list["MatchSpec"], platform: str | None) -> Image | None:
    try:
        prefix = _home() / "envs" / _memo(specs, platform).read_text()
        return Image(runtime=CONDA, source=str(prefix), digest=(prefix / _COMPLETE).read_text())
    except (OSError, ValueError):
        return None


def _solve(specs: list["MatchSpec"], platform: str | None) -> list["RepoDataRecord"]:
    from rattler import Gateway, VirtualPackage, solve

    gateway = Gateway(cache_dir=_home() / "repodata")
    # The nodes are taken to have this machine's system, on other processors.
    system = [each.into_generic() for each in VirtualPackage.detect()]
    system = [each for each in system if not (platform and each.name.normalized == "__archspec")]
    platforms: Any = platform and [platform, "noarch"]
    solving = solve([CHANNEL], specs, gateway, platforms=platforms, virtual_packages=system)
    return asyncio.run(asyncio.wait_for(solving, _SOLVE_TIMEOUT_S))


def _fill(
    prefix: Path, records: list["RepoDataRecord"], platform: str | None, reporter: Any
) -> None:
    import rattler

    shutil.rmtree(prefix, ignore_errors=True)  # What an interrupted try left.
    packages = _home() / "packages"
    options: dict[str, Any] = {"show_progress": False, "reporter": reporter}
    options |= {"platform": rattler.Platform(platform)} if platform else {}
    asyncio.run(rattler.install(records, prefix, packages, **options))


class _Reporter:
    """Counts installed packages for py-rattler."""

    def __init__(self, what: str, progress: OnFetch) -> None:
        self._what, self._progress = what, progress
        self._done = self._total = 0

    def on_transaction_start(self, total_operations: int) -> None:
        self._total = total_operations
        self._progress(self._what, 0, self._total)

    def on_transaction_operation_complete(self, operation: int) -> None:
        self._done += 1
        self._progress(self._what, self._done, self._total)

    def __getattr__(self, name: str) -> Any:
        return lambda *_: 0


def _explain(spec: str, error: Exception) -> LaunchError:
    reason = " ".join(str(error).split())[:400].rstrip(".") or "it timed out"
    if type(error).__name__.startswith("Solver"):
        advice = "Check the name, version and build."
        return LaunchError(f'{CHANNEL} has no "{spec}": {reason}. {advice}', "missing-image")
    summary = (
        f'Installing "{spec}" from {CHANNEL} failed: {reason}. Check the network and the disk.'
    )
    return LaunchError(summary, "failed-pull", is_transient=True)
