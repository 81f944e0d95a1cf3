"""Stands in for the start of a server that somebody else runs."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tokendyno.artifacts.prepared import Prepared
from tokendyno.base.secrets import API_KEY
from tokendyno.launch.site import Site
from tokendyno.launch.start import Process, Running
from tokendyno.model.failures import LaunchError
from tokendyno.model.images import spec_of
from tokendyno.model.point import SERVER, Launch


@contextmanager
def reach(
    launch: Launch, prepared: Prepared, site: Site, stop: threading.Event | None = None
) -> Iterator[Running]:
    """It is sent the key that its recipe names, and no other. Call it only in a worker."""
    site.folder.mkdir(parents=True, exist_ok=True)
    keys = {name: os.environ.get(name, "") for name in launch.servers[0].secrets}
    os.environ.pop(API_KEY, None)
    for name, key in keys.items():
        if not key.strip():
            raise LaunchError(f"Its key, {name}, is not set. Export it.", "missing-secret")
        os.environ[API_KEY] = key
    url = spec_of(launch.image).rstrip("/").removesuffix("/chat/completions").removesuffix("/v1")
    process = Process(SERVER, SERVER, 0, None, (), url, (), site.folder / "server.log", site.folder)
    yield Running((process,), prepared.resolved, threading.Event(), lambda *_: None)
