"""Writes a revision's files into a folder, since neither a server nor a worker's node reads git."""

import os
import shutil
import subprocess
from pathlib import Path

from tokendyno.base.git import git, listed_by
from tokendyno.base.gittree import SUBMODULE_MODE, GitTree
from tokendyno.base.tree import STATE, is_outside

_NOT_SHARED = (STATE, "__pycache__")


def export(root: Path, commit: str, folder: Path) -> None:
    folder.mkdir(parents=True)
    subprocess.run(["tar", "-x", "-C", folder], input=git(root, "archive", commit), check=True)
    for parent, folders, files in os.walk(folder):
        place = Path(parent).relative_to(folder)
        for link in filter(Path.is_symlink, (Path(parent, name) for name in (*folders, *files))):
            if is_outside(str(target := place / link.readlink())):
                link.unlink()
                link.symlink_to(root / target)


def link_untracked(root: Path, commit: str, folder: Path) -> None:
    """Lend an export what no commit holds: weights, builds, environments and submodules."""
    for entry in listed_by(root, "ls-tree", "-r", "-z", commit):
        if entry.startswith(SUBMODULE_MODE):
            path = entry.partition("\t")[2]
            shutil.rmtree(folder / path, ignore_errors=True)  # An archive has it as empty.
            _link(root, Path(path), folder)
    for path in listed_by(root, "ls-files", "-z", "--others", "--directory"):
        _link(root, Path(path), folder)


def _link(root: Path, path: Path, folder: Path) -> None:
    link = folder / path
    above = (folder / parent for parent in path.parents[:-1])
    if path.name in _NOT_SHARED or any(each.is_symlink() or each.is_file() for each in above):
        return
    if not os.path.lexists(link):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(root / path)


def copy_submodules(root: Path, commit: str, folder: Path) -> None:
    """Fill an export's submodules from the checked-out ones, each at the revision's commit."""
    for path, pinned in GitTree(root, commit).submodules.items():
        if (root / path / ".git").exists():
            shutil.rmtree(folder / path, ignore_errors=True)
            export(root / path, pinned, folder / path)
