"""Finds the settings of stored results, and those that a run has changed."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from tokendyno.analysis.causes import NamedSettings, changes_among
from tokendyno.model.records import Run
from tokendyno.model.result import LOAD, Result
from tokendyno.store.store import Store

_MOST_RESULTS = 20_000


def stored_settings(store: Store, results: Iterable[Result]) -> dict[str, NamedSettings]:
    """By id."""
    rows = store.rows(id={each.id for each in results})
    return {row["id"]: settings_in(row) for row in rows}


def settings_in(row: Mapping[str, Any]) -> NamedSettings:
    if isinstance(settings := row.get("settings"), dict):
        return settings
    return {"image": row["image"]} if row.get("image") else {}


def changes_of_run(store: Store, run: Run) -> tuple[str, ...]:
    """Between the sides of an A/B run, or else from what was last measured in each place."""
    own = [each for each in store.results_of_run(run) if each.kind == LOAD]
    if run.sides:
        base = set(run.sides.base)
        before = {each.at.place(any_series=True): each for each in own if each.fingerprint in base}
        pairs = [(before.get(each.at.place(any_series=True)), each) for each in own]
    else:
        own = [each for each in own if each.run == run.id]
        past = store.recent_results(_MOST_RESULTS, config={str(each.config) for each in own})
        before = {(r.config, r.at.place()): r for r in past if r.run != run.id}
        pairs = [(before.get((each.config, each.at.place())), each) for each in own]
    paired = ((old, new) for old, new in pairs if old)
    changes = changes_among(paired, partial(stored_settings, store))
    return tuple(dict.fromkeys(map(str, changes)))
