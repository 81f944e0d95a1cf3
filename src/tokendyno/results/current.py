"""Says which fingerprints belong on today's curves.

They are those of the catalog's points. But release 0.1 left most named files out of a fingerprint,
so its results may have another one for the very same point. Such a result stands in for its point
for as long as all that it recorded still matches, and no newer one of its rank is there.
"""

import socket
from collections.abc import Iterable, Iterator
from functools import cache

from msgspec.structs import replace

from tokendyno.artifacts.prepared import Image
from tokendyno.artifacts.resolve import Resolver, image_names
from tokendyno.base.errors import InputError
from tokendyno.base.gittree import GitTree
from tokendyno.base.tree import DiskTree
from tokendyno.catalog.load import survey_catalog
from tokendyno.catalog.settings import read_settings
from tokendyno.inferencex.behaviour import Behaviours
from tokendyno.model.images import HOST
from tokendyno.model.point import Point, Script
from tokendyno.model.records import Measurement
from tokendyno.plan.launch_files import still_holds
from tokendyno.plan.planned import Plan, Planned
from tokendyno.store.store import Store
from tokendyno.workspace import plan


def current_here(store: Store) -> dict[str, str]:
    """`current_of` the working tree, whose mistakes are passed over."""
    tree = DiskTree(store.root)
    return current_of(store, plan(tree, catalog=survey_catalog(tree)).points)


def current_of(store: Store, points: Iterable[Planned]) -> dict[str, str]:
    """The fingerprints to draw, each with its config."""
    points = tuple(points)
    current = Plan(points).current
    if not (shapes := store.early_shapes()):
        return current
    sound = (planned for planned in points if not planned.problems)
    earlier = _EarlierResults(store)
    for point in (each for p in sound for each in filter(None, (p.point, p.eval))):
        own = point.fingerprint
        others = shapes.get(point.shape, set()) - {own}
        if own in current and (stand_in := earlier.stand_in(point, others)):
            current[stand_in] = current.pop(own)
    return current


class _EarlierResults:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._root = store.root
        self._resolver = Resolver(store.root)
        self._commits = cache(self._tree_of)
        self._behaviours = cache(Behaviours)

    def stand_in(self, point: Point, fingerprints: set[str]) -> str | None:
        for official in (True, False) if fingerprints else ():
            if self._store.measured([point.fingerprint], official=official):
                return None
            matching = (m for m in self._latest(fingerprints, official) if self._matches(m, point))
            if found := max(matching, key=lambda each: each.order, default=None):
                return found.fingerprint
        return None

    def _latest(self, fingerprints: set[str], official: bool) -> Iterator[Measurement]:
        for fingerprint in fingerprints:
            yield from self._store.valid_measurements(fingerprint, official=official)[:1]

    def _matches(self, measurement: Measurement, point: Point) -> bool:
        recorded, launch = measurement.point.files, point.launch
        holds = all(still_holds(DiskTree(self._root), *each) for each in recorded.items())
        if launch and launch.script:
            return self._script_matches(measurement, point, launch.script, holds)
        if not holds:
            return False
        is_here = measurement.provenance.host == socket.gethostname()
        if launch and is_here and set(image_names(launch)) == {HOST}:
            engine = self._resolver.engine(launch, {HOST: Image(runtime=HOST)})
            return engine is None or measurement.resolved.engine in (None, engine)
        then = self._commits(measurement.provenance.commit)
        added = ((path, digest) for path, digest in point.files.items() if path not in recorded)
        return not then or all(still_holds(then, p, d) for p, d in added if then.size(p))

    def _script_matches(
        self, measurement: Measurement, point: Point, script: Script, holds: bool
    ) -> bool:
        """Its files may have changed in ways that don't reach it, which its commit can show."""
        old = measurement.point.launch and measurement.point.launch.script
        if not (old and old.env.items() <= script.env.items()):
            return False
        if holds and old.path == script.path:
            return True
        then = self._commits(measurement.provenance.commit)
        if not (then and all(still_holds(then, *each) for each in measurement.point.files.items())):
            return False
        fleet = read_settings(DiskTree(self._root)).fleet_of(point.case.runner)
        behaviour = self._behaviours(then).of(point.case, replace(script, path=old.path), fleet)
        return behaviour.digest == point.behaviour

    def _tree_of(self, commit: str | None) -> GitTree | None:
        try:
            return GitTree(self._root, commit) if commit else None
        except InputError:
            return None
