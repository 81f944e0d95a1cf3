"""Asks the index how runs have answered a point."""

from tokendyno.model.records import Measurement
from tokendyno.store.store import Store, last_run, reading


@reading
def last_run_of(store: Store, measurement: Measurement) -> str:
    """The last run to make or reuse a measurement."""
    sql = f"""SELECT {last_run("measurement = made.id")} FROM results AS made
        WHERE id = ? AND NOT imported"""
    return next((str(run) for (run,) in store.index.query(sql, measurement.id)), measurement.run)


@reading
def repeats_of(store: Store, measurement: Measurement) -> set[str]:
    """The ids that answered a measurement's point in the last run to make or reuse it."""
    found = store.index.query(
        """SELECT id FROM results WHERE batch = ?1 AND fingerprint = ?2
        UNION SELECT measurement FROM answers INDEXED BY answers_by_run
        WHERE run = ?1 AND fingerprint = ?2""",
        last_run_of(store, measurement),
        measurement.fingerprint,
    )
    return {id_ for (id_,) in found}


@reading
def last_forced(store: Store, fingerprint: str) -> tuple[str, float] | None:
    """The last run that chose a point with --force, and its sequence number."""
    found = store.index.query(
        """SELECT run, sequence FROM forced WHERE fingerprint = ?
        AND NOT EXISTS (SELECT 1 FROM marks WHERE target = run AND mark = 'retracted')
        ORDER BY sequence DESC LIMIT 1""",
        fingerprint,
    )
    return found[0] if found else None


@reading
def start_of(store: Store, run: str) -> float | None:
    """When a run began, by its controller's clock."""
    started: float | None = store.index.query("SELECT min(started) FROM runs WHERE id = ?", run)[0][
        0
    ]
    return started
