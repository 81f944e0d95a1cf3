"""Packs this Python, with tokendyno and the C library, to run in any image that has a shell."""

import importlib.metadata as metadata
import os
import re
import subprocess
import sys
import sysconfig
import tarfile
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import tokendyno
from tokendyno.artifacts.hashes import combined
from tokendyno.base.errors import Failure
from tokendyno.base.files import cache_folder, locked, replacing, stamp_of
from tokendyno.sweep.kubernetes import PYTHON
from tokendyno.sweep.kubernetes.cargo import add_file, add_text

_TOP = PYTHON.parents[1]
_KEPT = 4
_NOT_FOR_WORKERS = {"fastapi", "fastapi-offline", "gguf", "plotly", "py-rattler"}
_NOT_FOR_WORKERS |= {"rich", "typer", "uv", "uvicorn"}
_UNUSED = re.compile(
    r"(^|/)(tests?|idlelib|tkinter|ensurepip|config-3[^/]*|__pycache__)/|\.(a|pyi)$"
)
# The image's own Python settings are its engine's, so this one obeys none, and sets none.
_START = '#!/bin/sh\nexec {top}/libs/{loader} --library-path {top}/libs {top}/bin/python -Es "$@"\n'
_CUSTOMIZE = f"import sys\nsys.executable = '{PYTHON}'\nsys.path.append('{_TOP}/packages')\n"


@cache
def bundle(with_evals: bool) -> Path:
    """A gzipped tar archive. It is made once, and again when a file in it has changed."""
    if sys.platform != "linux":
        fix = 'Put a Python with tokendyno on a volume, and give it as the fleet\'s "python".'
        raise Failure(f"This machine's Python can't run in a pod. {fix}")
    files = dict(_files(with_evals))
    name = combined(f"{to} {stamp_of(source)}" for to, source in sorted(files.items()))[-16:]
    path = cache_folder() / "bundles" / f"{name}.tar.gz"
    with locked(path.parent / "lock"):
        if not path.exists():
            for old in sorted(path.parent.glob("*.tar.gz"), key=os.path.getmtime)[:-_KEPT]:
                old.unlink()
            _write(path, files)
    return path


def _write(path: Path, files: dict[str, Path]) -> None:
    libraries = _libraries(f for to, f in files.items() if ".so" in f.name or to == "bin/python")
    loader = next(name for name in libraries if name.startswith("ld-"))
    own = {source.resolve() for source in files.values()}
    files |= {f"libs/{name}": f for name, f in libraries.items() if f.resolve() not in own}
    with replacing(path) as draft, tarfile.open(draft, "w:gz", compresslevel=1) as archive:
        for to, source in files.items():
            add_file(archive, _TOP / to, source)
        add_text(archive, _TOP / _standard() / "sitecustomize.py", _CUSTOMIZE.encode())
        add_text(archive, PYTHON, _START.format(top=_TOP, loader=loader).encode(), 0o755)


def _standard() -> Path:
    return Path(sysconfig.get_path("stdlib")).relative_to(sys.base_prefix)


def _files(with_evals: bool) -> Iterator[tuple[str, Path]]:
    yield "bin/python", Path(sys.executable).resolve()
    yield from _below(Path(sysconfig.get_path("stdlib")), str(_standard()))
    yield from _below(Path(tokendyno.__file__).parent, "packages/tokendyno")
    for package in _needed(("nvidia", "amd", *["evals"] * with_evals)):
        for file in package.files or ():
            source = Path(str(file.locate()))
            if not (str(file).startswith("..") or _UNUSED.search(str(file))) and source.is_file():
                yield f"packages/{file}", source


def _below(folder: Path, to: str) -> Iterator[tuple[str, Path]]:
    for parent, folders, names in os.walk(folder):
        inside = os.path.relpath(parent, folder)
        folders[:] = [
            n for n in folders if not (n.endswith("-packages") or _UNUSED.search(f"{n}/"))
        ]
        for name in names:
            if not _UNUSED.search(name) and name != "sitecustomize.py":
                yield os.path.normpath(f"{to}/{inside}/{name}"), Path(parent, name)


def _needed(extras: Iterable[str]) -> list[metadata.Distribution]:
    """What tokendyno requires, of that which is installed."""
    found: dict[str, metadata.Distribution] = {}
    wanted = [("tokendyno", extra) for extra in extras]
    for name, extra in wanted:
        try:
            package = found.setdefault(name, metadata.distribution(name))
        except metadata.PackageNotFoundError:
            continue
        for each in map(Requirement, package.requires or ()):
            needs = canonicalize_name(each.name)
            applies = not each.marker or each.marker.evaluate({"extra": extra})
            if applies and not (name == "tokendyno" and needs in _NOT_FOR_WORKERS):
                wanted += [(needs, e) for e in ("", *each.extras) if (needs, e) not in wanted]
    return [package for name, package in found.items() if name != "tokendyno"]


def _libraries(programs: Iterable[Path]) -> dict[str, Path]:
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return {Path(path).name: Path(path) for path in re.findall(r"(/\S+) \(0x", listing)}
