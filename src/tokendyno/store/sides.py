"""Finds the rows of a comparison's two sides, each a run or the official curves."""

from collections.abc import Mapping, Sequence
from functools import partial

import msgspec

from tokendyno.analysis.accuracy import Scores
from tokendyno.analysis.compare import compare
from tokendyno.analysis.pairing import place_of
from tokendyno.analysis.series import Row, grouped, model_of, series_of, workload_of
from tokendyno.analysis.verdicts import MARGIN, METRICS, Comparison
from tokendyno.errors import InputError
from tokendyno.store.curves import current_points, imported_points
from tokendyno.store.store import OWN, STANDING, Choice, Store, conditions

OFFICIAL = "official"
_MOST_HISTORY = 3000  # The newest rows; more would tell little more about the noise.


def compare_runs(
    store: Store, base: str, new: str, current: Mapping[str, str], margin: float = MARGIN
) -> Comparison:
    """Compare two runs or imports, by id. `current` maps the catalog's fingerprints to configs."""
    if base == new == OFFICIAL:
        raise InputError('Both sides are "official". Name a run; "tokendyno runs" lists them.')
    rows = {name: _rows_named(store, name) for name in (base, new) if name != OFFICIAL}
    notes = [note for name in rows for note in _gaps(store, name)]
    if OFFICIAL in (base, new):
        rows[OFFICIAL] = official_rows(store, current, *rows.values())
        if not rows[OFFICIAL]:
            notes.append('No official result is like this run\'s. "tokendyno promote" makes some.')
    found = compare_rows(store, rows[base], rows[new], margin)
    return msgspec.structs.replace(found, notes=[*found.notes, *notes])


def compare_rows(
    store: Store,
    base: Sequence[Row],
    new: Sequence[Row],
    margin: float = MARGIN,
    metrics: Sequence[str] = METRICS,
) -> Comparison:
    """Compare stored rows, with their series' history and their evals' questions."""
    rows = [*base, *new]
    like, values = conditions(_like(rows) | {"workload": set(map(workload_of, rows))})
    newest = f"SELECT n FROM rows WHERE {STANDING} AND {like} ORDER BY time DESC LIMIT ?"
    history = store.rows_where(f"n IN ({newest})", *values, _MOST_HISTORY)
    scores = partial(_scores, store)
    return compare(base, new, margin=margin, history=history, metrics=metrics, scores=scores)


def _rows_named(store: Store, prefix: str) -> Sequence[Row]:
    named = store.named(prefix, "run", "import")
    if named.kind == "import":
        return store.rows(batch=named.id)
    return store.rows_of_run(store.run(named.id))


def _gaps(store: Store, prefix: str) -> list[str]:
    """What a run set out to measure and has no row for."""
    named = store.named(prefix, "run", "import")
    answers = store.run(named.id).points if named.kind == "run" else ()
    missing = grouped((a for a in answers if not a.measurements), lambda a: (a.config, a.status))
    return [
        f"Run {named.id} has no result for {len(own)} {status} point(s) of {config}."
        for (config, status), own in missing.items()
    ]


def official_rows(store: Store, current: Mapping[str, str], run: Sequence[Row]) -> list[Row]:
    """The official curves of a run's models.

    A branch's catalog no longer holds the points that it changes. Where the run has a point that
    the current curves lack, the latest official point in that place stands in.
    """
    models = {model_of(row) for row in run}
    points = current_points(store, current, official_only=True, model=models)
    wanted = {place_of(row) for row in run} - {place_of(point.row) for point in points}
    like, values = conditions(_like([row for row in run if place_of(row) in wanted]))
    newest = (
        f"SELECT n, max(time) FROM rows WHERE {OWN} AND official AND {like} GROUP BY fingerprint"
    )
    earlier = store.rows_where(f"n IN (SELECT n FROM ({newest}))", *values)
    latest = {place_of(row): row for row in earlier if place_of(row) in wanted}
    replaced = {row["fingerprint"]: row["config"] for row in latest.values()}
    points += current_points(store, replaced, official_only=True)
    taken = {place_of(point.row) for point in points}
    imported = imported_points(store, **_like(run))
    points += [p for p in imported if p.row.get("official") and place_of(p.row) not in taken]
    return [row for point in points for row in point.repeats]


def _like(rows: Sequence[Row]) -> dict[str, Choice]:
    return {"model": set(map(model_of, rows)), "series": {series_of(row).key for row in rows}}


def _scores(store: Store, row: Row) -> Scores:
    lines = (store.attachment(row["id"], "samples.jsonl") or b"").splitlines()
    samples = map(msgspec.json.decode, lines)
    return {sample["id"]: sample["score"] for sample in samples if sample["score"] is not None}
