"""Chooses the rows that `export` gives."""

from tokendyno.inferencex.rows import Row
from tokendyno.store.store import Store


def exported_rows(
    store: Store, run: str | None, kind: str | None, *, valid: bool, official: bool
) -> list[Row]:
    """`run` is the start of a run's or an import's id. Each choice narrows the rows."""
    if run is None:
        rows = store.rows()
    elif (named := store.named(run, "run", "import")).kind == "run":
        rows = store.rows_of_run(store.run(named.id))
    else:
        rows = store.rows(batch=named.id)
    return [
        row
        for row in rows
        if kind in (None, row["kind"])
        and (row["valid"] or not valid)
        and (row.get("official") or not official)
    ]
