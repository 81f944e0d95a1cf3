"""Finds the rows of a comparison's two sides, each a run or the official curves."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial

import msgspec
from msgspec.structs import replace

from tokendyno.analysis.accuracy import Scores
from tokendyno.analysis.compare import compare
from tokendyno.analysis.pairing import LAUNCHED_FOR, place_of
from tokendyno.analysis.series import Row, model_of, series_of, workload_of
from tokendyno.analysis.verdicts import MARGIN, METRICS, Comparison
from tokendyno.base.errors import InputError
from tokendyno.base.groups import grouped
from tokendyno.base.words import counted
from tokendyno.inferencex.rows import EVAL
from tokendyno.model.records import DOOMED, Answer, Run
from tokendyno.store.curves import current_points, imported_points
from tokendyno.store.manifests import first_line, untried_row
from tokendyno.store.store import OWN, STANDING, Choice, Store, conditions

OFFICIAL = "official"
_MOST_HISTORY = 3000  # The newest rows; more would tell little more about the noise.


def compare_runs(
    store: Store, base: str, new: str | None, current: Mapping[str, str], margin: float = MARGIN
) -> Comparison:
    """Compare two runs or imports, by id. With no `new`, `base` is an A/B run.

    `current` maps the catalog's fingerprints to configs.
    """
    if new is None:
        if base == OFFICIAL:
            raise InputError(f'"{OFFICIAL}" is only one side. Name a run after it.')
        return compare_within(store, store.run(base), margin)
    if base == new == OFFICIAL:
        raise InputError('Both sides are "official". Name a run; "tokendyno runs" lists them.')
    named = {name: _side_named(store, name) for name in (base, new) if name != OFFICIAL}
    sides = {name: rows for name, (rows, _) in named.items()}
    notes = [note for name, (_, answers) in named.items() for note in _gaps(name, answers)]
    if OFFICIAL in (base, new):
        (run,) = sides.values()
        sides[OFFICIAL] = official_rows(store, current, run)
        if not sides[OFFICIAL]:
            notes.append('No official result is like this run\'s. "tokendyno promote" makes some.')
    found = compare_rows(store, sides[base], sides[new], margin)
    return replace(found, notes=[*found.notes, *notes])


def compare_within(store: Store, run: Run, margin: float) -> Comparison:
    """Compare the two sides of an A/B run, as far as they were measured."""
    if not run.sides:
        raise InputError(
            f'Run {run.id} was not made by "tokendyno ab", so it is only one side. '
            f'Name the other too, as in "tokendyno compare {OFFICIAL} {run.id}".'
        )
    rows = side_of(store, run)
    base, new = (
        [row for row in rows if row["fingerprint"] in own]
        for own in map(set, (run.sides.base, run.sides.new))
    )
    found = compare_rows(store, base, new, margin)
    return replace(found, notes=[*found.notes, *_gaps(run.id, run.points)])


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
    base, new = ([_with_lengths(store, row) for row in side] for side in (base, new))
    scores = partial(_scores, store)
    return compare(base, new, margin=margin, history=history, metrics=metrics, scores=scores)


def side_of(store: Store, run: Run) -> list[Row]:
    """A run's rows, so that a point's last one is invalid only if the point has failed."""
    stored = grouped(store.rows_of_run(run), lambda row: row["fingerprint"])
    answers = grouped(run.points, lambda answer: answer.fingerprint)
    return [row for each, own in answers.items() for row in _tries(own[0], stored.get(each, []))]


def _tries(answer: Answer, rows: Sequence[Row]) -> Sequence[Row]:
    good = [row for row in rows if row["valid"] or row["retracted"]]
    bad = sorted((row for row in rows if row not in good), key=lambda row: row["timestamp"])
    reason = answer.reason or answer.status
    # An eval with a score can have failed only its pass mark, and its verdict tells of that.
    if (answer.status != "failed" and not reason.startswith(DOOMED)) or (answer.eval and good):
        return [*bad, *good]
    if not rows:
        return list(filter(None, [untried_row(answer)]))
    lost = {**rows[-1], "id": None, "valid": False, "reasons": [first_line(reason)]}
    return [*good, *(bad or [lost])]


def _side_named(store: Store, name: str) -> tuple[Sequence[Row], Sequence[Answer]]:
    """A side's rows and, if it is a run, its answers."""
    if name.isprintable() and not store.runs(name) and (rows := _imported_run(store, name)):
        return rows, ()
    named = store.named(name, "run", "import")
    if named.kind == "import":
        return store.rows(batch=named.id), ()
    run = store.run(named.id)
    return side_of(store, run), run.points


def _imported_run(store: Store, name: str) -> Sequence[Row]:
    """Rows that were exported elsewhere still name their run."""
    its_run = "SELECT json_extract(CAST(json AS TEXT), '$.run') FROM bodies WHERE n = rows.n"
    return store.rows_where(f"imported AND ({its_run}) = ?", name)


def _gaps(name: str, answers: Sequence[Answer]) -> Iterator[str]:
    """What a run set out to measure and has no row for."""
    missing = grouped((a for a in answers if not a.measurements), lambda a: (a.config, a.status))
    for (config, status), own in missing.items():
        yield f"Run {name} has no result for {counted(len(own), f'{status} point')} of {config}."


def official_rows(store: Store, current: Mapping[str, str], run: Sequence[Row]) -> list[Row]:
    """The official curves of a run's models.

    A branch's catalog no longer holds the points that it changes, so earlier ones stand in.
    """
    models = {model_of(row) for row in run}
    points = current_points(store, current, official_only=True, model=models)
    held = [row for point in points for row in point.repeats]
    replaced = _replaced(store, held, run)
    points += current_points(store, replaced, official_only=True)
    taken = {place_of(point.row) for point in points}
    imported = imported_points(store, **_like(run))
    points += [p for p in imported if p.row.get("official") and place_of(p.row) not in taken]
    return [row for point in points for row in point.repeats]


def _replaced(store: Store, held: Sequence[Row], run: Sequence[Row]) -> dict[str, str]:
    """The fingerprint and config of each official point that the run's points take over from."""

    def slot(row: Row) -> Hashable:  # Two configs may have a point in the same place.
        return place_of(row), row["config"], _with_lengths(store, row).get(LAUNCHED_FOR)

    known, slots = {row["fingerprint"] for row in held}, set(map(slot, held))
    wanted = {slot(row): row for row in run if row["fingerprint"] not in known}
    wanted = {key: row for key, row in wanted.items() if key not in slots}
    earlier = _latest_official(store, **_like(list(wanted.values())))
    latest = {slot(row): row for row in earlier if row["fingerprint"] not in known}
    found = [latest.pop(key) for key in wanted.keys() & latest.keys()]
    taken = {place_of(row) for row in (*held, *found)}
    renamed = {place_of(row): row for row in earlier if place_of(row) not in taken}
    alone = [row for row in wanted.values() if place_of(row) not in taken]
    found += [renamed[place_of(row)] for row in alone if place_of(row) in renamed]
    # Where a config's arms have changed, its whole last curve is needed for the frontier.
    whole = {row["config"] for row in alone if place_of(row) not in renamed}
    images = {row["config"]: row["image"] for row in earlier if row["config"] in whole}
    found += [
        row
        for key, row in latest.items()
        if key not in slots and images.get(row["config"]) == row["image"]
    ]
    return {
        row["fingerprint"]: row["config"] for row in sorted(found, key=lambda r: r["timestamp"])
    }


def _latest_official(store: Store, **where: Choice) -> list[Row]:
    """The newest official row of each fingerprint, oldest first."""
    if not all(where.values()):  # SQLite would read every row to find that none matches.
        return []
    like, values = conditions(where)
    newest = (
        f"SELECT n, max(time) FROM rows WHERE {OWN} AND official AND {like} GROUP BY fingerprint"
    )
    return list(store.rows_where(f"n IN (SELECT n FROM ({newest}))", *values))


def _like(rows: Sequence[Row]) -> dict[str, Choice]:
    return {"model": set(map(model_of, rows)), "series": {series_of(row).key for row in rows}}


def _with_lengths(store: Store, row: Row) -> Row:
    """An eval's row has no lengths, yet they may be all that tells two of a config apart."""
    if row.get("kind") == EVAL and (measurement := store.measurement(row["id"])):
        return {**row, LAUNCHED_FOR: (measurement.point.case.isl, measurement.point.case.osl)}
    return row


def _scores(store: Store, row: Row) -> Scores:
    lines = (store.attachment(row["id"], "samples.jsonl") or b"").splitlines()
    samples = map(msgspec.json.decode, lines)
    return {sample["id"]: sample["score"] for sample in samples if sample["score"] is not None}
