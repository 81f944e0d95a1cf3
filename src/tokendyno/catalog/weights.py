"""Where a config's model lies, and what its config.json says of its shape."""

import json
import os
import re
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from tokendyno.base.files import cache_folder, write_whole
from tokendyno.base.hubcache import cached_snapshot
from tokendyno.catalog.fleet import Fleet
from tokendyno.model.architecture import ModelShape, shape_of

_CONFIG = "config.json"
_FRESH_S = 86_400
_TIMEOUT_S = 3


def local_path(name: str, fleet: Fleet, root: Path) -> Path | None:
    """Where a model is meant to be, if it is staged or is named by its path."""
    path = root.absolute() / os.path.expanduser(fleet.models.get(name, name))
    by_path = name.startswith(("/", "./", "../", "~")) or os.path.exists(path)
    return Path(os.path.normpath(path)) if name in fleet.models or by_path else None


def find_shape(name: str, fleet: Fleet, root: Path) -> ModelShape | None:
    """None if there is no config.json to be had, or its architecture is not known."""
    folder = local_path(name, fleet, root)
    return _shape_in(folder / _CONFIG) if folder else _shape_on_hub(name)


def _shape_in(file: Path) -> ModelShape | None:
    try:
        return shape_of(json.loads(file.read_bytes()))
    except (OSError, ValueError):
        return None


@cache
def _shape_on_hub(name: str) -> ModelShape | None:
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        return None
    # Not in the hub's own cache, where a newer revision would hide weights that are there.
    copy = cache_folder() / "hub" / f"{name.replace('/', '--')}.{_CONFIG}"
    with suppress(OSError):
        if not (copy.exists() and time.time() - copy.stat().st_mtime < _FRESH_S):
            write_whole(copy, _fetched(name) or (copy.read_bytes() if copy.exists() else b""))
    if shape := _shape_in(copy):
        return shape
    snapshot = cached_snapshot(name)
    return _shape_in(snapshot / _CONFIG) if snapshot else None


def _fetched(name: str) -> bytes | None:
    import httpx2
    from huggingface_hub import constants, get_token, hf_hub_url

    if constants.HF_HUB_OFFLINE:
        return None
    url, token = hf_hub_url(name, _CONFIG), get_token()
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    with suppress(httpx2.HTTPError):
        reply = httpx2.get(url, headers=headers, timeout=_TIMEOUT_S, follow_redirects=True)
        return reply.raise_for_status().content
    return None
