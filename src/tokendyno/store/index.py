"""Keeps an SQLite cache equal to the folders, whatever happens to either.

New and removed entries are found by the times of the day folders. A change inside an entry moves
no such time, so readers `confirm` the entries that they are about to use.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tokendyno.base.masking import Masker
from tokendyno.store import tables
from tokendyno.store.entries import (
    KINDS,
    LOST_REASON,
    RETRACTS,
    Damaged,
    days_in,
    entries_in,
    kind_of,
    read_entry,
    time_of,
    unreadable_retraction,
    withdrawn_by,
)

T = TypeVar("T")

_BUSY_TIMEOUT_S = 600  # Seconds to wait for another process, which may be indexing a whole store.
_BATCH = 10_000
_SETTLING = 3  # Seconds in which a folder may change again and keep its time.


class Stale(Exception):
    """An entry changed under a reader. The index has caught up, and the reader starts again."""


class Index:
    """With `read_only`, or where the file cannot be written, changes stay in memory."""

    def __init__(self, results: Path, file: Path | None, *, read_only: bool = False) -> None:
        self.path = results
        self._file = file
        self._read_only = read_only
        self._connection: sqlite3.Connection | None = None
        self._confirmed: set[str] = set()
        self._lock = threading.RLock()
        self._reading = False
        self._masker = Masker()

    def read(self, reader: Callable[[], T]) -> T:
        """Call a function that queries the index, again after any repair that it needs."""
        with self._lock:
            if self._reading:
                return reader()  # It is the outermost reader that must start again.
            self._reading = True
            try:
                return self._with_repairs(reader)
            finally:
                self._reading = False

    def query(self, sql: str, *values: object) -> list[Any]:
        return self._db.execute(sql, values).fetchall()

    def refresh(self) -> None:
        """Take in the entries that came or went."""
        days = dict(_days(self.path))
        known = dict(self.query("SELECT path, stamp FROM days"))
        changed = {d: days.get(d) for d in {*days, *known} if (days.get(d) or 0) != known.get(d)}
        damaged = self.query("SELECT path, stamp FROM entries WHERE damage IS NOT NULL")
        paths = self._changed(damaged)
        for day in changed:
            indexed = self.query("SELECT path FROM entries WHERE day = ?", day)
            paths += {path for (path,) in indexed} ^ set(entries_in(self.path, day))
        stamps = {day: stamp for day, stamp in changed.items() if stamp != known.get(day)}
        if paths or (stamps and not self._read_only):
            self._update(paths, stamps)

    def confirm(self, entries: Iterable[tuple[str, str]]) -> None:
        """Check paths and stamps against the files, once each. Raises Stale if any changed."""
        unchecked = {path: stamp for path, stamp in entries if path not in self._confirmed}
        changed = self._changed(unchecked.items())
        if changed:
            self._update(changed, {})
        self._confirmed.update(unchecked)
        if changed:
            raise Stale

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    @property
    def _db(self) -> sqlite3.Connection:
        assert self._connection, "queries go through Index.read"
        return self._connection

    def _with_repairs(self, reader: Callable[[], T]) -> T:
        rebuilt = False
        while True:
            try:
                if self._connection is None:
                    self._open()
                self._require_known_retractions()
                return reader()
            except Stale:
                continue
            except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
                if self._file is None:
                    raise
                self._give_up_file(error, for_good=rebuilt)
                rebuilt = True

    def _open(self) -> None:
        self._confirmed.clear()
        self._connection = _connect(self._file, read_only=self._read_only)
        if self.query("PRAGMA user_version") != [(tables.VERSION,)]:
            with self._writing() as db:
                if not self.query("SELECT 1 FROM sqlite_master"):
                    for statement in tables.SCHEMA.split(";"):
                        db.execute(statement)
            if self.query("PRAGMA user_version") != [(tables.VERSION,)]:
                raise sqlite3.DatabaseError("the index is of another version")
        self.refresh()
        # These few decide what all others count for.
        deciding = "SELECT path, stamp FROM entries WHERE n IN (SELECT entry FROM marks)"
        self.confirm(self.query(deciding))

    def _require_known_retractions(self) -> None:
        """One that withdrew who knows what leaves no result to be trusted."""
        unknown = f"""SELECT path FROM entries INDEXED BY entries_damaged JOIN marks ON entry = n
            WHERE damage IS NOT NULL AND path NOT LIKE '%{RETRACTS}%'
            AND NOT EXISTS (SELECT 1 FROM results WHERE id = target OR batch = target)
            AND NOT EXISTS (SELECT 1 FROM runs WHERE id = target)"""
        if self.query(unknown):
            self.refresh()  # It may have been restored since.
            for (path,) in self.query(unknown):
                raise unreadable_retraction(str(self.path / path))

    def _give_up_file(self, error: Exception, *, for_good: bool) -> None:
        """Delete a broken file, to be made anew. Go on in memory if that is no cure."""
        self.close()
        assert self._file
        name = getattr(error, "sqlite_errorname", "")
        # A full disk, a busy peer or a read-only folder is no fault of the file.
        sound = name.startswith(("SQLITE_FULL", "SQLITE_BUSY", "SQLITE_READONLY", "SQLITE_CANT"))
        if not (sound or self._read_only):
            with suppress(OSError):
                self._file.unlink()
        if self._read_only or for_good:
            self._file = None

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        if self._read_only and self._file:
            if self.query("PRAGMA user_version") != [(tables.VERSION,)]:
                raise sqlite3.DatabaseError("the index is of another version")
            copy = _connect(None)
            self._db.backup(copy)
            self._db.close()
            self._connection, self._file = copy, None
        with self._db as db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    def _changed(self, entries: Iterable[tuple[str, str]]) -> list[str]:
        return [path for path, stamp in entries if _stamp(f"{self.path}/{path}") != stamp]

    def _update(self, paths: Sequence[str], days: dict[str, str | None]) -> None:
        # In batches, so that a long rebuild that is stopped goes on from where it was.
        ordered = sorted(paths, key=lambda path: (list(KINDS).index(kind_of(path)), path))
        for start in range(0, len(ordered), _BATCH):
            with self._writing() as db:
                before = tables.state_of_marks(db)
                for path in ordered[start : start + _BATCH]:
                    self._take_in(db, path)
                tables.apply_marks(db, before)
        with self._writing() as db:
            db.executemany("INSERT OR REPLACE INTO days VALUES (?, ?)", days.items())
            db.execute("DELETE FROM days WHERE stamp IS NULL")

    def _take_in(self, db: sqlite3.Connection, path: str) -> None:
        stamp = _stamp(f"{self.path}/{path}")
        for n, old in self.query("SELECT n, stamp FROM entries WHERE path = ?", path):
            if old == stamp:
                return  # Another process was first.
            tables.remove(db, n)
        if stamp is None:
            return
        record, held, damage = None, [], None
        try:
            record = read_entry(self.path, path)
            held = tables.results_in(record, self.path / path)
        except Damaged as error:
            damage = str(error)
        except OSError as error:
            damage, stamp = f"it cannot be read: {error.strerror}", ""  # So it is tried again.
        values = path, path.rpartition("/")[0], stamp, damage, record and time_of(record)
        n = db.execute("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?)", values).lastrowid
        if record and n and not damage:
            tables.add(db, n, path, record, held, self._masker)
        elif n and kind_of(path) == "retractions":
            target = withdrawn_by(self.path / path) or ""
            tables.mark(db, n, "retracted", target, reason=LOST_REASON)
        self._confirmed.add(path)


def _connect(file: Path | None, *, read_only: bool = False) -> sqlite3.Connection:
    # The journal stays SQLite's default, since WAL does not work on network file systems.
    uri = f"{file.absolute().as_uri()}?mode={'ro' if read_only else 'rwc'}" if file else ":memory:"
    db = sqlite3.connect(
        uri, timeout=_BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False, uri=True
    )
    db.execute("PRAGMA cache_size = -131072")
    return db


def _days(results: Path) -> Iterator[tuple[str, str]]:
    """Each day folder with a stamp that moves when an entry comes or goes; "" if too fresh."""
    for day in days_in(results):
        try:
            # Opening it makes an NFS client ask the server, where a plain stat would not.
            handle = os.open(f"{results}/{day}", os.O_RDONLY | os.O_DIRECTORY)
        except (FileNotFoundError, NotADirectoryError):
            continue
        status = os.fstat(handle)
        os.close(handle)
        settled = time.time() - status.st_ctime > _SETTLING
        yield day, f"{status.st_ctime_ns}:{status.st_nlink}" if settled else ""


def _stamp(folder: str) -> str | None:
    """What moves when any of an entry's files does. None if the entry is gone."""
    try:
        with os.scandir(folder) as found:
            files = [file.stat() for file in found]
    except FileNotFoundError:
        return "broken" if os.path.lexists(folder) else None
    except OSError:
        return "broken"
    size, changed = sum(f.st_size for f in files), sum(f.st_mtime_ns for f in files)
    return f"{len(files)}:{size}:{changed}"
