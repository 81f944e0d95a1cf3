"""Writes rows as CSV, and reads such a table back, even after a spreadsheet has saved it.

Text that a spreadsheet would run as a formula, or that would come back as something other than
text, is written after an apostrophe.
"""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

import msgspec

from tokendyno.base.errors import InputError, Problem
from tokendyno.exchange import fields
from tokendyno.inferencex.rows import Row

_GUARD = "'"
_FORMULA = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
_DELIMITERS = "\t;|,"  # A comma comes last, as the likeliest to be part of a column's name.
_HEADER_WITHIN = 30  # Lines; a title and notes may stand above the header.
_NO_RESULT = re.compile(r"(?is)(grand |sub-?)?total:?|sum:?|average:?|mean:?|# .*|```.*")
_SPACES = re.compile("[ '\u2019]")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_WITH_MARK = {
    ".": re.compile(r"[-+]?([0-9]*|[1-9][0-9]{0,2}(,[0-9]{3})+)(\.[0-9]+)?([eE][-+]?[0-9]+)?"),
    ",": re.compile(r"[-+]?([0-9]*|[1-9][0-9]{0,2}(\.[0-9]{3})+)(,[0-9]+)?([eE][-+]?[0-9]+)?"),
}
_PLAIN = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")


def write_csv(rows: Sequence[Row], out: TextIO) -> None:
    columns = list(dict.fromkeys(field for row in rows for field in row))
    writer = csv.writer(out)
    if rows:
        writer.writerow(_cell(column, textual=True) for column in columns)
    textual = [fields.known(column)[1] in fields.TEXTUAL for column in columns]
    for row in rows:
        writer.writerow(map(_cell, map(row.get, columns), textual))


def _cell(value: object, textual: bool) -> object:
    if isinstance(value, str):
        risky = value.startswith((*_FORMULA, _GUARD)) or not value or value != value.strip()
        retyped = fields.NUMBER.fullmatch(value) or not (textual or _untyped(value, ".") == value)
        return _GUARD + value if risky or retyped else value
    if isinstance(value, bool | list | dict):
        return msgspec.json.encode(value).decode()
    return value


def read_csv(text: str, file: str) -> list[tuple[int, Row]] | None:
    """Each row with its line, or None where the text has no header of a table of results."""
    lines = text.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]
    skipped = next((n for n, line in enumerate(lines) if _is_header(line)), None)
    if skipped is None:
        return None
    delimiter = _delimiter(lines[skipped])
    (first, header), *body = _cells(text, file, skipped, delimiter)
    columns = [fields.known(cell.strip().removeprefix(_GUARD))[0] for cell in header]
    if twice := [column for column in columns if column and columns.count(column) > 1]:
        raise InputError(Problem(f'two columns are named "{twice[0]}". Remove one.', file, first))
    # A file cut in the middle of a number would otherwise give a wrong one.
    if body and len(body[-1][1]) < len(columns) and not text.endswith("\n"):
        raise InputError(Problem("the file ends inside a row. Copy it again.", file, body[-1][0]))
    readers = [fields.known(column)[1] for column in columns]
    mark = _decimal_mark(body, readers, delimiter)
    rows, problems = [], []
    for line, cells in body:
        try:
            if cells != header:
                rows.append((line, _row(columns, readers, cells, mark)))
        except fields.BadRow as error:
            problems += [Problem(mistake, file, line) for mistake in error.args]
    if problems:
        raise InputError(*problems)
    return rows


def _is_header(line: str) -> bool:
    cells = (cell.strip(' "') for cell in re.split(f"[{_DELIMITERS}]", line[:100_000]))
    return sum(fields.known(cell)[1] is not fields.anything for cell in cells) >= 3


def _delimiter(header: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    return sniffer.sniff(header[:100_000], _DELIMITERS).delimiter


def _cells(text: str, file: str, skipped: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(2**30)
    table = io.StringIO(text.split("\n", skipped)[-1])
    reader = csv.reader(table, delimiter=delimiter, skipinitialspace=True)
    line = skipped + 1
    try:
        for cells in reader:
            first = next(filter(None, map(str.strip, cells)), None)
            if first and not _NO_RESULT.fullmatch(first):
                yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(Problem(f"this is not valid CSV: {error}.", file, line)) from None


def _decimal_mark(
    body: list[tuple[int, list[str]]], readers: list[fields.Reader], delimiter: str
) -> str | None:
    """The mark that the table's clear numbers agree on, by which 1,234 is read."""
    numeric = [at for at, reader in enumerate(readers) if reader in fields.NUMERIC]
    sample = (cells[at].strip() for _, cells in body[:1000] for at in numeric if at < len(cells))
    marks = {fits[0] for cell in sample if len(fits := _marks_fitting(cell)) == 1}
    if not marks and delimiter == ",":
        return "."
    return marks.pop() if len(marks) == 1 else None


def _marks_fitting(cell: str) -> list[str]:
    return [mark for mark, pattern in _WITH_MARK.items() if pattern.fullmatch(cell)]


def _row(
    columns: list[str], readers: list[fields.Reader], cells: list[str], mark: str | None
) -> Row:
    if any(cell.strip() for cell in cells[len(columns) :]):
        raise fields.BadRow(
            f"this row has {len(cells)} cells, and the header {len(columns)}. "
            "Put quotes around text that holds the delimiter."
        )
    row: Row = dict.fromkeys(filter(None, columns))
    for column, reader, written in zip(columns, readers, cells, strict=False):
        cell = written.strip()
        if not (column and cell):
            continue
        if reader in fields.NUMERIC:
            row[column] = _number(cell.removeprefix(_GUARD), mark, column)
        elif cell.startswith(_GUARD):
            row[column] = written.lstrip()[1:]
        else:
            row[column] = _untyped(cell, mark) if reader is fields.anything else cell
    return row


def _number(cell: str, mark: str | None, column: str) -> str | float:
    """A number in its plain spelling. What is no number is left for `fields` to refuse."""
    if mark == "." and _PLAIN.fullmatch(cell):
        return cell
    bare = (
        _SPACES.sub("", unicodedata.normalize("NFKC", cell))
        .replace("\u2212", "-")
        .removesuffix("%")
    )
    fits = _marks_fitting(bare)
    if _THOUSANDS.fullmatch(bare):
        if mark is None:
            raise fields.BadRow(
                f'"{column}" is {cell}, which may or may not hold thousands. '
                "Save the table with decimal points and no thousands separator."
            )
        fits = [mark]
    if not fits:
        return cell
    plain = bare.replace("," if fits[0] == "." else ".", "").replace(",", ".")
    return float(plain) / 100 if cell.endswith("%") and fields.NUMBER.fullmatch(plain) else plain


def _untyped(cell: str, mark: str | None) -> Any:
    """The value in a column of no known type."""
    if cell.lower() in ("true", "false"):
        return cell.lower() == "true"
    spelled = cell.replace(",", ".") if mark == "," and "." not in cell else cell
    if cell.startswith(("[", "{")) or _PLAIN.fullmatch(spelled):
        try:
            return json.loads(cell if cell.startswith(("[", "{")) else spelled)
        except (ValueError, RecursionError):
            return cell
    return cell
