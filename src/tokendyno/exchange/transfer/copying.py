"""Pushes and pulls. Entries never change, so either is a union, and safe to repeat or interrupt."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from tokendyno.base.data import grouped
from tokendyno.base.drafts import clear_drafts, scratch_folder
from tokendyno.base.errors import InputError, Problem
from tokendyno.base.files import locked
from tokendyno.exchange.transfer import archives
from tokendyno.exchange.transfer.backends import MOST_LISTING_BYTES, Backend, Bucket, Folder
from tokendyno.model.records import FORMAT, Retraction
from tokendyno.store.entries import (
    KINDS,
    LOST_REASON,
    RETRACTS,
    Damaged,
    Newer,
    clear_drafts_in,
    entry_of,
    kind_of,
    unreadable_retraction,
    withdrawn_by,
    write_entry,
)
from tokendyno.store.places import own_results
from tokendyno.store.store import Store

_THREADS = 8
_OTHER_ARCHIVES = (".gz", ".bz2", ".xz", ".zst", ".7z", ".rar")


class Copied(NamedTuple):
    """Counts of entries: measurements, the starts and ends of runs, promotions and so on."""

    copied: int
    present: int
    damaged: tuple[Problem, ...]  # At the source. They are not copied, and all others are.


def push(store: Store, to: str) -> Copied:
    """Copy what `to` lacks: a folder, a .zip, .tar or .tar.gz file, or s3://BUCKET/PREFIX."""
    here, origin = Folder(store.path), str(store.path)
    path = _local(to)
    if path is None:
        return _copy(here, Bucket(to), origin)
    if path.is_dir() or not path.name.lower().endswith(archives.SUFFIXES):
        if path.is_file() or (path.suffix.lower() in _OTHER_ARCHIVES and not path.is_dir()):
            kinds = ", ".join(archives.SUFFIXES)
            message = f"is no folder. Name one, or an archive of these kinds: {kinds}."
            raise InputError(Problem(message, to))
        path.mkdir(parents=True, exist_ok=True)
        clear_drafts_in(path)
        return _copy(here, Folder(path), origin)
    # Two pushes to one archive take turns, or the later would drop what the earlier added.
    with locked(path.with_name(f".{path.name}.lock")), scratch_folder() as scratch:
        clear_drafts(path.parent, path.name)
        if path.exists() and (others := archives.unpack(path, scratch)):
            message = f"holds {others[0]}, which is no result and would be lost. Name a new file."
            raise InputError(Problem(message, to))
        copied = _copy(here, Folder(scratch), origin)
        if copied.copied or not path.exists():
            archives.pack(scratch, path)
        return copied


def pull(store: Store, source: str) -> Copied:
    """Copy what the store lacks. An empty folder or prefix gives nothing; a missing one raises."""
    with _opened(source) as there:
        copied = _copy(there, Folder(store.writable()), source)
    store.refresh()
    return copied


@contextmanager
def _opened(source: str) -> Iterator[Backend]:
    path = _local(source)
    foreign = Problem('holds no results. Name a place that "tokendyno push" wrote to.', source)
    if path is None:
        yield Bucket(source)
    elif path.is_dir():
        names = [name for name in os.listdir(path) if not name.startswith(".")]
        if KINDS.keys().isdisjoint(names):
            if (own := own_results(path)).is_dir():  # It is another workspace.
                path = own
            elif names:
                raise InputError(foreign)
        yield Folder(path)
    elif path.is_file():
        with scratch_folder() as scratch:
            if archives.unpack(path, scratch) and not os.listdir(scratch):
                raise InputError(foreign)
            yield Folder(scratch)
    else:
        raise InputError(Problem("there is no such folder or archive. Check the path.", source))


def _local(place: str) -> Path | None:
    """The path that a place names, or None for S3."""
    scheme, marked, rest = place.partition("://")
    if not place.strip() or (marked and not rest.strip("/")):
        raise InputError("The place is empty. Name a folder, an archive or s3://BUCKET/PREFIX.")
    if not marked or scheme == "file":
        return Path(os.path.expanduser(rest or place))
    if scheme != "s3":
        raise InputError(
            f"Results cannot be copied over {scheme}://. "
            "Name a folder, an archive or s3://BUCKET/PREFIX."
        )
    if "@" in rest:
        raise InputError(
            "Keys do not belong in the address. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    return None


def _copy(source: Backend, target: Backend, origin: str) -> Copied:
    def copy(entry: str) -> bool | Problem:
        try:
            if target.holds(entry, source):
                return False
            target.receive(entry, source)
        except Damaged as error:
            if kind_of(entry) == "retractions":
                _retract_anew(source, target, entry, origin)
            return Problem(f"{error}. It was not copied.", f"{origin}/{entry}")
        except Newer as newer:
            raise newer.at(f"{origin}/{entry}") from None
        return True

    by_kind = grouped(sorted(source.entries()), kind_of)
    pool = ThreadPoolExecutor(_THREADS)
    try:
        outcomes = [outcome for kind in KINDS for outcome in pool.map(copy, by_kind.get(kind, []))]
    finally:
        pool.shutdown(cancel_futures=True)
    damaged = tuple(outcome for outcome in outcomes if isinstance(outcome, Problem))
    return Copied(outcomes.count(True), outcomes.count(False), damaged)


def _retract_anew(source: Backend, target: Backend, entry: str, origin: str) -> None:
    """What a damaged retraction withdrew must not arrive as valid."""
    _, day, id_ = entry.split("/")
    name = KINDS["retractions"][0]
    with scratch_folder() as scratch:
        (scratch / id_).mkdir()
        if source.sizes(entry).get(name, MOST_LISTING_BYTES) < MOST_LISTING_BYTES:
            source.download(entry, name, scratch / id_ / name)
        if not (withdrawn := withdrawn_by(scratch / id_)):
            raise unreadable_retraction(f"{origin}/{entry}")
        record = Retraction(
            format=FORMAT,
            id=f"again{RETRACTS}{withdrawn}",
            time=datetime.fromisoformat(f"{day}T00:00Z").timestamp(),
            target=withdrawn,
            reason=LOST_REASON,
        )
        write_entry(scratch, "retractions", record)
        target.receive(entry_of("retractions", record), Folder(scratch))
