"""Withdraws results. Each retraction is one new entry, so it is atomic and deletes nothing."""

import time
from collections.abc import Iterable

from tokendyno.base.errors import InputError
from tokendyno.model.records import FORMAT, Retraction
from tokendyno.model.result import Result
from tokendyno.store.entries import NAME, RETRACTS, new_id, write_entry
from tokendyno.store.store import Named, Store


def retract_all(store: Store, ids: Iterable[str], reason: str) -> list[tuple[Named, list[Result]]]:
    """If any id is wrong, nothing is withdrawn."""
    known = [_retractable(store, prefix).id for prefix in ids]
    return [retract(store, id_, reason) for id_ in dict.fromkeys(known)]


def retract(store: Store, prefix: str, reason: str) -> tuple[Named, list[Result]]:
    """Withdraw what an id names, and return it with its results. Safe to repeat.

    Of a run, the measurements that it made are withdrawn; those that it reused are another run's.
    """
    reason = reason.encode(errors="replace").decode().strip()
    if not reason:
        raise InputError("--reason is empty. Say why the result is withdrawn.")
    named = _retractable(store, prefix)
    if store.retraction(named.id) is None:
        id_ = f"{new_id()}{RETRACTS}{named.id}"
        record = Retraction(
            format=FORMAT,
            id=id_ if NAME.fullmatch(id_) else new_id(),
            time=time.time(),
            target=named.id,
            reason=reason,
        )
        write_entry(store.writable(), "retractions", record)
        store.refresh()
    return named, store.results(**named.query)


def _retractable(store: Store, prefix: str) -> Named:
    named = store.named(prefix)
    if named.kind == "fingerprint":
        raise InputError(
            f"{named.id} is a point's fingerprint. Name a run or a measurement: "
            f'"tokendyno show {named.id}" lists them.'
        )
    return named
