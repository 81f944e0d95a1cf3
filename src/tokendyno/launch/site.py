"""Where a launch runs, and what its names stand for there."""

from dataclasses import dataclass, field
from pathlib import Path

from tokendyno.artifacts.prepared import Prepared
from tokendyno.artifacts.surroundings import resolved_here
from tokendyno.base.outputs import Outputs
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
    workspace: Path | None = None  # Where `root` is a copy.
    runner: str | None = None  # The one whose launcher starts it.
    private: bool = False  # It is sent a user's own text, which its log must not keep.

    def resolved(self, launch: Launch, prepared: Prepared) -> Resolved:
        outputs = Outputs(self.workspace or self.root)
        return resolved_here(launch, prepared, self.fleet, self.root, outputs, self.gpus)
