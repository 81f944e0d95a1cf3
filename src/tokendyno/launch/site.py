"""What a launch needs besides itself: what its names stand for, and where it runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tokendyno.catalog.fleet import Fleet
from tokendyno.model.case import Value
from tokendyno.model.records import Resolved

HOST = "host"
CONDA = "conda"
DAEMONS = ("docker", "podman")  # Runtimes that keep images and containers for themselves.

Progress = Callable[[str, int, int | None], None]  # What, how much is done, and of how much.


def quiet(what: str, done: int, total: int | None) -> None:
    """The progress callback of a caller that shows none."""


class Image(Value, frozen=True, kw_only=True):
    runtime: str
    source: str | None = None  # A conda prefix, a pinned reference or an image file.
    digest: str | None = None  # For `host`, None: its programs are hashed where they run.


class Prepared(Value, frozen=True, kw_only=True):
    """A launch's images and model, pinned and fetched, so that starting it needs no network."""

    resolved: Resolved
    images: dict[str, Image]  # By the name that the launch or a role gives.
    model: str  # A path, or else the name that the engine downloads.
    gguf: dict[str, str] = {}  # A precision's file.


@dataclass(frozen=True, slots=True)
class Site:
    root: Path  # The workspace, or a copy of one of its revisions.
    folder: Path  # For this boot's logs and scratch files. Every node must see it.
    fleet: Fleet = field(default_factory=Fleet)
    gpus: tuple[int, ...] | None = None  # None: all that this process was given.
    cores: tuple[int, ...] | None = None
