"""Splits a file into records, each with its line: JSON, JSON lines or CSV, gzipped or not."""

import json
import re
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from tokendyno.base.errors import InputError, Problem
from tokendyno.base.files import decode, gunzipped, parts_of
from tokendyno.exchange.csvfile import read_csv
from tokendyno.exchange.fields import MOST_DEPTH
from tokendyno.exchange.importing.reports import parts_of_report

MOST_BYTES = 2**30
MOST_ROWS = 1_000_000
# Between rows there may be comments, and the fences of a Markdown block.
_BLANK = re.compile(r"(?:[\s\ufeff]++|(?:```|//|#)[^\n]*+)*+")
_JSON_START = re.compile(_BLANK.pattern + r"(\{|\[\s*([^\w\s]|[0-9]|null|\Z))")
_LAST_COMMA = re.compile(r",\s*[}\]]")


def records_in(content: bytes, file: str) -> list[tuple[int, Any]] | None:
    """None where the file is neither JSON nor a table of results. Raises InputError."""
    text = decode(content, file)
    if not text.strip():
        raise InputError(Problem("is empty. Check that the tool finished writing it.", file))
    found = _json_records(text, file) if _JSON_START.match(text) else read_csv(text, file)
    if found is None:
        return None
    found = ((line, part) for line, record in found for part in parts_of_report(record))
    records = list(islice(found, MOST_ROWS + 1))
    if len(records) > MOST_ROWS:
        raise InputError(Problem(f"has over {MOST_ROWS:,} rows. Split it.", file))
    return records


def _json_records(text: str, file: str) -> Iterator[tuple[int, Any]]:
    line, counted, rows = 1, 0, 0
    try:
        for at, record in _values(text):
            line, counted, rows = line + text.count("\n", counted, at), at, rows + 1
            yield line, record
    except json.JSONDecodeError as error:
        raise InputError(Problem(_complaint(error, rows), file, error.lineno)) from None
    except RecursionError:
        raise InputError(Problem(f"is nested over {MOST_DEPTH} deep.", file, line)) from None


def content_of(path: Path) -> bytes:
    too_large = Problem(f"is larger than {MOST_BYTES >> 20:,} MiB. Split it.", str(path))
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(too_large)
        with path.open("rb") as file:  # A pipe has no size to ask for.
            data = b"".join(parts_of(file, MOST_BYTES))
        if data.startswith(b"\x1f\x8b"):
            data = gunzipped(data, MOST_BYTES)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(Problem(f"cannot be read: {cause}.", str(path))) from None
    except OverflowError:
        raise InputError(too_large) from None
    if data.startswith(b"PK\x03\x04"):
        message = "is a ZIP archive or a workbook. Unpack it, or save the sheet as CSV."
        raise InputError(Problem(message, str(path)))
    return data


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """The items of each top-level list, and each other top-level value, with their offsets."""
    decoder = json.JSONDecoder(object_pairs_hook=_mapping)

    def after_blanks(at: int) -> int:
        return match.end() if (match := _BLANK.match(text, at)) else at

    at, in_list = after_blanks(0), False
    while at < len(text) or in_list:
        if text.startswith("]" if in_list else "[", at):
            at, in_list = after_blanks(at + 1), not in_list
            continue
        try:
            value, end = decoder.raw_decode(text, at)
        except json.JSONDecodeError:
            raise
        except ValueError as error:  # A repeated key, or a number with thousands of digits.
            raise json.JSONDecodeError(str(error).partition(";")[0], text, at) from None
        yield at, value
        at = after_blanks(end)
        if text.startswith(",", at):
            at = after_blanks(at + 1)
        elif in_list and not text.startswith("]", at):
            raise json.JSONDecodeError("Expecting ',' or ']'", text, at)


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        for key, value in pairs:
            if value is not mapping[key] and value != mapping[key]:
                raise ValueError(f'The key "{key}" has two values in the row that starts')
    return mapping


def _complaint(error: json.JSONDecodeError, rows_before: int) -> str:
    if not error.doc[error.pos :].strip() or error.msg.startswith("Unterminated"):
        return f"the JSON ends too soon, after {rows_before} whole rows. Copy the file again."
    # Python 3.13 points at the comma, and earlier ones at the bracket.
    comma = error.doc.rfind(",", 0, error.pos + 1)
    if (found := _LAST_COMMA.match(error.doc, max(comma, 0))) and error.pos < found.end():
        return f"row {rows_before + 1} has a comma before a closing bracket. Remove the comma."
    cause = error.msg[0].lower() + error.msg[1:].removesuffix(" at")
    return f"row {rows_before + 1} is not valid JSON: {cause} at column {error.colno}."
