"""Reads the records of a trace or a data set one at a time, however the file was saved.

That is JSON lines, a JSON array, indented JSON, pandas' tables, CSV or Parquet, gzipped or not.
No message quotes the file, which may hold private text.
"""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Any, NamedTuple, TypeVar

import msgspec

from tokendyno.base.errors import InputError, Problem, missing_extra
from tokendyno.base.files import encoding_of

Item = TypeVar("Item")

_MOST_PROBLEMS = 20
_PART = 1 << 20
_BETWEEN = re.compile(r"(?:[\s,\ufeff]++|(?:#|//|```)[^\n]*+\n)*+")
_BEFORE_HEADER = re.compile(r"\s*(#|$)|sep=.\s*$")  # The last is Excel's.
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_decode = json.JSONDecoder().raw_decode


class Passage(NamedTuple):
    file: str
    line: int
    value: dict[str, Any]
    text: str = ""  # Where it takes several lines.

    @property
    def place(self) -> str:
        return f"{self.file.rpartition('/')[2]}:{self.line}"

    def read_as(self, kind: type[Item]) -> Item:
        """Raises ValidationError. A number may be quoted, and a null is a field left out."""
        given = {key: value for key, value in self.value.items() if not _is_absent(value)}
        return msgspec.convert(given, kind, strict=False)

    def problem(self, error: Exception, fix: str = "") -> Problem:
        below = _lines_before(self.text, str(error))
        return Problem(f"{error}. {fix}".strip(), self.file, self.line + below)


def _is_absent(value: object) -> bool:
    return value is None or value == "" or value != value  # The last is NaN.


def documents(file: str, stream: IO[bytes]) -> Iterator[Passage | Problem]:
    try:
        for found in _values(file, stream):
            if isinstance(found, Problem):
                yield found
            elif isinstance(found.value, dict):
                yield from (found._replace(value=row) for row in _rows_of(found.value))
            else:
                yield Problem("it is no JSON object. Fix or remove it.", file, found.line)
    except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError, csv.Error) as error:
        cause = getattr(error, "reason", error)
        yield Problem(f"it cannot be read to its end: {cause}. Copy it again.", file)


def sound(found: Iterable[Item | Problem]) -> Iterator[Item]:
    """The items, and then an InputError if there were problems among them."""
    problems: list[Problem] = []
    for item in found:
        if not isinstance(item, Problem):
            yield item
        elif len(problems) < _MOST_PROBLEMS:
            problems.append(item)
        else:
            raise InputError(*problems, item._replace(message="more mistakes follow."))
    if problems:
        raise InputError(*problems)


def _values(file: str, stream: IO[bytes]) -> Iterator[Passage | Problem]:
    data: Any = stream
    if _opening(data).startswith(b"\x1f\x8b"):
        data = gzip.GzipFile(fileobj=data)
    opening = _opening(data)
    if opening == b"PAR1":
        yield from _parquet(file, data)
        return
    if opening == b"PK\x03\x04":
        yield Problem("it is a ZIP archive or a workbook. Unpack it, or save it as CSV.", file)
        return
    text = io.TextIOWrapper(data, encoding_of(opening), errors="surrogateescape")
    start = text.read(_PART)
    first = start[_past(start, 0) :][:1]
    if first != "[":
        start += text.readline()
    lines = chain(io.StringIO(start), text)
    if first not in ("{", "[", ""):
        yield from _table(file, lines)
    elif first == "[" or _is_indented(start):
        yield from _sequence(file, start, text)
    else:
        yield from _lines(file, lines)


def _opening(data: IO[bytes]) -> bytes:
    opening = data.read(4)
    data.seek(0)
    return opening


def _past(text: str, at: int) -> int:
    return _BETWEEN.match(text, at).end()  # type: ignore[union-attr]  # It always matches.


def _is_indented(start: str) -> bool:
    """Whether the first record goes on past its line. After a cut line, the next starts anew."""
    first, _, rest = start[_past(start, 0) :].partition("\n")
    is_whole = first.rstrip().removesuffix(",").endswith("}") and not rest.startswith((" ", "\t"))
    return not is_whole and not rest.startswith("{")


def _lines(file: str, lines: Iterable[str]) -> Iterator[Passage | Problem]:
    for number, line in enumerate(lines, 1):
        line = line.rstrip() + "\n"
        at = _past(line, 0)
        while at < len(line):
            try:
                value, at = _decode(line, at)
            except (ValueError, RecursionError) as error:
                yield _not_json(error, file, number)
                break
            yield _if_text(Passage(file, number, value), line)
            at = _past(line, at)


def _sequence(file: str, text: str, rest: IO[str]) -> Iterator[Passage | Problem]:
    """The items of top-level arrays, and other top-level values."""
    at, line, in_array = 0, 1, False
    while True:
        start = _past(text, at)
        if text.startswith("]" if in_array else "[", start):
            line, at, in_array = line + text.count("\n", at, start), start + 1, not in_array
            continue
        try:
            value, end = _decode(text, start)
        except (ValueError, RecursionError) as error:
            failed_at = getattr(error, "pos", start)
            may_go_on = failed_at > len(text) - 16 or str(error).startswith("Unterminated")
            if may_go_on and (more := rest.read(max(_PART, len(text) - at))):
                text, at = text[at:] + more, 0
                continue
            if in_array or start < len(text):
                yield _not_json(error, file, line + text.count("\n", at, failed_at))
            return
        line += text.count("\n", at, start)
        own = text[start:end]
        yield _if_text(Passage(file, line, value, own), own)
        line, at = line + own.count("\n"), end


def _not_json(error: Exception, file: str, line: int) -> Problem:
    if not isinstance(error, json.JSONDecodeError):
        return Problem("it is nested too deeply, or a number is too long. Remove it.", file, line)
    cause = error.msg.removesuffix(" at") if error.doc[error.pos :].strip() else "it ends too soon"
    return Problem(f"it is not valid JSON: {cause.lower()}. Fix or remove it.", file, line)


def _if_text(document: Passage, text: str) -> Passage | Problem:
    if text.isascii() or not (found := _NOT_UTF8.search(text)):
        return document
    line = document.line + text.count("\n", 0, found.start())
    return Problem("it is not valid text. Save the file as UTF-8.", document.file, line)


def _rows_of(value: dict[str, Any]) -> Iterable[dict[str, Any]]:
    """Itself, unless it is a whole table as pandas' `to_json` writes one."""
    if isinstance(rows := value.get("data"), list) and {"columns", "schema"} & value.keys():
        names = value.get("columns", ())
        return (dict(zip(names, r, strict=False)) if isinstance(r, list) else r for r in rows)
    parts = list(value.values())
    if not (parts and all(isinstance(part, dict) and part for part in parts)):
        return [value]
    if all(map(str.isdecimal, value)):
        return parts
    if all(map(str.isdecimal, parts[0])):
        return ({name: column.get(row) for name, column in value.items()} for row in parts[0])
    return [value]


def _table(file: str, lines: Iterator[str]) -> Iterator[Passage | Problem]:
    csv.field_size_limit(1 << 30)
    numbered = ((n, line) for n, line in enumerate(lines) if not _BEFORE_HEADER.match(line))
    skipped, header = next(numbered, (0, ""))
    delimiter = max(",;\t", key=header.count)
    reader = csv.reader(chain([header], lines), delimiter=delimiter, skipinitialspace=True)
    names = [re.sub(r"[\s-]+", "_", name.strip().lower()) for name in next(reader)]
    ended = skipped + reader.line_num
    for cells in reader:
        line, ended = ended + 1, skipped + reader.line_num
        if any(cells[len(names) :]):
            yield Problem("this CSV row has more cells than the header. Quote them.", file, line)
        elif any(map(str.strip, cells)):
            row = {name: _cell(name, cell) for name, cell in zip(names, cells, strict=False)}
            yield _if_text(Passage(file, line, row), " ".join(cells))


def _cell(name: str, cell: str) -> object:
    if name in ("hash_ids", "messages", "conversations", "turns", "tools"):
        try:
            return json.loads(cell)
        except ValueError:
            return cell  # The check of its type names it.
    return cell


def _parquet(file: str, data: IO[bytes]) -> Iterator[Passage | Problem]:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        yield Problem(missing_extra("Reading Parquet", "parquet"), file)
        return
    try:
        batches = parquet.ParquetFile(data).iter_batches(batch_size=256)
        for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
            yield Passage(file, number, row)
    except ArrowException as error:
        yield Problem(f"it cannot be read as Parquet: {error}. Copy it again.", file)


def _lines_before(text: str, error: str) -> int:
    """How far down a document lies the value at an error's path, such as `$.requests[2].in`."""
    path = re.search(r"`\$(\S*)`$", error)
    if not path or "\n" not in text:
        return 0
    gap = re.compile(r"[\s,:]*")

    def past(position: int) -> int:
        return gap.match(text, position).end()  # type: ignore[union-attr]  # It always matches.

    at = 0
    try:
        for key, index in re.findall(r"\.(\w+)|\[(\d+)\]", path[1]):
            at = past(at + 1)
            for _ in range(int(index or 0)):
                at = past(_decode(text, at)[1])
            while key:
                found, end = _decode(text, at)
                at = past(end)
                if found == key:
                    break
                at = past(_decode(text, at)[1])
    except ValueError:  # The path is of one row of a table.
        return 0
    return text.count("\n", 0, at)
