"""Writes and reads entries: the folders that a store is made of.

An entry is `KIND/DAY/ID/`. It holds one record, any attachments, and a listing with the size
and hash of each. It is renamed into place whole and never changed, so workers need no lock.
"""

import errno
import hashlib
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from tokendyno import __version__
from tokendyno.base.drafts import clear_drafts, draft_beside
from tokendyno.base.errors import InputError, Problem
from tokendyno.base.files import flush
from tokendyno.base.masking import Masker
from tokendyno.model.records import (
    FORMAT,
    Import,
    Measurement,
    Promotion,
    Record,
    Retraction,
    Run,
)
from tokendyno.model.value import Value

# In the order of copying: a copy that stops half-way never shows a withdrawn result as valid.
KINDS: dict[str, tuple[str, type[Record]]] = {
    "retractions": ("retraction.json", Retraction),
    "run-starts": ("run.json", Run),
    "measurements": ("measurement.json", Measurement),
    "run-ends": ("run.json", Run),
    "promotions": ("promotion.json", Promotion),
    "imports": ("import.json", Import),
}
LISTING = "entry.json"
SERVER_LOG = "server.log"
IMPORTED_ROWS = "rows.jsonl"
RETRACTS = "-of-"  # In a retraction's id, before that of its target.
LOST_REASON = "its retraction is damaged, and the reason is lost"

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}")  # Safe as one part of a path.
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


class Damaged(Exception):
    """An entry that is incomplete, or not as it was written."""


class Newer(Exception):
    """An entry of a later format. Passing it over could hide a retraction, so readers stop."""

    def at(self, place: str) -> InputError:
        message = (
            f"was written by a newer tokendyno, in format {self.args[0]}. "
            f"This one reads formats up to {FORMAT}. Upgrade tokendyno."
        )
        return InputError(Problem(message, place))


class Seal(Value, frozen=True, kw_only=True):
    size: int
    sha256: str


class Listing(Value, frozen=True, kw_only=True):
    """An entry's files. Its format is that of all of them."""

    format: int
    version: str  # Of the tokendyno that wrote them.
    files: dict[str, Seal]


class _Versioned(Value, frozen=True, kw_only=True):
    format: int


def new_id() -> str:
    """A random id. It starts with a letter, so that YAML and spreadsheets keep it as text."""
    noise = os.urandom(9)
    return "abcdef"[noise[0] % 6] + noise[1:].hex()[1:]


def entry_of(kind: str, record: Record) -> str:
    """Where a record lies in a store. A folder per day lets a reader skip the unchanged days."""
    return f"{kind}/{time.strftime('%Y-%m-%d', time.gmtime(time_of(record)))}/{record.id}"


def time_of(record: Record) -> float:
    return record.started if isinstance(record, Measurement | Run) else record.time


def kind_of(entry: str) -> str:
    return entry.partition("/")[0]


def is_entry(path: str) -> bool:
    kind, day, id_ = parts if len(parts := path.split("/")) == 3 else ("", "", "")
    return bool(kind in KINDS and _DAY.fullmatch(day) and NAME.fullmatch(id_))


def days_in(results: Path) -> list[str]:
    """Each KIND/DAY of a store."""
    return [f"{kind}/{day}" for kind in KINDS for day in _names(f"{results}/{kind}", _DAY)]


def entries_in(results: Path, day: str) -> list[str]:
    return [f"{day}/{name}" for name in _names(f"{results}/{day}", NAME)]


def _names(folder: str, pattern: re.Pattern[str]) -> list[str]:
    try:
        return [name for name in os.listdir(folder) if pattern.fullmatch(name)]
    except (FileNotFoundError, NotADirectoryError):
        return []


def write_measurement(
    results: Path, measurement: Measurement, attachments: Mapping[str, bytes] | None = None
) -> Path:
    """Store a measurement with its logs and per-request records, and return its folder."""
    write_entry(results, "measurements", measurement, attachments)
    return results / entry_of("measurements", measurement)


def write_run_start(results: Path, run: Run) -> None:
    write_entry(results, "run-starts", run)


def write_run_end(results: Path, run: Run) -> None:
    """A run ends once: where two processes both end it, the first one's record stays."""
    write_entry(results, "run-ends", run)


def write_entry(
    results: Path, kind: str, record: Record, attachments: Mapping[str, bytes] | None = None
) -> None:
    record_name = KINDS[kind][0]
    files = dict(attachments or {})
    for name in (record.id, *files):
        if not NAME.fullmatch(name) or name in (LISTING, record_name):
            raise ValueError(f"{name!r} cannot be a name in a store")
    masker = Masker()
    files = {name: _masked(name, data, masker) for name, data in files.items()}
    files[record_name] = _readable(masker.record(record))
    seals = {name: seal_of(data) for name, data in files.items()}
    files[LISTING] = _readable(Listing(format=FORMAT, version=__version__, files=seals))
    with drafted(results / entry_of(kind, record)) as draft:
        for name, data in files.items():
            (draft / name).write_bytes(data)


def _masked(name: str, data: bytes, masker: Masker) -> bytes:
    """The load client masks the errors in its own file, which is packed."""
    if name.endswith(".jsonl"):
        return masker.json(data)
    return masker.log(data) if name.endswith(".log") else data


def move_entries(old: Path, new: Path) -> None:
    """Each is copied whole before it is removed, since the two may lie on different disks."""
    for entry in (entry for day in days_in(old) for entry in entries_in(old, day)):
        if not (new / entry).exists():
            with drafted(new / entry) as draft:
                shutil.copytree(old / entry, draft, dirs_exist_ok=True)
            shutil.rmtree(old / entry, ignore_errors=True)


def clear_drafts_in(results: Path) -> None:
    for day in days_in(results):
        clear_drafts(results / day)


@contextmanager
def drafted(folder: Path) -> Iterator[Path]:
    """A hidden folder to fill, which then becomes `folder` unless that is there already."""
    draft = draft_beside(folder)
    draft.mkdir(parents=True)
    try:
        yield draft
        for path in (*draft.iterdir(), draft):
            flush(path)
        try:
            draft.rename(folder)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
        flush(folder.parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def read_entry(results: Path, entry: str) -> Record:
    """An entry's record, checked against its hash. Attachments are checked by size alone."""
    try:
        return read_record(results / entry, entry)
    except Newer as newer:
        raise newer.at(str(results / entry)) from None


def read_record(folder: Path, entry: str) -> Record:
    """The record in a folder that lies, or is about to lie, at `entry`."""
    name, kind = KINDS[kind_of(entry)]
    listing = read_listing(folder)
    data = _read(folder, name)
    _require_known_format(data, name)
    _check(name, data, listing)
    for attachment, seal in listing.files.items():
        try:
            size = os.path.getsize(f"{folder}/{attachment}")
        except FileNotFoundError:
            raise Damaged(f"{attachment} is missing") from None
        if size != seal.size:
            raise Damaged(f"{attachment} has {size} bytes, not {seal.size}")
    try:
        record: Record = msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise Damaged(f"{name}: {error}") from None
    if not 0 <= time_of(record) < 1e11:
        raise Damaged(f"{name} has no real time")
    if entry_of(kind_of(entry), record) != entry:
        raise Damaged(f"{name} belongs in {entry_of(kind_of(entry), record)}")
    return record


def withdrawn_by(folder: Path) -> str | None:
    """What a damaged retraction was for: its folder's name says, or else what is left of it."""
    if target := folder.name.partition(RETRACTS)[2]:
        return target
    with suppress(Damaged, OSError):
        if found := re.search(rb'"target": "([\w.-]+)"', _read(folder, KINDS["retractions"][0])):
            return found[1].decode()
    return None


def unreadable_retraction(place: str) -> InputError:
    message = (
        "is a retraction, too damaged to tell what it withdrew. "
        '"tokendyno pull" restores it from a good copy. Or delete it, and retract again.'
    )
    return InputError(Problem(message, place))


def read_attachment(folder: Path, name: str) -> bytes:
    data = _read(folder, name)
    _check(name, data, read_listing(folder))
    return data


def attachments_of(folder: Path) -> list[str]:
    records = {name for name, _ in KINDS.values()}
    return sorted(set(read_listing(folder).files) - records)


def read_listing(folder: Path) -> Listing:
    data = _read(folder, LISTING)
    _require_known_format(data, LISTING)
    try:
        listing = msgspec.json.decode(data, type=Listing)
    except msgspec.DecodeError as error:
        raise Damaged(f"{LISTING}: {error}") from None
    for name in listing.files:
        if not NAME.fullmatch(name) or name == LISTING:
            raise Damaged(f"{LISTING} lists {name!r}, which is no plain file name")
    return listing


def seal_of(data: bytes) -> Seal:
    return Seal(size=len(data), sha256=hashlib.sha256(data).hexdigest())


def _require_known_format(data: bytes, name: str) -> None:
    try:
        found = msgspec.json.decode(data, type=_Versioned).format
    except (msgspec.DecodeError, RecursionError) as error:
        raise Damaged(f"{name}: {error}") from None
    if found > FORMAT:
        raise Newer(found)


def _check(name: str, data: bytes, listing: Listing) -> None:
    if listing.files.get(name) != seal_of(data):
        raise Damaged(f"{name} does not match its checksum")


def _read(folder: Path, name: str) -> bytes:
    try:
        with open(f"{folder}/{name}", "rb") as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        raise Damaged(f"{name} is missing") from None


def _readable(value: Value) -> bytes:
    return msgspec.json.format(msgspec.json.encode(_in_full(value)), indent=1) + b"\n"


def _in_full(value: object) -> object:
    """With the fields that are at their default too, so that a file can be read without code."""
    if isinstance(value, Value):
        return {name: _in_full(getattr(value, name)) for name in value.__struct_fields__}
    return list(map(_in_full, value)) if isinstance(value, tuple) else value
