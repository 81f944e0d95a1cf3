"""Finds a tokenizer's files in a folder, in the Hugging Face cache or on the hub."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from tokendyno.base.errors import InputError, Problem
from tokendyno.base.hubcache import cached_snapshot

_FIX = "Give --tokenizer a folder that holds the model's tokenizer, or the model's hub name."


def find_file(source: str, *names: str, ask_hub: bool = True) -> Path | None:
    """The first of the named files that a model has."""
    path = Path(source).expanduser()
    if path.exists():
        folder = path if path.is_dir() else path.parent
        return next((folder / name for name in names if (folder / name).is_file()), None)
    if source.startswith(("/", ".", "~")):
        raise InputError(f"The tokenizer {source} does not exist. {_FIX}")
    try:
        return _from_hub(source, names, ask_hub)
    except (OSError, ValueError) as error:
        if cached_snapshot(source):  # The hub is out of reach, so make do with the cache.
            return None
        words = str(error).strip().splitlines()[0]
        raise InputError(
            f'The tokenizer "{source}" is no folder here, and the hub did not give it: '
            f"{words}\n{_FIX} A gated model needs HF_TOKEN."
        ) from None


def _from_hub(repository: str, names: tuple[str, ...], ask_hub: bool) -> Path | None:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    # A path, a mark that the hub has no such file, or None where the cache cannot tell.
    cached = {name: try_to_load_from_cache(repository, name) for name in names}
    if path := next((each for each in cached.values() if isinstance(each, str)), None):
        return Path(path)
    for name in (name for name in names if ask_hub and cached[name] is None):
        with suppress(errors.RemoteEntryNotFoundError):
            return Path(hf_hub_download(repository, name))
    return None


def read_model_json(source: str, name: str) -> dict[str, Any]:
    """A model's JSON file, which is optional."""
    if not (path := find_file(source, name)):
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(Problem(f"it is not a JSON object: {error}.", str(path))) from None
