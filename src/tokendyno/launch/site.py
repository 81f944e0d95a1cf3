"""Where a launch runs, and what its names stand for there."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from tokendyno.artifacts import models
from tokendyno.artifacts.prepared import Prepared
from tokendyno.artifacts.resolve import Resolver, gpu_name_of
from tokendyno.catalog.fleet import Fleet
from tokendyno.launch.nodes import Allocation
from tokendyno.model.point import Launch
from tokendyno.model.records import Resolved


@dataclass(frozen=True, slots=True)
class Site:
    root: Path  # The workspace, or a copy of one of its revisions.
    folder: Path  # For this boot's logs and scratch files. Every node must see it.
    fleet: Fleet = field(default_factory=Fleet)
    gpus: tuple[int, ...] | None = None  # None: all that this process was given.
    cores: tuple[int, ...] | None = None
    allocation: Allocation | None = None  # None: every role runs on this machine.


def resolved_here(launch: Launch, prepared: Prepared, site: Site) -> Resolved:
    """Adds what only the node can know, and what may have changed while the launch was queued."""
    revision = prepared.resolved.model_revision
    on_disk = os.path.isabs(prepared.model) and os.path.exists(prepared.model)
    if revision is None and (on_disk or launch.model in site.fleet.models):
        revision = models.find(launch.model, site.fleet, site.root).revision
    return replace(
        prepared.resolved,
        engine=Resolver(site.root).engine(launch, prepared.images),
        model_revision=revision,
        gpu=gpu_name_of(launch, site.gpus),
    )
