"""A launch's images and model, once they are pinned and fetched."""

import os
from collections.abc import Callable

from tokendyno.model.images import ENVIRONMENTS
from tokendyno.model.records import Resolved
from tokendyno.model.value import Value

IN_POD = "kubernetes"  # The runtime of an image in which the worker itself runs.

DAEMONS = ("docker", "podman")  # Runtimes that keep images and containers for themselves.

OnFetch = Callable[[str, int, int | None], None]  # What, how much is done, and of how much.


def quiet(what: str, done: int, total: int | None) -> None:
    """The progress callback of a caller that shows none."""


class Image(Value, frozen=True, kw_only=True):
    runtime: str
    source: str | None = None  # An environment, a pinned reference or an image file.
    digest: str | None = None  # For `host`, None: its programs are hashed where they run.


class Prepared(Value, frozen=True, kw_only=True):
    """A launch's images and model, pinned and fetched, so that starting it needs no network."""

    resolved: Resolved
    images: dict[str, Image]  # By the name that the launch or a role gives.
    model: str  # A path, or else the name that the engine downloads.
    gguf: dict[str, str] = {}  # A precision's file.
    inherit: tuple[str, ...] = ()  # The variables of this environment that its script reads.
    tokenizer: str | None = None  # A copy, for a worker that can't reach the point's own.


def search_path(image: Image) -> str:
    path = os.environ.get("PATH", os.defpath)
    return f"{image.source}/bin{os.pathsep}{path}" if image.runtime in ENVIRONMENTS else path
