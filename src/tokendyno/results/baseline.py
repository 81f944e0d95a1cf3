"""Chooses the official results that a run is compared with.

Theory of operation. All the rules for choosing a baseline are in this file.

The official curves are the official results of the points that the catalog declares now. But a run
is usually made on a branch, whose catalog no longer declares the points that the branch changed:
they have new fingerprints, and the old ones are exactly what the run should be compared with. So
the baseline is built in steps, and a later step only fills the places that are still empty.

1. The official points of the current catalog, for the run's models.
2. For each other point of the run, the latest official point in the same slot. A slot is a place
   (`Coordinates.place`) in one config, since two configs may have points in the same place.
3. Failing that, the latest official point in the same place, whatever its config. This finds a
   config that was renamed.
4. Failing that, the arms have changed and no point pairs. The config's last official curve, on its
   last image, stands in, so that the two frontiers can still be compared.
5. Imported results that were official where they were exported.

The workload is part of a place, so no step offers a result of another workload as a pair.
"""

from collections.abc import Hashable, Mapping, Sequence

from tokendyno.model.result import Repeats, Result, Subject
from tokendyno.store.curves import current_points, imported_points
from tokendyno.store.store import Choice, Store


def official_baseline(
    store: Store, current: Mapping[str, str], run: Sequence[Result]
) -> list[Result]:
    """`current` maps the catalog's fingerprints to configs."""
    models = {each.at.model for each in run}
    points = current_points(store, current, official_only=True, model=models)
    replaced = {str(r.fingerprint): str(r.config) for r in _replaced(store, points, run)}
    points += current_points(store, replaced, official_only=True)
    taken = {point.at.place() for point in points}
    imported = imported_points(store, **same_series(run))
    points += [p for p in imported if p.latest.official and p.at.place() not in taken]
    return [each for point in points for each in point.tries]


def same_series(results: Sequence[Result]) -> dict[str, Choice]:
    """The query for the models and series of some results."""
    models = {each.at.model for each in results}
    return {"model": models, "series": {each.at.series.key for each in results}}


def _replaced(store: Store, current: Sequence[Repeats], run: Sequence[Result]) -> list[Result]:
    """Steps 2 to 4: the official results that the run's points take over from, oldest first."""
    known, filled = {point.fingerprint for point in current}, set(map(_slot, current))
    changed = (each for each in run if each.fingerprint not in known)
    wanted = {_slot(each): each for each in changed if _slot(each) not in filled}
    earlier = store.latest_results(official=True, **same_series(list(wanted.values())))
    by_slot = {_slot(each): each for each in earlier if each.fingerprint not in known}
    found = [by_slot.pop(slot) for slot in wanted.keys() & by_slot.keys()]

    taken = {each.at.place() for each in (*current, *found)}
    left = [each for each in wanted.values() if each.at.place() not in taken]
    by_place = {each.at.place(): each for each in earlier}
    found += [by_place[each.at.place()] for each in left if each.at.place() in by_place]

    reshaped = {each.config for each in left if each.at.place() not in by_place}
    last_images = {each.config: each.image for each in earlier if each.config in reshaped}
    for slot, each in by_slot.items():
        if slot not in filled and last_images.get(each.config) == each.image:
            found.append(each)
    return sorted(found, key=lambda each: each.time or 0)


def _slot(subject: Subject) -> Hashable:
    return subject.at.place(), subject.config, subject.launched_for
