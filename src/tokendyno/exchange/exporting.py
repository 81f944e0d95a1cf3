"""Chooses the rows that `export` gives."""

from tokendyno.inferencex.rows import Row
from tokendyno.model.manifests import configs_by_measurement
from tokendyno.model.result import Kind
from tokendyno.store.store import Store


def exported_rows(
    store: Store,
    run: str | None = None,
    kind: Kind | None = None,
    *,
    valid: bool = False,
    official: bool = False,
) -> list[Row]:
    """`run` is the start of a run's or an import's id. Each choice narrows the rows."""
    if run is None:
        rows = store.rows()
    elif (named := store.named(run, "run", "import")).kind == "run":
        configs = configs_by_measurement(store.run(named.id))
        found = {row["id"]: row for row in store.rows(id=configs, imported=False)}
        rows = [found[id_] | {"config": configs[id_]} for id_ in configs if id_ in found]
    else:
        rows = store.rows(batch=named.id)
    return [
        row
        for row in rows
        if kind in (None, row["kind"])
        and (row["valid"] or not valid)
        and (row.get("official") or not official)
    ]
