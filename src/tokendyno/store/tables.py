"""The index's tables, and what each kind of entry puts into them."""

import sqlite3
import zlib
from pathlib import Path

import msgspec

from tokendyno import __version__
from tokendyno.analysis.series import model_of, series_of, topology_of, workload_of
from tokendyno.inferencex.rows import Row, row_of, seconds_of
from tokendyno.model.records import Measurement, Promotion, Record, Retraction, Run
from tokendyno.store.folders import IMPORTED_ROWS, Damaged, kind_of, read_attachment

_REVISION = 8  # Raise it when the tables change, or what `row_of` gives.
# Each release builds its own index, so that none shows rows as another made them.
VERSION = zlib.crc32(f"{__version__} {_REVISION}".encode()) >> 1

# The fields of a row that can be searched, and read without decoding the row.
FIELDS = (
    *("id", "kind", "valid", "fingerprint", "config", "date", "timestamp", "request_rate"),
    *("hw", "framework", "precision", "spec_decoding", "image", "conc", "gpus", "client"),
    *("tput_per_gpu", "median_intvty", "median_ttft", "p99_ttft", "median_e2el"),
)
_DERIVED = ("imported", "model", "workload", "series", "topology")
_OF_ENTRY = ("batch", "time", "seconds", "boot_seconds")
COLUMNS = (*FIELDS, *_DERIVED, *_OF_ENTRY, "official", "retraction")

# A row's batch is the run or the import that added it. Whole rows lie apart, in `bodies`, so that
# a search over `rows` reads few pages.
SCHEMA = f"""
CREATE TABLE days (path TEXT PRIMARY KEY, stamp TEXT);
CREATE TABLE entries (
    n INTEGER PRIMARY KEY AUTOINCREMENT, path TEXT UNIQUE, day TEXT, stamp TEXT, damage TEXT,
    written REAL);
CREATE INDEX entries_by_day ON entries (day, path);
CREATE INDEX entries_damaged ON entries (path) WHERE damage IS NOT NULL;
CREATE TABLE rows (n INTEGER PRIMARY KEY AUTOINCREMENT, entry INTEGER, {", ".join(COLUMNS)});
CREATE INDEX rows_by_entry ON rows (entry);
CREATE INDEX rows_by_id ON rows (id);
CREATE INDEX rows_by_batch ON rows (batch, fingerprint);
CREATE INDEX rows_by_point ON rows (fingerprint, official, time, id, model, workload, date)
    WHERE NOT imported AND valid AND retraction IS NULL;
CREATE INDEX rows_by_chart ON rows (model, workload, imported, series, date)
    WHERE kind = 'load' AND valid AND retraction IS NULL;
CREATE TABLE bodies (n INTEGER PRIMARY KEY, json BLOB);
CREATE TABLE runs (entry INTEGER PRIMARY KEY, id TEXT, ended INTEGER, started REAL, json BLOB);
CREATE INDEX runs_by_id ON runs (id);
CREATE TABLE answers (entry INTEGER, run TEXT, started REAL, fingerprint TEXT, measurement TEXT);
CREATE INDEX answers_by_entry ON answers (entry);
CREATE INDEX answers_by_run ON answers (run, fingerprint);
CREATE INDEX answers_by_point ON answers (fingerprint, started);
CREATE TABLE marks (entry INTEGER, target TEXT, mark TEXT, reason TEXT);
CREATE INDEX marks_by_entry ON marks (entry);
CREATE INDEX marks_by_target ON marks (target, mark);
PRAGMA user_version = {VERSION}
"""

_INSERT_ROW = f"INSERT INTO rows VALUES (NULL, ?{', ?' * len(COLUMNS)})"
_MARKED = "FROM marks WHERE target IN (rows.id, rows.batch) AND mark ="
_OFFICIAL = f"(NOT imported AND EXISTS (SELECT 1 {_MARKED} 'official'))"
_RETRACTION = f"(SELECT min(reason) {_MARKED} 'retracted')"
_APPLY_MARKS = f"""
UPDATE rows SET official = {_OFFICIAL}, retraction = {_RETRACTION}
WHERE n > ? AND (official IS NOT {_OFFICIAL} OR retraction IS NOT {_RETRACTION})
"""


def rows_in(record: Record, folder: Path) -> list[Row]:
    """The rows that an entry holds."""
    if isinstance(record, Measurement):
        return [row_of(record)]
    if isinstance(record, Run | Promotion | Retraction):
        return []
    try:
        return msgspec.json.Decoder(Row).decode_lines(read_attachment(folder, IMPORTED_ROWS))
    except msgspec.DecodeError as error:
        raise Damaged(f"{IMPORTED_ROWS}: {error}") from None


def add(db: sqlite3.Connection, entry: int, path: str, record: Record, rows: list[Row]) -> None:
    if isinstance(record, Measurement):
        about = record.run, record.finished, record.finished - record.started, record.boot_seconds
        _add_row(db, entry, rows[0], about)
    elif isinstance(record, Run):
        _add_run(db, entry, record, ended=kind_of(path) == "run-ends")
    elif isinstance(record, Promotion):
        _mark(db, entry, "promoted", record.run)
        _mark(db, entry, "official", *record.measurements)
    elif isinstance(record, Retraction):
        _mark(db, entry, "retracted", record.target, reason=record.reason)
    else:
        for row in rows:
            time = row["timestamp"] and seconds_of(row["timestamp"])
            _add_row(db, entry, row, (record.id, time, None, None))


def remove(db: sqlite3.Connection, entry: int) -> None:
    db.execute("DELETE FROM bodies WHERE n IN (SELECT n FROM rows WHERE entry = ?)", (entry,))
    for table in ("rows", "runs", "answers", "marks"):
        db.execute(f"DELETE FROM {table} WHERE entry = ?", (entry,))
    db.execute("DELETE FROM entries WHERE n = ?", (entry,))


def state_of_marks(db: sqlite3.Connection) -> tuple[object, int]:
    """What `apply_marks` needs to know from before a change: the marks, and the last row."""
    marks = db.execute("SELECT count(*), max(entry) FROM marks").fetchone()
    return marks, db.execute("SELECT coalesce(max(n), 0) FROM rows").fetchone()[0]


def apply_marks(db: sqlite3.Connection, before: tuple[object, int]) -> None:
    """Settle which rows are official or retracted. Marks and rows may arrive in any order."""
    marks, last_row = before
    db.execute(_APPLY_MARKS, (last_row if state_of_marks(db)[0] == marks else 0,))


def _add_row(db: sqlite3.Connection, entry: int, row: Row, about: tuple[object, ...]) -> None:
    imported = bool(row.get("imported"))
    derived = imported, model_of(row), workload_of(row), series_of(row).key, topology_of(row)
    values = (entry, *map(row.get, FIELDS), *derived, *about, False, None)
    n = db.execute(_INSERT_ROW, values).lastrowid
    db.execute("INSERT INTO bodies VALUES (?, ?)", (n, msgspec.json.encode(row)))


def _add_run(db: sqlite3.Connection, entry: int, run: Run, *, ended: bool) -> None:
    values = entry, run.id, ended, run.started, msgspec.json.encode(run)
    db.execute("INSERT INTO runs VALUES (?, ?, ?, ?, ?)", values)
    answers = (
        (entry, run.id, run.started, a.fingerprint, m) for a in run.points for m in a.measurements
    )
    db.executemany("INSERT INTO answers VALUES (?, ?, ?, ?, ?)", answers)
    if run.official:
        _mark(db, entry, "official", run.id)


def _mark(db: sqlite3.Connection, entry: int, mark: str, *targets: str, reason: str = "") -> None:
    marks = ((entry, target, mark, reason) for target in targets)
    db.executemany("INSERT INTO marks VALUES (?, ?, ?, ?)", marks)
