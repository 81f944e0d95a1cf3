"""Answers questions about a workspace's results: its results, measurements and runs."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import msgspec
from msgspec.structs import replace

from tokendyno.base.data import grouped
from tokendyno.base.errors import InputError, Problem
from tokendyno.base.masking import Masker
from tokendyno.base.secrets import credentials_in
from tokendyno.inferencex.rows import Row
from tokendyno.model.manifests import configs_by_measurement, with_outcomes
from tokendyno.model.records import Import, Measurement, Run, Tuning
from tokendyno.model.result import Result
from tokendyno.model.summary import RunSummary, summary_of
from tokendyno.store import places, spool
from tokendyno.store.entries import (
    Damaged,
    attachments_of,
    clear_drafts_in,
    kind_of,
    read_attachment,
    read_entry,
)
from tokendyno.store.index import Index
from tokendyno.store.tables import COLUMNS

P = ParamSpec("P")
T = TypeVar("T")
Choice = str | int | Collection[str] | Collection[int] | None

VALID = "valid AND retraction IS NULL"
MEASURED = f"NOT imported AND {VALID}"  # What can answer a fingerprint.
EACH = "(SELECT value FROM json_each(?))"  # A list of any length as one parameter.

_RESULT = msgspec.json.Decoder(Result)


class Named(NamedTuple):
    kind: str  # run, measurement, fingerprint, row (an imported one) or import.
    id: str

    @property
    def query(self) -> dict[str, Choice]:
        """What finds its results. A run's are those that it made."""
        if self.kind == "fingerprint":
            return {"fingerprint": self.id, "imported": False}
        return {"batch" if self.kind in ("run", "import") else "id": self.id}


def reading(function: Callable[Concatenate["Store", P], T]) -> Callable[Concatenate["Store", P], T]:
    """For a function that queries the index: it starts again after any repair of the index."""

    @wraps(function)
    def guarded(store: "Store", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return store.index.read(lambda: function(store, *args, **kwargs))

    return guarded


def json_list(values: Iterable[object]) -> str:
    """The parameter for EACH."""
    return msgspec.json.encode(list(values)).decode()


def last_run(condition: str) -> str:
    """SQL for the run that last answered the point of the row `made`, if only by reusing.

    For an official row, only official runs and rows count. `condition` is on `answers`.
    """
    marked = "EXISTS (SELECT 1 FROM marks WHERE target = answers.run AND mark IN ({}))"
    return f"""coalesce((
        SELECT answers.run FROM answers INDEXED BY answers_by_point
        CROSS JOIN results INDEXED BY results_by_id ON id = measurement
        WHERE answers.fingerprint = made.fingerprint AND answers.sequence > made.sequence
        AND {condition}
        AND {MEASURED} AND official = made.official AND NOT {marked.format("'retracted'")}
        AND (NOT official OR {marked.format("'official', 'promoted'")})
        ORDER BY answers.sequence DESC LIMIT 1
    ), made.batch)"""


def conditions(where: dict[str, Choice]) -> tuple[str, list[object]]:
    """SQL for columns that equal a value or one of several, and for `since` and `until` dates."""
    terms, values = ["1"], list[object]()
    for name, choice in where.items():
        if choice is None:
            continue
        if not isinstance(choice, str | int) and not choice:
            return "0", []  # SQLite would read every result to find that none matches.
        if name in ("since", "until"):
            terms.append("date >= ?" if name == "since" else "coalesce(date, '') <= ?")
        elif name in COLUMNS:
            terms.append(f"{name} = ?" if isinstance(choice, str | int) else f"{name} IN {EACH}")
        else:
            raise ValueError(f"results cannot be searched by {name}")
        values.append(choice if isinstance(choice, str | int) else json_list(choice))
    return " AND ".join(terms), values


class Store:
    """A view of the results as they were when it was opened or last refreshed. Thread-safe."""

    def __init__(self, root: Path, index: Index) -> None:
        self.root = root
        self.index = index
        self.path = index.path
        self._is_prepared = False

    def writable(self) -> Path:
        """The results folder, for a writer."""
        if not self._is_prepared:
            places.prepare(self.root, self.path)
            clear_drafts_in(self.path)
            self._is_prepared = True
        return self.path

    @reading
    def refresh(self) -> None:
        """Take in what was written since."""
        self.index.refresh()

    @reading
    def damaged(self) -> list[Problem]:
        found = self.index.query(
            "SELECT path, damage FROM entries WHERE damage IS NOT NULL ORDER BY path"
        )
        return [Problem(f"{why}. {_advice(path)}", str(self.path / path)) for path, why in found]

    def results(self, **where: Choice) -> list[Result]:
        """Oldest first, by any of `tables.COLUMNS`."""
        condition, values = conditions(where)
        return self.results_where(condition, *values)

    @reading
    def results_where(self, condition: str, *values: object) -> list[Result]:
        found = self._bodies("bodies", condition, *values)
        return [_marked(_RESULT.decode(body), *marks) for body, *marks in found]

    def latest_results(self, **where: Choice) -> list[Result]:
        """The newest valid measurement of each fingerprint, oldest first."""
        condition, values = conditions(where)
        newest = f"""SELECT n, max(sequence) FROM results WHERE {MEASURED} AND {condition}
            GROUP BY fingerprint"""
        return self.results_where(f"n IN (SELECT n FROM ({newest}))", *values)

    def recent_results(self, count: int, **where: Choice) -> list[Result]:
        """The newest valid results, oldest first."""
        condition, values = conditions(where)
        newest = f"""SELECT n FROM results WHERE {VALID} AND {condition}
            ORDER BY sequence DESC LIMIT ?"""
        return self.results_where(f"n IN ({newest})", *values, count)

    @reading
    def rows(self, /, **where: Choice) -> list[Row]:
        """The same results as `results` gives, as `export` prints them."""
        condition, values = conditions(where)
        found = self._bodies("exports", condition, *values)
        return [_marked_row(msgspec.json.decode(body), *marks) for body, *marks in found]

    def _bodies(self, table: str, condition: str, *values: object) -> list[Any]:
        """Each result's JSON in a table, whether it is official, and its retraction."""
        found = self.index.query(
            f"""SELECT imported, written, path, chosen.n, stamp, sequence, id, json, official,
            retraction FROM (SELECT * FROM results WHERE {condition}) AS chosen
            JOIN entries ON entries.n = entry JOIN {table} ON {table}.n = chosen.n""",
            *values,
        )
        self.index.confirm((each[2], each[4]) for each in found)
        # Merged stores can hold a result twice. A measurement wins over an imported copy of it.
        by_id: dict[str, Any] = {}
        for each in sorted(found):
            by_id.setdefault(each[6], each)
        return [each[7:] for each in sorted(by_id.values(), key=lambda each: each[5] or 0)]

    @reading
    def measured(self, fingerprints: Iterable[str], *, official: bool = False) -> set[str]:
        """Those of the fingerprints that have a valid measurement."""
        found = self.index.query(
            f"""SELECT entries.path, stamp, wanted.value FROM json_each(?) AS wanted
            JOIN entries ON n = (
                SELECT entry FROM results
                WHERE fingerprint = wanted.value AND {MEASURED} AND official >= ?
            )""",
            json_list(set(fingerprints)),
            official,
        )
        self.index.confirm(each[:2] for each in found)
        return {fingerprint for _, _, fingerprint in found}

    @reading
    def valid_measurements(self, fingerprint: str, *, official: bool = False) -> list[Measurement]:
        """Those of one point, newest first."""
        entries = self._entries(
            f"fingerprint = ? AND {MEASURED} AND official >= ?", fingerprint, official
        )
        found = (self._record_at(Measurement, *entry) for entry in entries)
        return [each for each in found if each]

    @reading
    def early_shapes(self) -> dict[str, set[str]]:
        """The fingerprints of the results of release 0.1, by `Point.shape`."""
        sql = "SELECT DISTINCT shape, fingerprint FROM results WHERE shape IS NOT NULL"
        by_shape = grouped(self.index.query(sql), lambda each: each[0])
        return {shape: {each[1] for each in same} for shape, same in by_shape.items()}

    @reading
    def measurement(self, id_: str) -> Measurement | None:
        """One to show, with its secrets masked. None for an unknown id or an imported row."""
        found = self._measurement(id_)
        return found and _masker_of(found).data(found)

    @reading
    def _measurement(self, id_: str) -> Measurement | None:
        found = self._entries("id = ? AND NOT imported", id_)
        return self._record_at(Measurement, *found[0]) if found else None

    @reading
    def folder(self, id_: str) -> Path | None:
        """The folder of a measurement."""
        found = self._entries("id = ? AND NOT imported", id_)
        self.index.confirm(found)
        return self.path / found[0][0] if found else None

    def logs(self, id_: str) -> dict[str, bytes]:
        """A measurement's logs, by name."""
        if not (found := self._measurement(id_)):
            return {}
        names = (name for name in self.attachments(id_) if name.endswith(".log"))
        return {name: _masker_of(found).log(self.attachment(id_, name) or b"") for name in names}

    def attachments(self, id_: str) -> list[str]:
        folder = self.folder(id_)
        return attachments_of(folder) if folder else []

    def attachment(self, id_: str, name: str) -> bytes | None:
        """A file of a measurement, such as its server's log. None if it has no sound one."""
        with suppress(Damaged):
            if (folder := self.folder(id_)) and name in attachments_of(folder):
                return read_attachment(folder, name)
        return None

    @reading
    def runs(self, only: str | None = None) -> list[Run]:
        """Runs, newest first, each with all that it has measured, whether it ended or not."""
        found = self.index.query(
            f"""SELECT path, stamp, json FROM runs JOIN entries ON n = entry
            WHERE {"id = ?" if only else "? IS NULL"}
            AND (ended OR id NOT IN (SELECT id FROM runs WHERE ended))
            ORDER BY sequence DESC, id""",
            only,
        )
        self.index.confirm(each[:2] for each in found)
        return [self._completed(msgspec.json.decode(body, type=Run)) for *_, body in found]

    @reading
    def tunings(self) -> dict[str, Tuning]:
        """By run, newest first."""
        found = self.index.query(
            "SELECT json FROM runs WHERE is_tuning AND ended ORDER BY sequence DESC"
        )
        runs = (msgspec.json.decode(body, type=Run) for (body,) in found)
        return {run.id: run.tuning for run in runs if run.tuning}

    def run(self, prefix: str) -> Run:
        """The run that an id, or the start of one, names. Raises InputError."""
        return self.runs(self.named(prefix, "run").id)[0]

    def results_of_run(self, run: Run) -> list[Result]:
        """Those that answer a run's points, new or reused, under the run's config names."""
        configs = configs_by_measurement(run)
        found = {each.id: each for each in self.results(id=configs, imported=False)}
        return [replace(found[id_], config=configs[id_]) for id_ in configs if id_ in found]

    def summary(self, run: Run) -> RunSummary:
        return summary_of(run, self.retraction(run.id), self._retracted_in(run.id))

    @reading
    def _retracted_in(self, run: str) -> int:
        sql = """SELECT count(DISTINCT id) FROM marks CROSS JOIN results INDEXED BY results_by_id
            ON id = target WHERE mark = 'retracted' AND batch = ?"""
        return int(self.index.query(sql, run)[0][0])

    @reading
    def imports(self) -> list[Import]:
        """Those that were not retracted, oldest first."""
        found = self.index.query(
            "SELECT path, stamp FROM entries WHERE day GLOB 'imports/*' ORDER BY written"
        )
        records = (self._record_at(Import, *each) for each in found)
        return [each for each in records if each and self.retraction(each.id) is None]

    @reading
    def retraction(self, id_: str) -> str | None:
        """Why a run or an import was withdrawn, if it was."""
        sql = "SELECT min(reason) FROM marks WHERE target = ? AND mark = 'retracted'"
        reason: str | None = self.index.query(sql, id_)[0][0]
        return reason

    @reading
    def named(self, prefix: str, *kinds: str) -> Named:
        """The one thing, of these kinds or of any, whose id starts so. Raises InputError."""
        kinds = kinds or tuple(_IDS)
        found: dict[str, Named] = {}
        for kind in kinds if prefix else ():
            table, column, condition = _IDS[kind]
            matches = self.index.query(
                f"""SELECT {column}, path, stamp FROM {table} JOIN entries ON entries.n = entry
                WHERE {column} >= ?1 AND {column} < ?1 || char(1114111) AND {condition}
                GROUP BY 1 ORDER BY 1 LIMIT 6""",
                prefix.encode(errors="replace").decode(),
            )
            self.index.confirm(each[1:] for each in matches)
            for id_, _, _ in matches:
                found.setdefault(id_, Named(kind, id_))
        if prefix in found or len(found) == 1:
            return found.get(prefix) or next(iter(found.values()))
        if found:
            choices = ", ".join(f"{kind} {id_}" for kind, id_ in list(found.values())[:5])
            raise InputError(f'"{prefix}" could be any of these: {choices}. Give more of the id.')
        *others, last = (kind for kind in kinds if kind not in ("row", "import"))
        what = f"{', '.join(others)} or {last}" if others else last
        raise InputError(
            f'No {what} has an id that starts with "{prefix}" in {self.path}. '
            '"tokendyno runs" lists the runs.'
        )

    def _entries(self, condition: str, *values: object) -> list[tuple[str, str]]:
        return self.index.query(
            f"""SELECT path, stamp FROM results JOIN entries ON entries.n = entry
            WHERE {condition} ORDER BY sequence DESC, id DESC""",
            *values,
        )

    def _record_at(self, kind: type[T], path: str, stamp: str) -> T | None:
        self.index.confirm([(path, stamp)])
        try:
            record = read_entry(self.path, path)
        except Damaged:
            return None
        return record if isinstance(record, kind) else None

    def _completed(self, run: Run) -> Run:
        made = self.index.query(
            """SELECT fingerprint, id, valid, config, kind FROM results
            WHERE batch = ? AND NOT imported ORDER BY sequence, id""",
            run.id,
        )
        promoted = self.index.query(
            "SELECT 1 FROM marks WHERE target = ? AND mark = 'promoted'", run.id
        )
        run = with_outcomes(run, made)
        if self.retraction(run.id) is not None:
            return replace(run, official=False, state="retracted")
        # The store cannot tell a run that is going from one that was killed.
        state = "unfinished" if run.state == "running" else run.state
        return replace(run, official=run.official or bool(promoted), state=state)


# Where each kind of id is found: table, column and condition.
_IDS = {
    "run": ("runs", "id", "1"),
    "measurement": ("results", "id", "NOT imported"),
    "fingerprint": ("results", "fingerprint", "NOT imported"),
    "row": ("results", "id", "imported"),
    "import": ("results", "batch", "imported"),
}


def _advice(entry: str) -> str:
    effect = "It still withdraws" if kind_of(entry) == "retractions" else "It is left out"
    return f'{effect}. "tokendyno pull" restores it from a good copy.'


def _masker_of(measurement: Measurement) -> Masker:
    """An earlier release let a recipe hold credentials, which its logs may repeat."""
    return Masker(credentials_in(measurement.point))


def _marked(result: Result, official: int, retraction: str | None) -> Result:
    if retraction is not None:
        return replace(result, valid=False, official=False, retraction=retraction)
    return replace(result, official=True) if official else result


def _marked_row(row: Row, official: int, retraction: str | None) -> Row:
    if retraction is not None:
        # Readers that know only `valid` and `official` must pass it over too.
        row.update(valid=False, official=False, retracted=True, retraction=retraction)
    elif official:
        row["official"] = True
    return row


def open_store(root: Path, *, read_only: bool = False) -> Store:
    """A workspace's store. With `read_only`, or with no results, this writes nothing at all."""
    results = places.results_folder(root, may_move=not read_only)
    if not read_only:
        with suppress(OSError):
            spool.recover(root, results)
            if results.exists():
                places.state_folder(root)
                places.prepare(root, results)
    file = places.index_file(root, results)
    usable = results.exists() and (file if read_only else file.parent).exists()
    return Store(root, Index(results, file if usable else None, read_only=read_only))
