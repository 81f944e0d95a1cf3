"""The index's tables, and what each kind of entry puts into them."""

import sqlite3
import zlib
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tokendyno import __version__
from tokendyno.base.masking import Masker
from tokendyno.base.secrets import credentials_in
from tokendyno.inferencex.results import result_of_row
from tokendyno.inferencex.rows import Row, row_of
from tokendyno.model.metrics import METRICS
from tokendyno.model.records import Import, Measurement, Promotion, Record, Retraction, Run
from tokendyno.model.result import LOAD, Result, result_of
from tokendyno.store.entries import IMPORTED_ROWS, Damaged, kind_of, read_attachment

_REVISION = 13  # Raise it when the tables change, or how a result or a row is made.
# Each release builds its own index, so that none shows rows as another made them.
VERSION = zlib.crc32(f"{__version__} {_REVISION} {list(METRICS)}".encode()) >> 1

# What results can be searched by.
_OF_RESULT = ("id", "kind", "valid", "fingerprint", "config", "run", "imported", "date", "time")
_OF_PLACE = ("model", "workload", "series", "arm")
COLUMNS = (*_OF_RESULT, *_OF_PLACE, "batch", "sequence", "shape", "official", "retraction")

# A result's batch is the run or the import that added it. Only those of release 0.1 have a shape:
# see `results.current`. The result itself, and the row that `export` gives for it, lie apart, so
# that a search over `results` reads few pages.
SCHEMA = f"""
CREATE TABLE days (path TEXT PRIMARY KEY, stamp TEXT);
CREATE TABLE entries (
    n INTEGER PRIMARY KEY AUTOINCREMENT, path TEXT UNIQUE, day TEXT, stamp TEXT, damage TEXT,
    written REAL);
CREATE INDEX entries_by_day ON entries (day, path);
CREATE INDEX entries_damaged ON entries (path) WHERE damage IS NOT NULL;
CREATE TABLE results (n INTEGER PRIMARY KEY AUTOINCREMENT, entry INTEGER, {", ".join(COLUMNS)});
CREATE INDEX results_by_entry ON results (entry);
CREATE INDEX results_by_id ON results (id);
CREATE INDEX results_by_batch ON results (batch, fingerprint);
CREATE INDEX results_by_point
    ON results (fingerprint, official, sequence, id, model, workload, date)
    WHERE NOT imported AND valid AND retraction IS NULL;
CREATE INDEX results_by_chart ON results (model, workload, imported, series, arm, date)
    WHERE kind = 'load' AND valid AND retraction IS NULL;
CREATE INDEX results_in_order ON results (sequence) WHERE NOT imported;
CREATE INDEX results_by_shape ON results (shape) WHERE shape IS NOT NULL;
CREATE TABLE bodies (n INTEGER PRIMARY KEY, json BLOB);
CREATE TABLE exports (n INTEGER PRIMARY KEY, json BLOB);
CREATE TABLE runs (
    entry INTEGER PRIMARY KEY, id TEXT, ended INTEGER, started REAL, sequence REAL,
    is_tuning INTEGER, json BLOB);
CREATE INDEX runs_by_id ON runs (id);
CREATE TABLE answers (
    entry INTEGER, run TEXT, started REAL, sequence REAL, fingerprint TEXT, measurement TEXT);
CREATE INDEX answers_by_entry ON answers (entry);
CREATE INDEX answers_by_run ON answers (run, fingerprint);
CREATE INDEX answers_by_point ON answers (fingerprint, sequence);
CREATE TABLE forced (entry INTEGER, run TEXT, sequence REAL, fingerprint TEXT);
CREATE INDEX forced_by_entry ON forced (entry);
CREATE INDEX forced_by_point ON forced (fingerprint);
CREATE TABLE marks (entry INTEGER, target TEXT, mark TEXT, reason TEXT);
CREATE INDEX marks_by_entry ON marks (entry);
CREATE INDEX marks_by_target ON marks (target, mark);
PRAGMA user_version = {VERSION}
"""

_INSERT_RESULT = f"INSERT INTO results VALUES (NULL, ?{', ?' * len(COLUMNS)})"
_MARKED = "FROM marks WHERE target IN (results.id, results.batch) AND mark ="
_OFFICIAL = f"(NOT imported AND EXISTS (SELECT 1 {_MARKED} 'official'))"
_RETRACTION = f"(SELECT min(reason) {_MARKED} 'retracted')"
_APPLY_MARKS = f"""
UPDATE results SET official = {_OFFICIAL}, retraction = {_RETRACTION}
WHERE n > ? AND (official IS NOT {_OFFICIAL} OR retraction IS NOT {_RETRACTION})
"""


def results_in(record: Record, folder: Path) -> list[tuple[Result, Row]]:
    """The results that an entry holds, each with its row."""
    if isinstance(record, Measurement):
        return [(result_of(record), row_of(record))]
    if not isinstance(record, Import):
        return []
    try:
        rows = msgspec.json.Decoder(Row).decode_lines(read_attachment(folder, IMPORTED_ROWS))
    except msgspec.DecodeError as error:
        raise Damaged(f"{IMPORTED_ROWS}: {error}") from None
    return [(result_of_row(row), row) for row in rows]


def add(
    db: sqlite3.Connection,
    entry: int,
    path: str,
    record: Record,
    held: list[tuple[Result, Row]],
    masker: Masker,
) -> None:
    if isinstance(record, Run):
        _add_run(db, entry, masker.record(record), ended=kind_of(path) == "run-ends")
    elif isinstance(record, Promotion):
        mark(db, entry, "promoted", record.run)
        mark(db, entry, "official", *record.measurements)
    elif isinstance(record, Retraction):
        mark(db, entry, "retracted", record.target, reason=record.reason)
    batch, sequence, shape = record.id, None, None
    if isinstance(record, Measurement):
        batch, sequence = record.run, record.order
        shape = record.point.shape if record.resolved.surroundings is None else None
        if credentials := list(credentials_in(record.point)):
            masker = Masker(credentials)
    for result, row in held:
        own = (getattr(result, name) for name in _OF_RESULT)
        place = *result.at.chart, result.at.series.key, result.at.arm
        values = entry, *own, *place, batch, sequence or result.time, shape, False, None
        n = db.execute(_INSERT_RESULT, values).lastrowid
        if result.kind == LOAD:
            name = result.at.workload.name
            if row.get("workload") and not result.fingerprint and row["workload"] != name:
                row.setdefault("source_workload", row["workload"])  # Another tool's own field.
            row["workload"] = name
        # These may quote a log, or a credential, that an earlier release stored.
        row |= masker.data({name: row[name] for name in ("messages", "settings") if row.get(name)})
        shown = replace(result, failure=masker.text(result.failure)) if result.failure else result
        db.execute("INSERT INTO bodies VALUES (?, ?)", (n, msgspec.json.encode(shown)))
        db.execute("INSERT INTO exports VALUES (?, ?)", (n, msgspec.json.encode(row)))


def remove(db: sqlite3.Connection, entry: int) -> None:
    for table in ("bodies", "exports"):
        its_results = "SELECT n FROM results WHERE entry = ?"
        db.execute(f"DELETE FROM {table} WHERE n IN ({its_results})", (entry,))
    for table in ("results", "runs", "answers", "forced", "marks"):
        db.execute(f"DELETE FROM {table} WHERE entry = ?", (entry,))
    db.execute("DELETE FROM entries WHERE n = ?", (entry,))


def state_of_marks(db: sqlite3.Connection) -> tuple[object, int]:
    """What `apply_marks` needs to know from before a change: the marks, and the last result."""
    marks = db.execute("SELECT count(*), max(entry) FROM marks").fetchone()
    return marks, db.execute("SELECT coalesce(max(n), 0) FROM results").fetchone()[0]


def apply_marks(db: sqlite3.Connection, before: tuple[object, int]) -> None:
    """Settle which results are official or retracted. Marks and results may arrive in any order."""
    marks, last_result = before
    db.execute(_APPLY_MARKS, (last_result if state_of_marks(db)[0] == marks else 0,))


def _add_run(db: sqlite3.Connection, entry: int, run: Run, *, ended: bool) -> None:
    values = (
        entry,
        run.id,
        ended,
        run.started,
        run.order,
        bool(run.tuning),
        msgspec.json.encode(run),
    )
    db.execute("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?)", values)
    about = entry, run.id, run.started, run.order
    answers = ((*about, a.fingerprint, m) for a in run.points for m in a.measurements)
    db.executemany("INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?)", answers)
    if run.forced:
        chosen = (a for a in run.points if a.status != "skipped")
        points = ((entry, run.id, run.order, answer.fingerprint) for answer in chosen)
        db.executemany("INSERT INTO forced VALUES (?, ?, ?, ?)", points)
    if run.official:
        mark(db, entry, "official", run.id)


def mark(db: sqlite3.Connection, entry: int, kind: str, *targets: str, reason: str = "") -> None:
    marks = ((entry, target, kind, reason) for target in targets)
    db.executemany("INSERT INTO marks VALUES (?, ?, ?, ?)", marks)
