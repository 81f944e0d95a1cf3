"""Finds the Hugging Face cache, and a tokenizer's files in a folder, that cache or the hub."""

import json
import os
from pathlib import Path
from typing import Any

from tokendyno.base.errors import InputError, Problem

_FIX = "Give --tokenizer a folder that holds the model's tokenizer, or the model's hub name."


def find_file(source: str, *names: str, ask_hub: bool = True) -> Path | None:
    """The first of the named files that a model has."""
    path = Path(source).expanduser()
    if path.exists():
        folder = path if path.is_dir() else path.parent
        return next((folder / name for name in names if (folder / name).is_file()), None)
    if source.startswith(("/", ".", "~")):
        raise InputError(f"The tokenizer {source} does not exist. {_FIX}")
    # The cache comes first: the hub's client takes longer to import than a load takes to start.
    snapshot = cached_snapshot(source)
    if snapshot:
        if cached := find_file(str(snapshot), *names):
            return cached
        absent = snapshot.parent.parent / ".no_exist" / snapshot.name
        names = tuple(name for name in names if not (absent / name).exists())
    return _download(source, names, known=snapshot is not None) if names and ask_hub else None


def read_settings(source: str, name: str) -> dict[str, Any]:
    """A model's JSON file, which is optional."""
    if not (path := find_file(source, name)):
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(Problem(f"it is not a JSON object: {error}.", str(path))) from None


def hub_cache() -> Path:
    """Where huggingface_hub keeps models. Importing it to ask would slow every start."""
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    home = os.environ.get("HF_HOME") or f"{caches}/huggingface"
    given = os.environ.get("HF_HUB_CACHE") or os.environ.get("HUGGINGFACE_HUB_CACHE")
    return Path(os.path.expandvars(os.path.expanduser(given or f"{home}/hub"))).absolute()


def cached_folder(repository: str) -> Path:
    return hub_cache() / f"models--{repository.replace('/', '--')}"


def cached_snapshot(repository: str) -> Path | None:
    """The cache's folder of a model's main branch. Its name is the revision."""
    folder = cached_folder(repository)
    try:
        snapshot = folder / "snapshots" / (folder / "refs" / "main").read_text().strip()
    except OSError:
        return None
    return snapshot if snapshot.is_dir() else None


def _download(repository: str, names: tuple[str, ...], known: bool) -> Path | None:
    from huggingface_hub import errors, hf_hub_download

    for name in names:
        try:
            return Path(hf_hub_download(repository, name))
        except errors.RemoteEntryNotFoundError:
            continue
        except (OSError, ValueError) as error:
            if known:  # The model is in the cache and the hub is out of reach: make do.
                continue
            words = str(error).strip().splitlines()[0]
            raise InputError(
                f'The tokenizer "{repository}" is no folder here, and the hub did not give it: '
                f"{words}\n{_FIX} A gated model needs HF_TOKEN."
            ) from None
    return None
