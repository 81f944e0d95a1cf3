"""Tells what a run would reuse, as far as that shows without a download or a job."""

from collections.abc import Sequence
from pathlib import Path

from tokendyno.artifacts import models
from tokendyno.artifacts.prepared import Image
from tokendyno.artifacts.resolve import Resolver, gpu_name_of, image_names
from tokendyno.artifacts.surroundings import (
    Surroundings,
    declared_facts,
    facts_of,
    inherited_by_script,
    machine_facts,
    node_facts,
)
from tokendyno.base.outputs import Outputs
from tokendyno.base.tree import DiskTree
from tokendyno.catalog.fleet import Fleet
from tokendyno.catalog.settings import read_settings
from tokendyno.catalog.weights import local_path
from tokendyno.model.images import HOST, is_contained
from tokendyno.model.point import Launch, Point
from tokendyno.model.records import Resolved
from tokendyno.plan.planned import Outlook, Planned
from tokendyno.plan.shell_use import ShellUse
from tokendyno.store.store import open_store
from tokendyno.sweep.control.options import Options
from tokendyno.sweep.control.predecessors import Predecessors
from tokendyno.sweep.control.reuse import Reuse
from tokendyno.sweep.executors.registry import EXECUTORS


def forecast(root: Path, points: Sequence[Planned]) -> dict[str, Outlook]:
    """By fingerprint."""
    store, tree = open_store(root, read_only=True), DiskTree(root)
    settings, shell, reuse = read_settings(tree), ShellUse(tree), Reuse(store, Options())
    measured = store.measured(planned.fingerprint for planned in points)
    past = Predecessors(store, (p.config for p in points if p.fingerprint not in measured))
    seen: dict[str, Surroundings] = {}

    def why_again(planned: Planned) -> str | None:
        point, launch = planned.point, planned.point.launch
        if planned.skip or not launch:
            return None
        if planned.fingerprint not in measured or not (stored := reuse.stored(planned.fingerprint)):
            return past.what_changed(planned.config, point)
        fleet = settings.fleet_for(point.case)
        found = reuse.allowed(stored, fleet, shell.unpinned_in(point))
        if (key := launch.shape) not in seen and found.usable:
            seen[key] = _facts_in_sight(root, point, launch, fleet)
        read = inherited_by_script(launch, shell.variables_read_by(point))
        found = reuse.matching(found, seen.get(key, {}) | declared_facts(point, fleet, read))
        return None if found.usable else found.why_not

    return {
        planned.fingerprint: Outlook(
            measured=planned.fingerprint in measured,
            again=why_again(planned),
            unpinned=() if planned.skip else tuple(map(str, shell.unpinned_in(planned.point))),
        )
        for planned in points
    }


def _facts_in_sight(root: Path, point: Point, launch: Launch, fleet: Fleet) -> Surroundings:
    executor = EXECUTORS[fleet.executor]
    if launch.runners or executor.can.remote or executor.obstacle(point.case, fleet):
        return {}
    images = {HOST: Image(runtime=HOST)}
    names = set(image_names(launch))
    path = local_path(launch.model, fleet, root)
    here = facts_of(
        Resolved(
            engine=Resolver(root).engine(launch, images) if names == {HOST} else None,
            model_revision=models.revision_of(path) if path and path.exists() else None,
            gpu=gpu_name_of(launch, None),
        )
    )
    facts = {kind: values for kind, values in here.items() if values}
    if all(name == HOST or is_contained(name) for name in names):
        return facts | node_facts(launch, images, fleet, root, Outputs(root))
    return facts | {"machine": machine_facts(launch)}  # Its programs may not be installed yet.
