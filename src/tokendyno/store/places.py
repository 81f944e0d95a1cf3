"""Says where a workspace keeps its results and their index."""

import hashlib
import os
from pathlib import Path

from tokendyno.base.errors import InputError
from tokendyno.base.files import write_whole

STATE = ".tokendyno"
OWN_RESULTS = f"{STATE}/results"


def results_folder(root: Path) -> Path:
    """TOKENDYNO_RESULTS, or else `results` in the settings, or else the workspace's own folder."""
    named = os.environ.get("TOKENDYNO_RESULTS") or _named_in_settings(root)
    if named and "://" in named:
        raise InputError(
            f'Results are kept in a folder, and "{named}" is none. '
            'Name a folder, and use "tokendyno push" and "tokendyno pull" for object storage.'
        )
    folder = Path(os.path.abspath(root / os.path.expanduser(named or OWN_RESULTS)))
    if folder.exists() and not folder.is_dir():
        raise InputError(f"Results are kept in a folder, but {folder} is a file. Name a folder.")
    return folder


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
    if results == Path(os.path.abspath(root / OWN_RESULTS)):
        return root / STATE / "index.sqlite"
    return root / STATE / f"index-{hashlib.sha256(os.fsencode(results)).hexdigest()[:8]}.sqlite"
