"""Adds the rows of files to a store: each row once, and each file whole or not at all."""

import gc
import hashlib
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from tokendyno.base.data import grouped
from tokendyno.base.errors import InputError, Problem
from tokendyno.base.files import encoding_of
from tokendyno.base.words import counted, listed
from tokendyno.exchange.fields import BadRow
from tokendyno.exchange.importing.dates import day_first_in
from tokendyno.exchange.importing.facts import (
    Facts,
    disagreements,
    flag_for,
    unpriced_hardware,
    weighed,
)
from tokendyno.exchange.importing.formats import format_of
from tokendyno.exchange.importing.names import facts_in
from tokendyno.exchange.importing.parsing import content_of, records_in
from tokendyno.inferencex.rows import Row
from tokendyno.model.metrics import is_number
from tokendyno.model.records import FORMAT, Import
from tokendyno.model.result import LOAD
from tokendyno.store.entries import IMPORTED_ROWS, new_id, write_entry
from tokendyno.store.store import Store

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".json.gz", ".jsonl.gz", ".csv.gz")
_MOST_PROBLEMS = 20  # For each file.
_MOST_ROWS = 5  # Named for each mistake.
_FORMATS = (
    "tokendyno reads InferenceX's aggregate and API rows, the result files of "
    "benchmark_serving.py, vLLM, SGLang and AIPerf, and its own export, as JSON or CSV."
)
_TWICE = (
    "imported before, with other flags or another name, and both imports now count. "
    'To withdraw the first: tokendyno retract {} --reason "imported again"'
)
# These can differ between two copies of one row.
_INCIDENTAL = {"id", "source", "imported", "config", "valid", "official", "retracted", "retraction"}

Extend = Callable[[Row], Row]


class _Foreign(InputError):
    """A file that holds no results at all. In a folder, it is passed over."""


@dataclass
class Imported:
    added: int = 0
    duplicates: int = 0
    imports: dict[str, str] = field(default_factory=dict)  # The id of each file that added rows.
    notes: list[Problem] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)  # Of the files that stayed out.


@contextmanager
def _no_collection() -> Iterator[None]:
    """Rows hold no cycles, yet the collector would walk them all, time after time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@_no_collection()
def import_paths(
    store: Store, paths: Sequence[Path], flags: Facts, extend: Extend | None = None
) -> Imported:
    """`flags` are fields for rows that lack them, and `extend` gives more fields for a row."""
    done = Imported(notes=list(unpriced_hardware(flags)))
    added: dict[str, Row] = {}
    twins: dict[str, str] = {}
    earlier = {each.sha256: each.id for each in store.imports()}
    for path in paths:
        files = list(_files_in(path)) if path.is_dir() else [path]
        foreign = 0
        for file in files:
            named = facts_in(file.name)
            facts = weighed(named, flags, only_file=list(paths) == [file])
            try:
                content = content_of(file)
                rows = _rows_in(content, str(file), facts, extend)
            except InputError as error:
                if isinstance(error, _Foreign) and file != path:
                    foreign += 1
                    done.notes.append(Problem("passed over, for holding no results.", str(file)))
                else:
                    done.problems += _at_most(error.problems, file)
                continue
            new = _new_among(store, rows, added)
            notes = [*disagreements(named, flags, rows), *_notes(rows)]
            if new:
                record = _write(store, file, content, new)
                done.imports[record.source] = record.id
                if twin := earlier.get(record.sha256):
                    twins[str(file)] = twin
            added |= new
            done.added += len(new)
            done.duplicates += len(rows) - len(new)
            done.notes += [Problem(note, str(file)) for note in notes]
        if foreign == len(files):
            done.problems.append(Problem(f"holds no result files. {_FORMATS}", str(path)))
    twice = _TWICE.format(" ".join(twins.values()))
    done.notes += [Problem(twice, file) for file in twins]
    done.notes = _folded(done.notes)
    store.refresh()
    return done


def _files_in(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if path.is_file() and (path.name.lower().endswith(_SUFFIXES) or _looks_like_json(path)):
                yield path


def _looks_like_json(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(200)
    except OSError:
        return False
    return "".join(start.decode(encoding_of(start), "ignore").split()).startswith(('{"', '[{"'))


def _rows_in(content: bytes, file: str, facts: Row, extend: Extend | None) -> list[Row]:
    records = _unwrapped(records_in(content, file))
    if records is None or (records and not any(format_of(record) for _, record in records)):
        raise _Foreign(Problem(f"holds no results in a known format. {_FORMATS}", file))
    facts = facts | {"day_first": day_first_in(record for _, record in records)}
    rows = []
    mistakes: dict[str, list[tuple[int, int]]] = {}
    for position, (line, record) in enumerate(records, 1):
        try:
            rows.append(_row(record, facts, file, extend))
        except BadRow as error:
            for mistake in error.args:
                mistakes.setdefault(mistake, []).append((position, line))
    if mistakes:
        raise InputError(*(_placed(mistake, file, at) for mistake, at in mistakes.items()))
    return rows


def _placed(mistake: str, file: str, places: list[tuple[int, int]]) -> Problem:
    """One mistake, with the position of each row that has it and the line of the first."""
    rows = listed((f"row {position}" for position, _ in places), _MOST_ROWS)
    return Problem(f"{rows}: {mistake}", file, places[0][1])


def _unwrapped(records: list[tuple[int, Any]] | None) -> list[tuple[int, Any]] | None:
    """The rows of a file such as {"data": [...]}."""
    if records and len(records) == 1 and not format_of(only := records[0][1]):
        values = only.values() if isinstance(only, dict) else ()
        lists = [v for v in values if isinstance(v, list) and any(map(format_of, v))]
        if lists:
            return [(records[0][0], record) for each in lists for record in each]
    return records


def _row(record: Any, facts: Facts, file: str, extend: Extend | None) -> Row:
    convert = format_of(record)
    if convert is None:
        raise BadRow('it is no result: it lacks figures such as "tput_per_gpu". Fix or remove it.')
    row = convert(record, facts)
    if extend:
        row |= extend(row)
    try:
        digest = _digest(row)
    except UnicodeEncodeError:
        raise BadRow("its text holds half of a surrogate pair. Fix or remove it.") from None
    row.update(id=row["id"] or digest, imported=True, source=row.get("source") or _storable(file))
    return row


def _storable(file: str) -> str:
    return file.encode(errors="replace").decode()


def _digest(row: Row) -> str:
    """An id from a row's content, so that importing it again adds nothing."""
    content = {name: value for name, value in row.items() if value is not None}
    content.pop("source", None)
    content.pop("imported", None)
    return "i" + hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:19]


def _notes(rows: list[Row]) -> Iterator[str]:
    timed = [row for row in rows if row["kind"] == LOAD and not row.get("scenario")]
    if unknown := [n for n in ("model", "isl", "osl") if any(not row.get(n) for row in timed)]:
        flags = ", ".join(map(flag_for, unknown))
        yield f"{', '.join(unknown)} stayed null. For a load client's file, give {flags}."
    if empty := sum(row.get("empty_replies") or 0 for row in rows):
        yield f"{counted(empty, 'completed request')} had no token, which lowers its latencies."
    if invalid := sum(not row["valid"] for row in rows):
        which = f"{invalid:,} of {len(rows):,} rows" if len(rows) > 1 else "its result"
        yield f"{which} will stay off the curves, as invalid."


def _write(store: Store, path: Path, content: bytes, rows: dict[str, Row]) -> Import:
    record = Import(
        format=FORMAT,
        id=new_id(),
        time=time.time(),
        source=_storable(str(path)),
        sha256=hashlib.sha256(content).hexdigest(),
    )
    lines = msgspec.json.Encoder().encode_lines(rows.values())
    write_entry(store.writable(), "imports", record, {IMPORTED_ROWS: lines})
    return record


def _new_among(store: Store, rows: list[Row], added: dict[str, Row]) -> dict[str, Row]:
    """The rows that are not stored. One that took another's id gets an id of its own."""
    stored = {row["id"]: row for row in store.rows(id=[row["id"] for row in rows])}
    new: dict[str, Row] = {}
    clashing = []
    for row in rows:
        other = stored.get(row["id"]) or added.get(row["id"]) or new.setdefault(row["id"], row)
        if other is not row and not _alike(row, other) and row["id"] != _digest(row):
            clashing.append(row | {"id": _digest(row), "source_id": row["id"]})
    return new | (_new_among(store, clashing, added | new) if clashing else {})


def _alike(row: Row, other: Row) -> bool:
    """Whether two rows agree, but for the digits that a spreadsheet drops."""
    for name, value in row.items():
        theirs = other.get(name)
        if value == theirs or value is None or theirs is None or name in _INCIDENTAL:
            continue
        if not (
            is_number(value) and type(theirs) is float and math.isclose(value, theirs, rel_tol=1e-5)
        ):
            return False
    return True


def _folded(notes: list[Problem]) -> list[Problem]:
    """Each note once, with the first of its files."""
    return [
        Problem(message, f"{first.file} and {len(rest)} more" if rest else first.file)
        for message, (first, *rest) in grouped(notes, lambda note: note.message).items()
    ]


def _at_most(problems: Sequence[Problem], path: Path) -> list[Problem]:
    if len(problems) <= _MOST_PROBLEMS:
        return list(problems)
    more = Problem(f"and {counted(len(problems) - _MOST_PROBLEMS, 'more mistake')}.", str(path))
    return [*problems[:_MOST_PROBLEMS], more]
