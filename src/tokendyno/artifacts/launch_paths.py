"""Finds the files and folders on this machine that a launch draws on, in git or not."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from tokendyno.artifacts.hashes import stamps_below
from tokendyno.base.files import Stamp, cache_folder, stamp_of
from tokendyno.base.hubcache import hub_cache
from tokendyno.base.outputs import is_log
from tokendyno.base.tree import DiskTree, is_outside, submodules_of
from tokendyno.catalog.fleet import Fleet
from tokendyno.model.images import is_contained
from tokendyno.model.point import Launch
from tokendyno.plan.named import Finder, is_own_file, texts_in
from tokendyno.shell.dependencies import MOST_HASHED

_NO_FILES = re.compile(r"/+(dev(?!/shm/)|proc|sys|run)(/.*)?")
# Folders that hold everything. Their programs and libraries are compared one by one.
_BROAD = re.compile(
    r"/+[^/]*|/(usr(/local)?|var|dev)/(s?bin|lib\w*(/[\w-]*-linux-\w+)?|local|share|tmp|log|shm)"
)
_IN_IMAGE = re.compile(r"/(usr|opt|lib\w*|s?bin|etc|app|[\w-]*workspace)(/.*)?")


class _Disk(DiskTree):
    """What a launch has written names nothing: a log may quote any path."""

    def __init__(self, root: Path, is_output: Callable[[str], bool]) -> None:
        super().__init__(root)
        self._is_output = is_output

    def read(self, path: str) -> bytes | None:
        return None if self._is_output(path) else super().read(path)

    def size(self, path: str) -> int | None:
        return None if _NO_FILES.fullmatch(path) else super().size(path)


def paths_of(
    launch: Launch, fleet: Fleet, cwd: Path, is_output: Callable[[str], bool] = is_log
) -> set[str]:
    """By their paths from `cwd`, or absolute ones. Its model and its images are compared apart."""
    found, disk = set[str](), _Disk(cwd, is_output)
    for server in launch.servers:
        contained = is_contained(server.image or launch.image)
        mounts = fleet.mounts if contained else []
        finder = Finder(disk, lambda path: _is_narrow_folder(cwd / path, cwd), mounts)
        named = finder.named_by([*texts_in(server), *_runtime_texts(fleet, contained)])
        found |= {path for path in named if not contained or _is_mounted(path, fleet)}
    if launch.script:
        named = _of_script(launch.script.path, is_contained(launch.image), fleet, disk)
        # A launcher's script has other mounts than this machine's.
        found |= {path for path in named if not (launch.runners and is_outside(path))}
    if is_contained(launch.image):
        found.update(_overlays(fleet))
    model = os.path.normpath(cwd / os.path.expanduser(fleet.models.get(launch.model, launch.model)))
    return {path for path in found if os.path.normpath(cwd / path) != model}


def _of_script(script: str, contained: bool, fleet: Fleet, disk: _Disk) -> set[str]:
    """Only what its fingerprint can't hold: files outside, in a submodule, or very large."""
    cwd, top = disk.root, os.path.realpath(disk.root)
    submodules = submodules_of(disk)

    def is_beyond(path: str) -> bool:
        if not Path(os.path.realpath(cwd / path)).is_relative_to(top):
            return not contained or _is_mounted(path, fleet)
        return f"{path}/".startswith(submodules) or (disk.size(path) or 0) > MOST_HASHED

    mounts = fleet.mounts if contained else []
    finder = Finder(disk, lambda path: _is_narrow_folder(cwd / path, cwd), mounts)
    return set(filter(is_beyond, finder.named_by((), [script])))


def stamps_at(path: str, cwd: Path) -> dict[str, Stamp]:
    """Those of a file, or of a folder's files, by paths of the same kind as its own."""
    if (cwd / path).is_dir():
        below = {f"{path}/{name}": stamp for name, stamp in stamps_below(cwd / path).items()}
        return {file: stamp for file, stamp in below.items() if not is_own_file(file)}
    stamp = stamp_of(cwd / path)
    return {path: stamp} if stamp else {}


def _is_narrow_folder(path: Path, cwd: Path) -> bool:
    if _NO_FILES.fullmatch(str(path)) or _BROAD.fullmatch(str(path)) or not os.path.isdir(path):
        return False
    shared = cwd, Path.home(), Path(tempfile.gettempdir()), cache_folder(), hub_cache()
    return not any(each.resolve().is_relative_to(path.resolve()) for each in shared)


def _runtime_texts(fleet: Fleet, contained: bool) -> list[str]:
    """A runtime's arguments may name a file of variables, or an overlay."""
    files = (word for word in fleet.runtime_args if ":" not in word)
    return [" ".join(files)] if contained else []


def _is_mounted(path: str, fleet: Fleet) -> bool:
    """A system's folder is the image's own, unless it is mounted."""
    sources = (mount.partition(":")[0] for mount in fleet.mounts)
    return not _IN_IMAGE.fullmatch(path) or any(map(Path(path).is_relative_to, sources))


def _overlays(fleet: Fleet) -> Iterator[str]:
    """What is mounted over a part of the image, as a checkout of its engine may be."""
    for source, target, *_ in (mount.split(":") for mount in fleet.mounts if ":" in mount):
        is_cache = re.search(r"cache|hub|models?\b", target, re.IGNORECASE)
        if source != target and _IN_IMAGE.fullmatch(target) and not is_cache:
            yield os.path.normpath(source)
