"""Says where a workspace keeps its results and their index.

In a repository they lie in git's own folder, which `git clean` leaves alone, and
`.tokendyno/results` is a link to them.
"""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

from tokendyno.base.errors import InputError
from tokendyno.base.files import write_whole
from tokendyno.base.git import ask
from tokendyno.base.tree import STATE
from tokendyno.store.entries import move_entries

OWN_RESULTS = f"{STATE}/results"
_IN_GIT = "tokendyno"


def results_folder(root: Path, *, may_move: bool = False) -> Path:
    """TOKENDYNO_RESULTS, or else `results` in the settings, or else the workspace's own folder."""
    named = os.environ.get("TOKENDYNO_RESULTS") or _named_in_settings(root)
    if named and "://" in named:
        raise InputError(
            f'Results are kept in a folder, and "{named}" is none. '
            'Name a folder, and use "tokendyno push" and "tokendyno pull" for object storage.'
        )
    folder = Path(os.path.abspath(root / os.path.expanduser(named or OWN_RESULTS)))
    if folder == _usual(root):
        folder = own_results(root, may_move=may_move)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"Results are kept in a folder, but {folder} is a file. Name a folder.")
    return folder


def own_results(root: Path, *, may_move: bool = False) -> Path:
    """The default store. One that an earlier release left within reach of `git clean` is moved."""
    usual = _usual(root)
    if usual.is_symlink() and (usual.exists() or _IN_GIT not in usual.readlink().parts):
        return usual.resolve()
    if not (safe := _in_git_folder(root)):
        if usual.is_symlink():  # The workspace was copied without its repository.
            usual.unlink()
        return usual
    if usual.is_dir() and (may_move or safe.exists()):
        with suppress(OSError):
            _move(usual, safe)
            prepare(root, safe)
    return usual if usual.is_dir() and not usual.is_symlink() else safe


def prepare(root: Path, results: Path) -> None:
    """Before a write to the default store: make it, and the link to it."""
    usual = _usual(root)
    if results.is_relative_to(usual.parent):
        state_folder(root)
    elif not usual.exists() and _IN_GIT in results.parts and results == _in_git_folder(root):
        results.mkdir(parents=True, exist_ok=True)
        usual.unlink(missing_ok=True)
        with suppress(FileExistsError):
            usual.symlink_to(os.path.relpath(results, state_folder(root).resolve()))


def _usual(root: Path) -> Path:
    return Path(os.path.abspath(root / OWN_RESULTS))


def _in_git_folder(root: Path) -> Path | None:
    """All worktrees of a repository share it."""
    if not (answer := ask(root, "rev-parse", "--git-common-dir", "--show-prefix")):
        return None
    common, _, prefix = answer.partition("\n")
    inside = Path("workspaces", prefix) if prefix else Path()
    folder = (root / common).resolve() / _IN_GIT / inside / "results"
    return folder if folder.exists() or os.access(root / common, os.W_OK) else None


def _move(old: Path, new: Path) -> None:
    """Whatever the new place lacks goes there. It is safe to interrupt."""
    new.parent.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):
        old.rename(new)
        return
    move_entries(old, new)
    # What is left is no entry of this release, or is there already.
    shutil.move(old, new.with_name(f"results-before-{os.urandom(4).hex()}"))


def _named_in_settings(root: Path) -> str | None:
    if not (root / "tokendyno.yaml").exists():
        return None  # This spares the import of pydantic.
    from tokendyno.base.tree import DiskTree
    from tokendyno.catalog.settings import read_settings

    return read_settings(DiskTree(root)).results


def state_folder(root: Path) -> Path:
    """Make the workspace's own folder, which ignores itself in git."""
    folder = root / STATE
    if not (folder / ".gitignore").exists():
        write_whole(folder / ".gitignore", b"*\n")
    return folder


def index_file(root: Path, results: Path) -> Path:
    """Each results folder has an index of its own, so that a workspace can use several."""
    if results in (_usual(root), _usual(root).resolve()):
        return root / STATE / "index.sqlite"
    return root / STATE / f"index-{hashlib.sha256(os.fsencode(results)).hexdigest()[:8]}.sqlite"
