"""Scratch folders: copies for one launch to change, and their removal."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from tokendyno.base.tree import STATE, WEIGHTS

SUFFIX = ".scratch"
_LEFT_OUT = (".git", STATE, "__pycache__")
_LARGE = 8 * 2**20
_ONLY_READ = (*WEIGHTS, ".sif", ".sqsh")


def is_scratch(folder: str) -> bool:
    return os.path.isabs(folder) and folder.endswith(SUFFIX)


def remove_scratch(folders: list[str]) -> None:
    """Remove only what is named as scratch.

    The names come from another process, which may be of another version if tokendyno was upgraded
    during a sweep. Whatever they are taken for, they must never lead to a user's files.
    """
    for folder in filter(is_scratch, folders):
        shutil.rmtree(folder, ignore_errors=True)


def copy_tree(source: Path, target: Path, leaving: Path, without: tuple[str, ...] = ()) -> None:
    """Copy all but the folder `leaving`, which may hold the target, and the names in `without`."""
    source, leaving = source.resolve(), leaving.resolve()

    def ignored(parent: str, names: list[str]) -> list[str]:
        return [n for n in names if n in (*_LEFT_OUT, *without) or Path(parent, n) == leaving]

    shutil.copytree(source, target, symlinks=True, ignore=ignored, copy_function=_copy)
    for parent, folders, files in os.walk(target):
        for link in (Path(parent, name) for name in (*folders, *files)):
            if link.is_symlink():
                _repoint(link, source / link.relative_to(target), source, target)


def _copy(source: str, target: str) -> None:
    if not os.path.isfile(source):  # A socket or a pipe.
        return
    # A write through a link would change the user's file, so all else is really copied.
    if source.endswith(_ONLY_READ) and os.path.getsize(source) > _LARGE:
        with suppress(OSError):
            os.link(source, target)
            return
    shutil.copy2(source, target)


def _repoint(link: Path, original: Path, source: Path, target: Path) -> None:
    """A link into the folder must lead into the copy, and one out of it where it did before."""
    goal = Path(os.path.realpath(original))
    if goal.is_relative_to(source):
        goal = Path(os.path.relpath(target / goal.relative_to(source), link.parent))
    link.unlink()
    link.symlink_to(goal)
