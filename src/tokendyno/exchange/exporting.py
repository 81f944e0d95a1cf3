"""Chooses the rows that `export` gives."""

from tokendyno.base.data import grouped
from tokendyno.inferencex.rows import Row
from tokendyno.model.manifests import configs_by_measurement
from tokendyno.model.result import Kind
from tokendyno.store.store import Store

# Rows that agree in these can be set against each other.
_PLACE = ("infmax_model_prefix", "hw", "framework", "kind", "workload", "gpus", "tp", "ep", "conc")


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
    chosen = [
        row
        for row in rows
        if kind in (None, row["kind"])
        and (row["valid"] or not valid)
        and (row.get("official") or not official)
    ]
    for alike in grouped(chosen, lambda row: tuple(str(row.get(n)) for n in _PLACE)).values():
        _name_differences([row for row in alike if isinstance(row.get("settings"), dict)])
    return chosen


def _name_differences(rows: list[Row]) -> None:
    distinct = {str(row["settings"]): row["settings"] for row in rows}.values()
    names = dict.fromkeys(name for settings in distinct for name in settings)
    if differing := [name for name in names if len({str(each.get(name)) for each in distinct}) > 1]:
        for row in rows:
            row["differs_in"] = {name: row["settings"].get(name) for name in differing}
